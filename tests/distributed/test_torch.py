"""What is recorded of torch, and that recording it changes nothing."""

import json
import shutil

import pytest

from support.environments import CHECKOUT
from support.project import gap_text, named
from support.searching import bisect
from support.trackers import Offline

TORCHRUN = ("torchrun", "--standalone", "--nproc-per-node", "2")

SILENT = """
    import os, torch
    from torch import nn
    torch.manual_seed(0)
    class Clipped(torch.optim.SGD):
        def step(self):
            super().step()
    def main():
        model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))
        optimizer = Clipped(model.parameters(), 0.1)
        for step in range(1, int(os.environ.get("STEPS", 35)) + 1):
            model(torch.randn(8, 4)).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
            if step + 1 == int(os.environ.get("FLIP", 0)):
                model[1].bias.data.view(torch.int32)[0] ^= 1 << 20
    main()
"""
EVERY_WAY = """
    import hashlib, torch, torch.distributed as dist
    from torch import nn
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
    dist.init_process_group("gloo")
    graphs = []
    def backend(graph, _):
        graphs.append(graph)
        return graph.forward
    class Own(torch.optim.Optimizer):
        def step(self):
            for parameter in self.param_groups[0]["params"]:
                parameter.data.sub_(parameter.grad * 0.01)
    for way in ("fsdp", "ddp", "bf16", "compiled", "own"):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(8, 9), nn.Dropout(), nn.Linear(9, 1))
        if way == "fsdp":
            mesh = init_device_mesh("cpu", (2,), mesh_dim_names=("data",))
            fully_shard(model, mesh=mesh, mp_policy=MixedPrecisionPolicy(torch.bfloat16))
        elif way in ("ddp", "bf16"):
            model = nn.parallel.DistributedDataParallel(model.to(torch.bfloat16 if way == "bf16" else None))
        optimizer = Own(model.parameters(), {}) if way == "own" else torch.optim.AdamW(model.parameters())
        def train(batch):
            for half in batch.to(next(model.parameters()).dtype).chunk(2):
                model(half).float().square().mean().backward()
            update()
            optimizer.zero_grad()
        update = optimizer.step
        if way == "own":
            update = torch.compile(lambda: optimizer.step(), backend=backend, fullgraph=True)
        run = torch.compile(train, backend=backend) if way == "compiled" else train
        torch.manual_seed(dist.get_rank())
        for _ in range(4):
            run(torch.randn(4, 8))
        weights = [getattr(p, "_local_tensor", p).detach().float().flatten().tolist() for p in model.parameters()]
        if dist.get_rank() == 0:
            print(way, hashlib.sha256(repr((weights, torch.rand(1))).encode()).hexdigest(), len(graphs))
    dist.destroy_process_group()
"""
TROUBLED = """
    import time, torch, torch.distributed as dist
    from torch import nn
    dist.init_process_group("gloo")
    dist.new_group([0])
    rank = dist.get_rank()
    if hasattr(torch.backends, "fp32_precision"):
        torch.backends.cuda.matmul.fp32_precision = "tf32" if rank else "ieee"
    else:
        torch.backends.cuda.matmul.allow_tf32 = bool(rank)
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.used, self.idle = nn.Linear(4, 4), nn.Linear(2, 2)
        def forward(self, x):
            return self.used(x).sum()
    model = nn.parallel.DistributedDataParallel(Net(), bucket_cap_mb=1, find_unused_parameters=True)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    loader = torch.utils.data.DataLoader(torch.ones(305, 4), num_workers=1)
    for step, batch in enumerate(loader, 1):
        time.sleep(0.2 * (rank == 1 and step % 100 == 0))
        model(batch).backward()
        model.module.used.bias.grad += rank * (step == 5)
        optimizer.step()
        optimizer.zero_grad()
    dist.destroy_process_group()
"""


@pytest.fixture
def job(project):
    project.variables["GLOO_SOCKET_IFNAME"] = "lo"
    return Offline(project)


