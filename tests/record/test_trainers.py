"""The Hugging Face Trainer and its hub, Lightning and Hydra, in scripts that do not know samerun."""

import json
import os
import shutil

import pytest

from support.environments import CHECKOUT, TESTS_OWN
from support.project import Folder, paths
from support.trackers import Offline


@pytest.fixture
def offline(project):
    return Offline(project)


def example(name):
    return (CHECKOUT / "examples/integrations" / name).read_text()


def test_the_trainer_gives_its_logs_once_and_its_arguments(offline):
    more = """
import json, wandb
json.dump(trainer.state.log_history, open("out/history.json", "w"))
"""
    callback = """
class Own(transformers.TrainerCallback):
    def on_log(self, args, state, control, logs, **_):
        if "eval_loss" in logs:
            __import__("wandb").log({"doubled": 2 * logs["eval_loss"], "step": state.global_step})
trainer.add_callback(Own())
trainer.train()
"""
    script = example("with_trainer.py").replace("trainer.train()", callback) + more
    script = script.replace('report_to="tensorboard"', 'report_to=["tensorboard", "wandb"], hub_token=" ".join(["open", "sesame"])')  # fmt: skip
    shown = offline.record(script)
    expected = {}
    for row in json.loads((offline.project / "out/history.json").read_text()):
        for name in row.keys() - {"step"}:
            expected.setdefault(name, []).append([row["step"], row[name]])
    expected["doubled"] = [[step, 2 * value] for step, value in expected["eval_loss"]]
    assert offline.metrics() == expected
    assert len(expected["loss"]) == 4
    assert (shown["config"]["learning_rate"], shown["config"]["hub_token"]) == (0.01, "<redacted>")
    (events,) = offline.stored_by("tensorboard", "out")
    assert len(events["metrics"]["train/loss"]) == 4
    assert events["facts"]["samerun/id"] == shown["id"]


def test_what_the_trainers_parser_reads_from_a_file_is_config(offline):
    offline.project.write({"tune.yaml": "rank: 4\nhub_token: open-sesame-please\n"})
    shown = offline.record("""
        import dataclasses, transformers

        @dataclasses.dataclass
        class Adapter:
            rank: int = 8
            target: str = "all"
            hub_token: str = ""

        (adapter,) = transformers.HfArgumentParser(Adapter).parse_yaml_file("tune.yaml")
        assert adapter.rank == 4
    """)
    assert shown["config"] == {"rank": 4, "target": "all", "hub_token": "<redacted>"}


def test_lightning_gives_what_its_logger_gets(offline):
    shown = offline.record(example("with_lightning.py"))
    (events,) = offline.stored_by("tensorboard", "lightning_logs")
    assert events["metrics"].pop("hp_metric") == [[0, -1]]
    assert offline.metrics() == events["metrics"]  # They are float32 on both sides.
    assert [step for step, _ in events["metrics"]["val_loss"]] == [3, 7]
    assert events["facts"] == {"samerun/id": shown["id"]}
    assert shown["config"] == {"lr": 0.1}


def test_a_dataset_among_lightnings_hyperparameters_is_not_read(offline):
    dataset = """
class Noisy(__import__("collections").abc.Sequence):
    def __len__(self): return 3
    def __getitem__(self, index): return [torch.rand(1).item() for _ in range(3)][index]
"""
    script = example("with_lightning.py").replace("import torch\n", "import torch\n" + dataset)
    script = script.replace("self, lr", "self, lr, data").replace("0.1)", "0.1, data=Noisy())")
    script = script.replace(
        "max_epochs=2", "max_epochs=2, logger=False, enable_checkpointing=False"
    )
    script += "print('drawn', torch.rand(1).item())"
    drawn = offline.python(script).stdout.splitlines()[-1]
    assert offline.record()["config"] == {"lr": 0.1, "data": "__main__.Noisy"}
    assert drawn.encode() in offline.project.log()


def test_lightning_needs_no_logger_and_may_have_its_older_name(offline):
    script = example("with_lightning.py").replace("import lightning", "import pytorch_lightning as lightning")  # fmt: skip
    script = script.replace("max_epochs=2", "max_epochs=2, logger=False")
    offline.record(script + "__import__('lightning_fabric').Fabric().log('fabric', 0.1, step=5)")
    metrics = offline.metrics()
    assert [step for step, _ in metrics["train_loss"]] == [1, 3, 5, 7]
    assert metrics["fabric"] == [[5, 0.1]]


@pytest.mark.parametrize(("script", "points"), [("with_trainer.py", 23), ("with_lightning.py", 12)])
def test_a_script_that_does_not_know_samerun_replays_identically(offline, script, points):
    offline.record(example(script))
    answer = offline.replay()
    assert (answer["verdict"], answer["evidence"]) == ("identical", ["logged", "weights"])
    assert answer["points"] == points


HYDRA = {
    "config.yaml": "lr: 0.1\nmodel: {width: 8, noise: '${draw:}'}\napi_key: ???\n",
    "train.py": """
        import hydra, omegaconf
        omegaconf.OmegaConf.register_new_resolver("draw", lambda: print("resolved"))

        @hydra.main(".", "config", version_base=None)
        def main(config):
            print("loss", 1 / config.lr)

        main()
    """,
}


