"""What `diff` says differed first, in real training."""

import shutil
from pathlib import Path

import pytest

from samerun.analysis.results.compare import compare_results
from samerun.analysis.results.step_parts import differing_parts
from samerun.model.result import ComparisonRules
from samerun.runs.open import read_run
from samerun.runs.result import result_of
from support.environments import TESTS_OWN
from support.project import Project, named

#: Runs A and B; what differs first, and at which step; and the step at which the model does.
DIFFERENT = [
    ("plain", "seed", "initial-weights", 0, 0),
    ("plain", "frozen", "initial-weights", 0, 0),
    ("saves", "resumed", "initial-weights", 27, 27),
    ("sgd", "sgd+moving", "optimizer-state", 1, 1),
    ("plain", "reset", "optimizer-state", 5, 5),
    ("plain", "lr", "hyperparameters", 1, 1),
    ("plain", "sgd", "hyperparameters", 1, 1),
    ("sgd", "momentum", "hyperparameters", 1, 2),
    ("plain", "batch", "batch", 4, 4),
    ("plain", "label", "batch", 4, 4),
    ("plain", "shuffle", "batch", 1, 1),
    ("plain", "late-batch", "batch", 24, 24),
    ("plain", "closure+batch", "batch", 4, 4),
    ("warm-up", "warm-up+batch", "batch", 4, 4),
    ("warm-up", "warm-up+label", "batch", 4, 5),
    ("plain", "draw", "random-state", 4, 4),
    ("plain", "loss", "gradients", 4, 4),
    ("plain", "closure+loss", "gradients", 4, 4),
    ("no-dropout", "no-dropout+draw+stamped+loss", "gradients", 4, 4),
    ("plain", "clipped", "gradients", 2, 2),
    ("plain", "decay", "weights", 2, 2),
    ("plain", "statistics", "buffers", 1, 1),
    ("plain", "renamed+statistics", "buffers", 1, 1),
    ("plain", "recalibrated", "buffers", 40, 40),
    ("plain", "recalibrated+model-first", "buffers", 40, 40),
    ("plain", "recalibrated+cycle", "buffers", 40, 40),
    ("plain", "score", "metrics", None, None),
    ("plain", "compiled+batch", "batch", 4, 4),
    ("plain", "compiled+loops+loss", "gradients", 4, 4),
]
SAME = [
    ("plain", "saves"),
    ("plain", "in-background"),
    ("plain", "renamed"),
    ("plain", "traced"),
    ("plain", "cycle"),
    ("plain", "model-first"),
    ("no-dropout", "no-dropout+draw+stamped"),
    ("clipped", "clipped+saves"),
]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    names = dict.fromkeys(name for case in (*SAME, *DIFFERENT) for name in case[:2])
    with Project(tmp_path_factory.mktemp("parts"), TESTS_OWN) as project:
        shutil.copy(Path(__file__).with_name("scenarios.py"), project.path)
        assert project.call("python", "scenarios.py", "tensor-lr", *names).stderr == ""
        yield project


@pytest.fixture(scope="module")
def results(project):
    runs = [read_run(str(folder)) for folder in (project.store / "runs").iterdir()]
    assert [
        gap
        for one in runs
        for gap in one.run.last.gaps
        if gap.kind in ("weights", "other", "recorder")
    ] == []
    return {stored.run.info.name: result_of(stored) for stored in runs}


def judged(a, b):
    return compare_results(a, b, ComparisonRules())


def of_the_optimizer(result):
    return {one.step: one for one in result.weights[0] if one.is_of_an_optimizer}


@pytest.mark.parametrize(("a", "b", "part", "step", "shows_at"), DIFFERENT)
def test_the_first_part_that_differs_is_named(results, a, b, part, step, shows_at):
    judgement = judged(results[a], results[b])
    found = judgement.divergence
    assert judgement.verdict == "diverged"
    assert (found.first, found.first_step, found.optimizer_step) == (part, step, shows_at)
    assert judgement.final_model == ("identical" if part == "metrics" else "different")


@pytest.mark.parametrize(("a", "b"), SAME)
def test_what_differs_to_no_effect_makes_no_divergence(results, a, b):
    judgement = judged(results[a], results[b])
    assert (judgement.verdict, judgement.final_model) == ("identical", "identical")