def weights_part(answer):
    found = answer["divergence"]
    return found["parameter"], found["last_equal_optimizer_step"], found["optimizer_step"]


def test_the_language_model_records_replays_and_tells_of_another_thread_count(job):
    project = job.project
    shutil.copy(CHECKOUT / "examples/language/train.py", project.path)
    for threads in (1, 2):
        command = (*TORCHRUN, "train.py", "--steps", "10")
        job.samerun(
            "run", "--name", f"on-{threads}", "--", *command, env={"OMP_NUM_THREADS": threads}
        )
    shown = project.show("on-1")
    assert ([rank["rank"] for rank in shown["ranks"]], shown["config"]["steps"]) == ([0, 1], 10)
    assert project.json("ranks", "--exit-code")["failed_first"] is None
    answer = job.replay("on-1")
    assert (answer["verdict"], answer["evidence"]) == ("identical", ["printed", "weights"])
    assert "precision" not in gap_text(answer)

    answer = project.json("diff", "on-1", "on-2")
    assert weights_part(answer)[1:] == (0, 1)
    assert project.suspects("on-1", "on-2") == [("variable", "OMP_NUM_THREADS")]
    effect = named(answer["changes"][0]["effects"], "num_threads")
    assert (effect["kind"], effect["a"], effect["b"]) == ("torch", 1, 2)
    said = project.samerun("diff", "on-1", "on-2").stdout
    assert f"the weights first differ at optimizer step 1, in {weights_part(answer)[0]}\n" in said


def test_weights_alone_tell_where_a_silent_script_diverged(job):
    project = job.project
    job.record(SILENT)
    parent = project.show()["id"]
    for flip, (equal, step) in {22: (16, 24), 34: (32, 35)}.items():
        answer = job.samerun("replay", "--current-env", "--json", "--env", f"FLIP={flip}", code=1)
        assert weights_part(json.loads(answer.stdout))[1:] == (equal, step)
    assert (
        "after optimizer step 32, by step 35"
        in project.samerun("diff", parent, json.loads(answer.stdout)["run"]).stdout
    )
    endless = ("replay", "--current-env", "--env", "STEPS=999999999", "--env", "FLIP=22")
    assert "17 fingerprints" in job.samerun(*endless, "--steps", "19").stdout
    job.samerun("replay", "--current-env", "--env", "STEPS=20", code=1)

    job.samerun("run", "--fingerprint-every", "1", "--", "python", "train.py")
    answer = job.samerun("replay", "--current-env", "--json", "--env", "FLIP=22", code=1)
    assert weights_part(json.loads(answer.stdout))[1:] == (21, 22)


def test_saved_tensors_stand_in_for_an_optimizer(job):
    script = "import os, torch; torch.save({'model': {'a': torch.ones(3), 'b': torch.rand(2)}, 'n': 1}, 'm.pt')"
    job.record(script)
    job.record()
    answer = job.project.json("diff")
    assert (answer["verdict"], weights_part(answer)) == ("diverged", ("model.b", None, None))
    assert job.project.suspects() == [("seed", "drawn seeds")]
    answer = job.replay()
    assert (answer["verdict"], answer["evidence"]) == ("identical", ["weights"])


