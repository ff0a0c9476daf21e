"""The config of scripts that use other parsers than argparse, or none."""

import pytest

from support.environments import TESTS_OWN

PARSERS = {
    "tyro-dataclass": """
        import dataclasses, tyro
        @dataclasses.dataclass
        class Model:
            width: int = 8
        @dataclasses.dataclass
        class Args:
            model: Model
            lr: float = 0.1
        tyro.cli(Args)
    """,
    "tyro-function": "import tyro\ndef main(lr: float, width: int = 8): pass\ntyro.cli(main)",
    "click": """
        import click
        @click.command()
        @click.option("--lr", type=float)
        @click.option("--width", default=8)
        def main(lr, width): pass
        main()
    """,
    "typer": "import typer\ndef main(lr: float = 0.1, width: int = 8): pass\ntyper.run(main)",
    "absl": """
        from absl import app, flags
        flags.DEFINE_float("lr", 0.1, "")
        flags.DEFINE_integer("width", 8, "")
        app.run(lambda _: None)
    """,
    "jsonargparse": """
        import jsonargparse
        parser = jsonargparse.ArgumentParser()
        parser.add_argument("--lr", type=float)
        parser.add_argument("--model.width", type=int, default=8)
        parser.parse_args()
    """,
    **{
        library: f"""
            import dataclasses, {library}
            @dataclasses.dataclass
            class Args:
                width: int = 8
                lr: float = 0.1
            {library}.parse(Args)
        """
        for library in ("pyrallis", "draccus")
    },
    "fire": "import fire\ndef main(width=8, **more): pass\nfire.Fire(main)",
}


@pytest.mark.parametrize("parser", PARSERS)
def test_what_a_parser_parsed_is_the_config(project, parser):
    project.activate(TESTS_OWN)
    shown = project.record(PARSERS[parser], "--lr", "0.5")
    width = {"model": {"width": 8}} if "model" in PARSERS[parser] else {"width": 8}
    assert (shown["config"], shown["gaps"]) == ({"lr": 0.5, **width}, [])


def test_gins_bindings_are_the_config_and_its_references_are_not_called(project):
    project.activate(TESTS_OWN)
    project.write({"a.gin": "LR = 0.5\ntrain.lr = %LR\ntrain.width = 4\neval/train.act = @act()"})
    script = """
        import gin
        @gin.configurable
        def act(): raise SystemExit(9)
        @gin.configurable
        def train(lr, width, act=None): pass
        gin.parse_config_files_and_bindings(["a.gin"], ["train.width = 8"])
        train()
    """
    shown = project.record(script)
    bound = {"LR": 0.5, "train.lr": "%LR", "train.width": 8, "eval/train.act": "@act()"}
    assert (shown["config"], shown["gaps"]) == (bound, [])


def test_a_scripts_constants_are_its_config_as_it_has_overridden_them(project):
    script = """
        import os, sys
        learning_rate = 6e-4
        batch, layers = 5 * 8, [64, 64]
        name: str = "tiny"
        api_key = "k9f8e7" + "d6c5b4"
        started, losses, _private = os.getpid(), [], 1
        step, best, calls = 0, 1e9, 0
        exec(sys.argv[1])
        def count():
            global calls
            calls, name = calls + 1, "local"
        while step < 2:
            step += 1
            if step: best = step
    """
    assert project.record(script, "learning_rate = 0.1")["config"] == {
        "learning_rate": 0.1,
        "batch": 40,
        "layers": [64, 64],
        "name": "tiny",
        "api_key": "<redacted>",
    }


def test_a_constant_that_is_given_a_result_is_no_setting(project):
    project.write({"settings.json": '{"width": 32}'})
    script = """
        import json, os, statistics, sys
        lr, width, decay, batch = 0.1, 8, 0.0, 64
        accuracy, loss, mean, f1, recall = 0.0, 0.0, 0.0, 0.0, 0.0
        lr = float(sys.argv[1])
        settings = json.load(open("settings.json"))
        width = settings["width"]
        decay = float(os.environ.get("DECAY", 0.5))
        batch //= width
        def evaluate(): return {"f1": lr, "recall": decay}
        total = 0
        for step in range(3): total += lr
        accuracy = evaluate()["f1"]
        loss += total / 3
        if lr: mean = round(statistics.mean([1, lr]), 2)
        scores = evaluate()
        f1, recall = scores["f1"], scores.get("recall")
    """
    config = project.record(script, "0.3")["config"]
    assert config == {"lr": 0.3, "width": 32, "decay": 0.5, "batch": 2}