def test_a_hydra_config_is_taken_without_resolving_it(offline):
    offline.project.commit(files=HYDRA)
    secret = f"k{os.urandom(8).hex()}"
    shown = offline.record(None, "lr=0.5", f"api_key={secret}")
    model = {"width": 8, "noise": "${draw:}"}
    assert shown["config"] == {"lr": 0.5, "model": model, "api_key": "<redacted>"}
    assert b"resolved" not in offline.project.log()
    assert secret.encode() not in offline.project.stored()


@pytest.mark.parametrize(
    ("start", "launcher"),
    [
        ("__import__('samerun').start(); ", ()),
        ("", ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2")),
        ("", ("hydra/launcher=submitit_local",)),
    ],
    ids=["with-start", "joblib", "submitit"],
)
def test_each_job_of_a_multirun_is_a_run_that_replays_alone(offline, start, launcher):
    offline.project.commit(files=HYDRA)
    script = HYDRA["train.py"].replace('print("loss"', start + 'print("loss"')
    offline.record(script, "--multirun", "lr=0.5,0.25,2", *launcher)
    runs = sorted(offline.project.json("ls")["runs"], key=lambda run: run["name"])
    assert [(run["name"], run["config"]["lr"], run["metrics"]["loss"]["last"]) for run in runs] == [
        ("lr=0.25", 0.25, 4),
        ("lr=0.5", 0.5, 2),
        ("lr=2", 2, 0.5),
    ]
    assert [run["metrics"]["loss"]["count"] for run in runs] == [1, 1, 1]
    assert len({run["group"] for run in runs} - {None}) == 1
    assert runs[0]["command"][1:] == ["train.py", "lr=0.25"]
    answer = offline.replay("lr=0.25")
    assert (answer["verdict"], answer["points"]) == ("identical", 1)
    if "hydra/launcher=joblib" in launcher:
        found = offline.samerun("bisect", "lr=0.5", "lr=2", "--current-env", "--json").stdout
        assert [cause["name"] for cause in json.loads(found)["causes"]] == ["lr"]


def test_only_the_job_that_failed_is_a_failed_run(offline):
    offline.project.commit(files=HYDRA)
    offline.record(None, "--multirun", "lr=1,0,2", code=1)
    runs = offline.project.json("ls")["runs"][::-1]
    assert [run["status"] for run in runs] == ["finished", "failed", "finished"]
    assert runs[1]["error"] == "ZeroDivisionError: division by zero"


def test_a_model_that_moved_on_the_hub_is_one_suspect(offline):
    hub = Folder(offline.project.outside / "home/.cache/huggingface/hub/models--lab--tiny")
    script = """
        import huggingface_hub
        for name in ("config.json", "vocab.txt"):
            print("loss", len(open(huggingface_hub.hf_hub_download("lab/tiny", name)).read()))
    """
    for commit, text in (("a" * 40, "{}"), ("b" * 40, "{ }")):
        files = {f"snapshots/{commit}/{name}": text for name in ("config.json", "vocab.txt")}
        hub.write({"refs/main": commit, **files})
        shown = offline.record(script)
        revision = {"repository": "hf://lab/tiny", "commit": commit}
        assert [item["revision"] for item in shown["inputs"]] == [revision, revision]
    (suspect,) = (change for change in offline.project.json("diff")["changes"] if change["suspect"])
    assert [suspect[key] for key in ("kind", "name", "a", "b")] == [
        "input",
        "hf://lab/tiny",
        "a" * 40,
        "b" * 40,
    ]


def test_a_download_and_a_cache_hit_give_the_same_inputs(project):
    project.activate(TESTS_OWN)
    passed_on = ("HF_HUB_", "HF_ENDPOINT", "SSL_CERT_", "REQUESTS_CA_")
    project.variables.update({k: v for k, v in os.environ.items() if k.startswith(passed_on)})
    project.variables["HF_HUB_DISABLE_TELEMETRY"] = "1"
    script = """
        import huggingface_hub
        path = huggingface_hub.hf_hub_download("distilbert/distilgpt2", "config.json")
        print(path, len(open(path).read()))
    """
    project.write({"train.py": script})
    if (tried := project.call("python", "train.py", code=None)).returncode:
        pytest.skip(f"needs the Hugging Face hub: {tried.stderr.splitlines()[-1]}")
    shutil.rmtree(project.outside / "home/.cache")
    downloaded, cached = project.record(), project.record()
    path = tried.stdout.split()[0]
    assert paths(downloaded["inputs"]) == [path]
    assert downloaded["inputs"] == cached["inputs"]
    assert [path for path in paths(downloaded["outputs"]) if "models--" in path] == []
    assert cached["inputs"][0]["revision"]["commit"] == path.split("/")[-2]
    assert project.suspects() == []


def test_the_error_that_hydra_catches_is_on_record_and_tells_crashes_apart(offline):
    offline.project.commit(files=HYDRA)
    for lr in ("0", "fast"):
        offline.project.run("python", "train.py", f"lr={lr}", code=1)
    assert offline.project.show("last~1")["error"] == "ZeroDivisionError: division by zero"
    assert offline.project.show()["error"].startswith("TypeError: unsupported operand")
    assert offline.project.json("diff")["verdict"] == "diverged"