def test_training_is_the_same_to_the_bit_and_compiles_no_more_graphs(job):
    job.project.write({"train.py": EVERY_WAY})
    plain = job.call(*TORCHRUN, "train.py").stdout
    assert len(plain.splitlines()) == 5
    assert (
        job.samerun("run", "--fingerprint-every", "1", "--", *TORCHRUN, "train.py").stdout == plain
    )
    rows = [
        json.loads(line) for line in job.project.files("weights.jsonl")[0].read_text().splitlines()
    ]
    rows = [row for row in rows if row["of"].startswith("optimizer")]
    assert [row["step"] for row in rows if row["of"] < "optimizer 4"] == [0, 1, 2, 3, 4] * 4
    facts = [row["facts"] for row in rows if row["of"] < "optimizer 4" and row["step"]]
    assert all(one["gradients"] and one["random_state"] for one in facts)
    assert [len(one.get("inputs", ())) for one in facts] == [2] * 12 + [0] * 4
    assert {tuple(row["names"]) for row in rows if "names" in row} == {
        ("0.weight", "0.bias", "2.weight", "2.bias")
    }

    health = job.project.json("ranks")
    mesh = {"device_type": "cpu", "shape": [2], "names": ["data"]}
    assert health["drift"] == []
    assert health["ranks"][1]["device_mesh"] == mesh
    assert health["ranks"][1]["fsdp"] == {
        "modules": 1,
        "mesh": mesh,
        "placements": {"Shard(dim=0)": 4},
        "param_dtype": "bfloat16",
        "reduce_dtype": None,
        "output_dtype": None,
    }


def test_export_and_torchscript_work_as_without_samerun(job):
    script = """
        import torch
        torch.manual_seed(0)
        model, x = torch.nn.Sequential(torch.nn.Linear(2, 1)), torch.ones(2, 2)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        model(x).sum().backward(), optimizer.step()
        @torch.jit.script
        def noise(seed: int):
            torch.manual_seed(seed)
            torch.save(torch.ones(1), "ones.pt")
            return torch.rand(1)
        print(noise(1), torch.export.export(model, (x,), strict=True).graph)
    """
    plain = job.python(script).stdout
    assert "aten.linear" in plain
    assert job.samerun("run", "--", "python", "train.py").stdout == plain


def test_a_trial_that_is_stopped_between_another_optimizers_steps_still_repeats(job):
    """The generator's buffers and its copy change between its steps."""
    script = """
        import copy, sys, torch
        from torch import nn
        torch.manual_seed(0)
        maker, critic = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)), nn.Linear(4, 1)
        target = copy.deepcopy(maker)
        slow, fast = (torch.optim.SGD(m.parameters(), float(sys.argv[1])) for m in (maker, critic))
        for step in range(100):
            noise = torch.randn(8, 4)
            critic(maker(noise).detach()).square().mean().backward(), fast.step(), fast.zero_grad()
            if step % 5 == 0:
                critic(maker(noise)).square().mean().backward(), slow.step(), slow.zero_grad()
                target[0].weight.data.lerp_(maker[0].weight.data, 0.1)
    """
    job.record(script, "0.01"), job.record(script, "0.02")
    answer = bisect(job.project, "--current-env", runs=("last~1", "last"))
    assert answer["noise"] is None


def test_ddp_is_described_and_its_troubles_are_named(job):
    job.project.write({"train.py": TROUBLED})
    job.samerun("run", "--", *TORCHRUN, "train.py", env={"NCCL_DEBUG": "INFO"})
    health = job.project.json("ranks")
    assert [rank["rank"] for rank in health["ranks"]] == [0, 1]
    rank = health["ranks"][0]
    assert (rank["device"], rank["local_rank"], rank["exit_code"]) == ("cpu", 0, 0)
    assert [(group["size"], group["ranks"]) for group in rank["process_groups"]] == [
        (2, None),
        (1, [0]),
    ]
    ddp = rank["ddp"]
    expected = {
        "backend_name": "gloo",
        "module_name": "Net",
        "num_parameters": 26,
        "total_parameter_size_bytes": 104,
        "dtypes": ["float"],
        "bucket_cap_bytes": 2**20,
        "bucket_sizes": [104],
        "find_unused_parameters": True,
        "static_graph": False,
        "unused_parameter_size": 24,
        "nccl_debug": "INFO",
        "nccl_socket_ifname": None,
        "gloo_socket_ifname": "lo",
    }
    assert {key: ddp[key] for key in expected} == expected
    assert ddp["variables"]["NCCL_DEBUG"] == "INFO"
    assert [sample["iteration"] for sample in ddp["samples"]] == [*range(1, 11), 100, 200, 300]
    warm = [sample["forward_compute_time"] for sample in ddp["samples"][10:]]
    assert ddp["avg_forward_compute_time"] == round(sum(warm) / 3)

    assert health["straggler"]["rank"] == 1
    drift = [(one["kind"], one["name"], one["detail"]) for one in health["drift"]]
    assert drift == [
        ("weights", "used.bias", "from optimizer step 5"),
        ("torch", "float32_matmul_precision", None),
        ("torch", "matmul_tf32", None),
    ]
    reference = (CHECKOUT / "docs/reference/pytorch.md").read_text()
    assert [key for key in (*rank, *ddp, *rank["torch"]) if f"`{key}`" not in reference] == []