def test_a_comprehension_or_a_function_that_reads_settings_leaves_a_constant_a_setting(project):
    script = """
        lr, width, best = 0.1, 8, 0.0
        def load_config(): return {"width": 32}
        def run_config(): return 0.9
        width = load_config()["width"]
        scores = [best := run_config() for lr in (1, 2)]
    """
    assert project.record(script)["config"] == {"lr": 0.1, "width": 32}


def test_constants_under_the_main_guard_and_in_a_dict_of_settings_count(project):
    script = """
        def train(config): config["UPDATES"] = 9; return 0.5
        hparams = dict(width=8, api_key="hunter2hunter2")
        tuned_config = {"lr": 0.1}
        if __name__ == "__main__":
            seed = 3
            config = {"LR": 2.5e-4, "LAYERS": [4, 4], "act": abs, **hparams}
            config["LR"] = 0.5
            history = {"loss": 0}
            history.update(loss=train(config))
            for _ in range(2): tuned_config["lr"] /= 2
    """
    assert project.record(script)["config"] == {
        "hparams": {"width": 8, "api_key": "<redacted>"},
        "seed": 3,
        "config": {"LR": 0.5, "LAYERS": [4, 4]},
    }


def test_a_dict_with_attributes_is_a_config_object_if_its_variable_says_so(project):
    script = """
        class EasyDict(dict):
            __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__
        def make(): return EasyDict(opt=EasyDict(lr=0.1), epochs=2)
        config, history = make(), EasyDict(loss=0.5)
        for epoch in range(2): config.done = epoch
    """
    assert project.record(script)["config"] == {"config": {"opt": {"lr": 0.1}, "epochs": 2}}


def test_a_config_object_counts_without_its_results_and_none_of_its_code_runs(project):
    defaults = """
        class CfgNode(dict):
            __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__
        cfg = CfgNode(SOLVER=CfgNode(LR=0.1), STEPS=[4, 8])
        class Config: use_absl = False
        library_config = Config()
    """
    project.write({"defaults.py": defaults})
    script = """
        import dataclasses
        from defaults import cfg, library_config
        class CFG:
            seed, api_key, wandb = 3, "opensesame", "0f1e2d3c" * 5
        @dataclasses.dataclass
        class ModelConfig:
            width: int = 8
        class Config:
            epochs, best, score, last = 2, 0.0, 0.0, 0
            def __init__(self): self.model, self.act = ModelConfig(), abs
            @property
            def costly(self): raise SystemExit(9)
        class Results: loss = 0.5
        def train(config):
            for epoch in range(2): config.best = epoch
            config.last = epoch
            return 0.9
        config, other_args = Config(), Results()
        cfg.SOLVER.LR, config.model.width = 0.5, int("16")
        config.score = train(config)
    """
    assert project.record(script)["config"] == {
        "cfg": {"SOLVER": {"LR": 0.5}, "STEPS": [4, 8]},
        "CFG": {"seed": 3, "api_key": "<redacted>"},
        "config": {"epochs": 2, "model": {"width": 16}},
    }


def test_constants_are_left_out_once_a_parser_has_given_a_config(project):
    script = "import argparse\nLIMIT = 3\nparser = argparse.ArgumentParser()\n"
    script += "parser.add_argument('--lr', default=1)\nparser.parse_args()"
    assert project.record(script)["config"] == {"lr": 1}


def test_a_config_that_makes_each_attribute_that_is_asked_for_gains_none(project):
    script = """
        import argparse
        class DotMap(dict):
            def __getattr__(self, name): return self.setdefault(name, DotMap())
        parser = argparse.ArgumentParser()
        parser.add_argument("--config", default=DotMap(optim=DotMap(lr=0.1)))
        assert parser.parse_args().config == {"optim": {"lr": 0.1}}
    """
    assert project.record(script)["config"] == {"config": {"optim": {"lr": 0.1}}}