def test_every_part_that_differs_is_listed_in_the_order_of_a_step(results):
    assert differing_parts(results["plain"], results["saves"]) == []
    assert differing_parts(results["plain"], results["label"])[:6] == [
        *((4, part) for part in ("batch", "gradients", "weights")),
        *((5, part) for part in ("optimizer-state", "gradients", "weights")),
    ]


def test_a_record_with_only_checksums_of_the_optimizers_weights_still_compares(results):
    own = of_the_optimizer(results["plain"])
    kept = [own[n]._replace(sketches="", facts=None) for n in (*range(9), 12, 16, 24, 32, 40)]
    old = results["plain"]._replace(weights={0: kept})
    assert judged(old, results["saves"]).verdict == "identical"
    found = judged(old, results["batch"]).divergence
    assert (found.first, found.optimizer_step) == ("weights", 4)


def test_each_sampled_step_has_sketches_and_readable_hyperparameters(results):
    own = of_the_optimizer(results["tensor-lr"])
    assert [*own] == [*range(17), 24, 32, 40]
    assert {len(one.decoded_sketches()) for one in own.values()} == {len(own[0].names)}
    assert {key: own[24].facts.groups[0][key] for key in ("lr", "betas")} == {
        "lr": 0.5,
        "betas": [0.9, 0.999],
    }


def test_a_checkpoint_is_sampled_with_the_next_steps_and_a_resumed_optimizer_has_its_count(results):
    saving, resumed = of_the_optimizer(results["saves"]), of_the_optimizer(results["resumed"])
    assert [*saving][17:] == [24, 27, 28, 29, 32, 40]
    assert [*of_the_optimizer(results["in-background"])][17:] == [24, 32, 40]
    assert (saving[0].earlier_steps, resumed[0].earlier_steps) == (None, 27)
    assert resumed[1].facts.optimizer_state == saving[28].facts.optimizer_state
    assert saving[28].facts.inputs


def test_diff_leads_with_it_and_shows_the_loaders_settings(project):
    assert project.samerun("diff", "plain", "lr").stdout.startswith(
        "Diverged: the hyperparameters first differ at step 1 of the optimizer: lr 0.001 → 0.00101\n"
        "the weights first differ at optimizer step 1, in body.0.weight\n"
    )
    assert ("start", "call of samerun.start") in project.suspects("plain", "loss")
    assert project.json("diff", "plain", "loss")["verdict"] == "diverged"
    shuffle = named(project.json("diff", "plain", "shuffle")["changes"], "shuffle")
    assert (shuffle["kind"], shuffle["a"], shuffle["b"]) == ("loader", False, True)


@pytest.mark.parametrize(
    "model",
    [
        "jit.script(nn.Sequential(linear, norm))",
        "jit.trace(nn.Sequential(linear, norm), torch.randn(4, 2))",
        "nn.Sequential(linear, jit.trace(norm, torch.randn(4, 2)))",
        "nn.Sequential(linear, Scripted())",
    ],
)
def test_a_torchscript_model_has_fingerprints_by_name(folder, model):
    script = f"""
        import gc, torch
        from torch import jit, nn
        class Scripted(jit.ScriptModule):
            def __init__(self):
                super().__init__()
                self.register_buffer("running_mean", torch.zeros(2))
            @jit.script_method
            def forward(self, x):
                return x - self.running_mean
        torch.manual_seed(0)
        linear, norm = nn.Linear(2, 2), nn.BatchNorm1d(2)
        model = {model}
        del linear, norm
        gc.collect()
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for step in range(2):
            model(torch.randn(4, 2)).square().sum().backward()
            optimizer.step()
        torch.save(model.state_dict(), "model.pt")
    """
    folder.activate(TESTS_OWN)
    shown = folder.record(script)
    assert [gap for gap in shown["gaps"] if gap["kind"] != "history"] == []
    names = {name for one in result_of(read_run(shown["folder"])).weights[0] for name in one.names}
    assert {"0.weight", "1.running_mean"} <= names
    assert all(name.endswith("1.running_mean") for name in names if "running_mean" in name)