def test_a_private_interface_that_is_missing_is_a_gap(job):
    job.project.write(
        {
            "train.py": """
            import sys, torch, torch.distributed as dist
            del torch.nn.parallel.DistributedDataParallel._get_ddp_logging_data
            del torch.backends.cpu.get_cpu_capability
            dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
            model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2), bucket_cap_mb=int(sys.argv[1]))
            torch.optim.SGD(model.parameters(), 0.1).step()
            """
        }
    )
    assert job.samerun("run", "--", "python", "train.py", "1").stderr == ""
    shown = job.project.show()
    assert (shown["ranks"][0]["ddp"], shown["torch"]["cpu_capability"]) == (None, None)
    assert "_get_ddp_logging_data" in gap_text(shown)
    assert "torch's cpu_capability" in gap_text(shown)


def test_every_stage_the_last_steps_and_a_saved_average_count(job):
    script = """
        import os, sys, torch
        def differs(what):
            return float(os.environ["DIFFERS"] == what and sys.argv[1] == "first")
        def main():
            torch.manual_seed(0)
            model = torch.nn.Linear(2, 1)
            optimizer = torch.optim.SGD(model.parameters(), 0.1)
            for step in range(20):
                model(torch.ones(2) + differs("late") * (step > 17)).backward()
                optimizer.step()
                torch.nn.init.zeros_(model.bias)
            torch.save({"average": torch.ones(2) + differs("average")}, "average.pt")
        main()
    """
    job.project.write({"train.py": script})
    for differs in ("nothing", "late", "average"):
        stages = "python train.py first; DIFFERS=nothing python train.py second"
        job.samerun("run", "--name", differs, "--", "sh", "-c", stages, env={"DIFFERS": differs})
    assert weights_part(job.project.json("diff", "nothing", "late")) == ("weight", 16, 20)
    said = job.project.samerun("diff", "nothing", "average").stdout
    assert said.startswith("Diverged: the saved or final tensors differ, first in average\n")


def test_a_diff_shows_settings_beneath_the_argument_that_they_follow_from(job):
    script = """
        import sys, torch, torch.distributed as dist
        size = int(sys.argv[1])
        torch.use_deterministic_algorithms(size == 2)
        dist.init_process_group("gloo")
        torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2), bucket_cap_mb=size)
    """
    ranks = (
        "for r in $(seq 0 $(($0 - 1))); do RANK=$r WORLD_SIZE=$0 python train.py $0 & done; wait"
    )
    job.project.write({"train.py": script})
    for size in ("1", "2"):
        job.samerun(
            "run",
            "--",
            "sh",
            "-c",
            ranks,
            size,
            env={"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 29500},
        )
    changes = job.project.json("diff")["changes"]
    effects = {
        (e["kind"], e["name"]): (e["a"], e["b"]) for change in changes for e in change["effects"]
    }
    assert effects["ranks", "world size"] == (1, 2)
    assert effects["ddp", "bucket_cap_bytes"] == (2**20, 2**21)
    assert effects["torch", "deterministic_algorithms"] == (False, True)