def test_tensors_of_a_subclass_have_fingerprints_and_their_code_never_runs_for_them(folder):
    script = """
        import sys, torch
        from torch import nn
        class Image(torch.Tensor):
            @classmethod
            def __torch_function__(cls, function, types, arguments=(), options=None):
                if function in (torch.Tensor.detach, torch.Tensor.data_ptr):
                    print("called", function)
                return super().__torch_function__(function, types, arguments, options)
        class Constrained(nn.Parameter):
            pass
        torch.manual_seed(0)
        model = nn.Linear(2, 2)
        model.weight, model.unused = Constrained(model.weight.data), nn.LazyBatchNorm1d()
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for step in range(3):
            batch = torch.full((4, 2), float(sys.argv[1]) ** step).as_subclass(Image)
            model(batch).square().sum().backward()
            optimizer.step()
    """
    folder.activate(TESTS_OWN)
    folder.write({"train.py": script})
    for scale in "12":
        assert folder.run("python", "train.py", scale, flags=("--name", f"x{scale}")).stdout == ""
    shown = folder.show()
    assert [gap for gap in shown["gaps"] if gap["kind"] != "history"] == []
    assert any("weight" in one.names for one in result_of(read_run(shown["folder"])).weights[0])
    told = folder.samerun("diff", "x1", "x2").stdout
    assert told.startswith("Diverged: the batch first differs at step 2")


def test_a_batch_is_seen_within_objects_and_sparse_tensors_and_none_of_its_code_runs(folder):
    script = """
        import collections, dataclasses, samerun, torch
        @dataclasses.dataclass
        class Graph:
            store: object
            examples: object
        class Examples(list):
            def __getitem__(self, index):
                print("loaded an example")
            __iter__ = __getitem__
        class Model(torch.nn.Embedding):
            def forward(self, batch):
                x = batch.store["x"] if isinstance(batch, Graph) else batch.to_dense()
                return super().forward(torch.tensor([0, 1])) * x
        KINDS = {
            "object": lambda x: Graph(collections.UserDict(x=x), Examples([1])),
            "coo": torch.Tensor.to_sparse,
            "csr": torch.Tensor.to_sparse_csr,
            "bsc": lambda x: x.to_sparse_bsc((1, 1)),
        }
        def train(wrap, scale):
            torch.manual_seed(0)
            model = Model(4, 2, sparse=True)
            optimizer = torch.optim.SGD(model.parameters(), 0.1)
            for step in range(3):
                optimizer.zero_grad()
                model(wrap(torch.eye(2) * scale**step)).square().sum().backward()
                optimizer.step()
        for kind, wrap in KINDS.items():
            for scale in (1, 2):
                with samerun.start(name=f"{kind}{scale}"):
                    train(wrap, scale)
    """
    folder.activate(TESTS_OWN)
    folder.write({"train.py": script})
    assert folder.call("python", "train.py").stdout == ""
    runs = (read_run(str(one)) for one in (folder.store / "runs").iterdir())
    results = {stored.run.info.name: result_of(stored) for stored in runs}
    for kind in ("object", "coo", "csr", "bsc"):
        found = judged(results[f"{kind}1"], results[f"{kind}2"]).divergence
        assert (kind, found.first, found.first_step) == (kind, "batch", 2)


def test_a_tensor_that_only_one_run_could_sum_is_no_difference(folder):
    script = """
        import os, torch
        torch.manual_seed(0)
        model, table = torch.nn.Linear(2, 2), torch.eye(2)
        model.table = torch.nn.Parameter(table.to_sparse() if os.environ["SPARSE"] else table)
        optimizer = torch.optim.SGD(model.parameters(), float(os.environ["LR"]))
        model(torch.ones(2)).sum().backward()
        optimizer.step()
    """
    folder.activate(TESTS_OWN)
    folder.write({"train.py": script})
    for name, sparse, lr in (("sparse", "1", "1"), ("dense", "", "1"), ("other", "", "2")):
        folder.run(flags=("--name", name), env={"SPARSE": sparse, "LR": lr})
    assert folder.json("diff", "sparse", "dense")["verdict"] == "identical"
    assert folder.json("diff", "sparse", "other")["verdict"] == "diverged"


def test_a_loader_for_training_is_not_compared_with_one_for_evaluation(project):
    script = """
        import sys, torch
        model, rows = torch.nn.Linear(1, 1), torch.ones(4, 1)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for batch in torch.utils.data.DataLoader(rows, int(sys.argv[1]), shuffle=True) if sys.argv[1:] else ():
            model(batch).sum().backward()
            optimizer.step()
        print("test loss", model(*torch.utils.data.DataLoader(rows, 4)).sum().item())
    """
    project.activate(TESTS_OWN)
    for batch_size in (["1"], ["2"], []):
        project.record(script, *batch_size)
    assert "loader batch_size  1 → 2" in project.samerun("diff", "last~2", "last~1").stdout
    assert "loader" not in project.samerun("diff", "--all").stdout.replace(str(project.path), "")
