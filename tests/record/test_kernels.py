"""Notebooks whose cells a person runs, in a real kernel."""

import ast
import json
import sys
import sysconfig
import tempfile

import pytest

from samerun.record.logs.script_settings import script_settings
from samerun.trials.sandbox.cell_runner import without_installers
from support import kernel
from support.environments import TESTS_OWN, Environment, wheel
from support.project import SAMERUN, Project, gap_text, named, paths
from support.searching import bisect
from support.typed_keys import WAYS

TRAIN = """\
run = samerun.start({})
weight = scale
for step in range(10):
    weight *= 1 - lr
    print(f"step {{step}} loss {{weight}}")
{{"loss": weight}}"""


def type_in(project, *cells, launcher=()):
    """Runs the cells in a new kernel, and gives the errors that they raised."""
    with tempfile.TemporaryDirectory() as sockets:
        command = (sys.executable, kernel.__file__, sockets, *launcher)
        return project.call(*command, input=json.dumps(cells)).stdout.splitlines()


@pytest.fixture(scope="module")
def untidy(tmp_path_factory):
    """One kernel with two runs, of which only the second was finished, and all that people do."""
    with Project(tmp_path_factory.mktemp("untidy"), TESTS_OWN) as project:
        project.commit("Begin", {".gitignore": "data\n", "work.ipynb": "{}"})
        project.write({"data/scale.txt": "2", "data/parts/1.txt": "3"})
        # An installer that leaves a mark if it is run.
        project.write({"tools/pip": "#!/bin/sh\necho $1 >> installed\n"})
        errors = type_in(
            project,
            "import asyncio, glob, random, time\nimport samerun\n!tools/pip install first",
            "%%bash\ntrue && tools/pip install second",
            "scale = float(open('data/scale.txt').read())\nawait asyncio.sleep(0)",
            "scale *= float(open(glob.glob('data/parts/*')[0]).read())\ndisplay({'loss': 1})",
            "scale += 1\n1 / 0\nscale = 0",
            "scale += 1\nwhile True:\n    print('INTERRUPT', flush=True)\n    time.sleep(60)",
            "%%time\nprint('step 0 loss 9')",
            "lr = 0.5",
            TRAIN.format("'good'"),
            "%%capture\nopen('work.ipynb', 'w').write('{\"cells\": []}')",
            "lr = 0.25",
            TRAIN.format("'bad'"),
            "await asyncio.sleep(0)\nprint('awaited')\nglob.glob('*'), open('.gitignore').close()\n"
            "!python -c pass\ntime.sleep(1)",
            "print('val_loss', random.Random().random() * 0 + weight)\nrandom.seed(3)",
            "run.finish()\nraise ValueError('after the run')",
        )
        assert [error.partition(":")[0] for error in errors] == [
            "ZeroDivisionError",
            "KeyboardInterrupt",
            "ValueError",
        ]
        yield project


def test_the_cells_are_on_record_in_order_with_what_they_printed(untidy):
    good, bad = untidy.show("good"), untidy.show("bad")
    assert [cell["number"] for cell in bad["cells"]] == list(range(1, 16))
    assert [cell["number"] for cell in bad["cells"] if cell["begins_run"]] == [12]
    assert [(cell["outcome"], cell["last_line"]) for cell in bad["cells"][3:6]] == [
        ("finished", None),
        ("failed", 2),
        ("interrupted", bad["cells"][5]["last_line"]),
    ]
    assert bad["cells"][10]["code"] == "lr = 0.25"
    assert (good["config"]["lr"], bad["config"]["lr"]) == (0.5, 0.25)
    assert "data/scale.txt" in paths(good["inputs"])
    log = untidy.samerun("logs", "bad").stdout.splitlines()
    assert (log[0], log[10], len(log)) == ("step 0 loss 6.0", "awaited", 12)
    (program,) = untidy.stored_run("bad").run.last.setup.programs
    assert [seed.location for seed in (*program.system_seeds, *program.given_seeds)] == [
        "cell 14:1",
        "cell 14:2",
    ]
    # Or a harmless cell before it would give the line another seed, and get the blame.
    assert program.system_seeds[0].site == "cells <module> random 1"


def test_diff_shows_the_cell_that_was_edited_and_run_again(untidy):
    changes = untidy.json("diff", "good", "bad", "--patch")["changes"]
    edited = named(changes, "cell 11")
    assert edited["detail"] == "edited from A's cell 8, +1 −1"
    assert edited["patch"].endswith("\n-lr = 0.5\n+lr = 0.25\n")
    assert [effect["name"] for effect in edited["effects"]] == ["lr"]
    assert next(change for change in changes if change["kind"] == "cell") == edited
    assert not [c for c in changes if c["suspect"] and c["name"].endswith(".ipynb")]


def test_a_replay_runs_what_ran_and_installs_nothing(untidy):
    (untidy / "installed").unlink()
    into = untidy.outside / "replayed"
    answer = untidy.replay("bad", "--current-env", "--into", into)
    assert answer["unrestored"] == []
    assert not (untidy / "installed").exists()
    assert (into / "project/installed").read_text() == "install\ninstall\n"
    assert untidy.show(answer["run"])["cells"] == untidy.show("bad")["cells"]


def test_a_cell_that_fails_only_in_the_replay_fails_it(untidy):
    part = (untidy / "data/parts/1.txt").rename(untidy / "data/moved.txt")
    log = untidy.replay("good", "--current-env", verdict="failed")["log"]
    part.rename(untidy / "data/parts/1.txt")
    assert "Cell 4 failed:" in log
    assert "glob.glob('data/parts/*')" in log


@pytest.mark.parametrize(
    ("typed", "replayed"),
    [
        ("pip install -U torch", ": -U torch"),
        ("/env/bin/python3.11 -m pip -q install x && python get.py", ": x && python get.py"),
        ("cd lib; PIP_NO_INPUT=1 pip3 uninstall -y x", "cd lib;: -y x"),
        ("uv pip install x\nuv add y\nsudo apt-get -y install z", ": x\n: y\n: z"),
        ("micromamba install -y x | tail", ": -y x | tail"),
        ("echo pip install x; pip list; git add .", "echo pip install x; pip list; git add ."),
    ],
)
def test_of_a_shell_command_only_the_installer_is_left_out(typed, replayed):
    assert without_installers(typed) == replayed


@pytest.fixture
def notebook(project):
    project.activate(TESTS_OWN)
    return project


def test_bisect_blames_the_earlier_training_if_the_model_was_not_made_anew(notebook):
    train = TRAIN.replace("weight = scale\n", "").format("")
    type_in(notebook, "import samerun\nweight, lr = 1, 0.5", train, "lr = 0.50", train)
    (cause,) = bisect(notebook, "--current-env", runs=("last~1", "last"))["causes"]
    assert (cause["kind"], cause["name"]) == ("cell", "cell 2")


def test_a_run_that_was_interrupted_is_judged_as_far_as_it_can_be(notebook):
    train = """\
for step in range(10**9):
    run.log({"loss": 1 / (step + 1)}, step=step)
    if step == 20:
        print("INTERRUPT", flush=True)
    time.sleep(0.01 if step < 20 else 0.2)"""
    type_in(
        notebook,
        "import samerun, time\nstep = 0",
        "run = samerun.start('stopped')",
        train,
        "run.finish()",
        "with samerun.start('resumed') as run:\n    run.log({'loss': step})",
    )
    assert "cell 3: it was interrupted" in gap_text(notebook.replay("stopped", "--current-env"))
    # It rests on how far the loop had come.
    answer = notebook.replay("resumed", "--current-env", verdict="unverified")
    assert "cell 3 was interrupted" in answer["problem"]


def test_no_secret_in_a_cell_reaches_the_store(notebook):
    ways = [way for way in WAYS if way.name.endswith(".ipynb")]
    cells = ["".join(json.loads(way.text)["cells"][0]["source"]) for way in ways]
    # Only `%env` is run, since the others would call programs that are not samerun's.
    cells = [cell if cell[0] == "%" else f"if False:\n    {cell}" for cell in cells]
    type_in(notebook, "import samerun", *cells[::2], "samerun.start()", *cells[1::2])
    shown = notebook.show()
    assert sum(cell["is_redacted"] for cell in shown["cells"]) == len(ways)
    assert [way.template for way in ways if way.key.encode() in notebook.stored()] == []


def test_the_version_on_record_is_the_one_in_memory(project, tmp_path):
    environment = Environment(tmp_path / "env")
    tests_own = sysconfig.get_path("purelib")
    (environment.site / "own.pth").write_text(f"import site; site.addsitedir({tests_own!r})")
    project.activate(environment)

    def release(name, version):
        code = "" if name == "silent" else f"__version__ = '{version}'"
        code = "__version__ = '0.0.1'" if name == "stale" else code
        return wheel(tmp_path / "wheels", name, version, {f"{name}/__init__.py": code})

    def install(*releases):
        files = " ".join(str(release(*one.split())) for one in releases)
        return f"!{sys.executable} -m uv pip install -q --offline --python {environment.bin}/python {files}"

    environment.install(release("early", "1.0"), release("silent", "1.0"))
    errors = type_in(
        project,
        "import early, samerun",
        install("early 2.0", "stale 3.0"),
        "import stale",
        "samerun.start('first')",
        "import silent",
        install("silent 2.0", "late 4.0"),
        "import late",
        "samerun.start('second')",
    )
    assert errors == []
    for name in ("first", "second"):
        shown = project.show(name)
        versions = {p["name"]: p["version"] for p in shown["packages"] if p["imported"]}
        expected = {"early": "1.0", "stale": "3.0", "silent": "1.0", "late": "4.0"}
        assert {name: versions.get(name) for name in expected} == expected
        assert "package early: 1.0 is loaded, and is on record; 2.0 was" in gap_text(shown)
    environment.install("--find-links", tmp_path / "wheels", "early==1.0")
    suspects = project.suspects("first", "now")
    assert ("package", "silent") in suspects
    assert ("package", "early") not in suspects


def test_a_kernel_beneath_samerun_run_is_a_run_until_start_begins_another(notebook):
    cells = (
        "import random, samerun\nscale, lr = 1, 0.5",
        "print('loss', random.random())",
        TRAIN.format("'own'"),
    )
    type_in(notebook, *cells, launcher=(SAMERUN, "run", "--name", "kernel", "--"))
    assert len(notebook.metric("loss", "kernel")) == 1
    assert notebook.show("own")["metrics"]["loss"]["count"] == 10
    assert notebook.replay("kernel", "--current-env")["unrestored"] == []


def test_settings_are_read_after_a_traceback_has_marked_the_shared_nodes(monkeypatch):
    name = ast.parse("lr").body[0].value
    monkeypatch.setattr(name.ctx, "parent", name, raising=False)
    monkeypatch.setattr(sys.modules["__main__"], "lr", 0.1, raising=False)
    assert script_settings(["lr = 0.1\nprint(lr)"]) == {"lr": 0.1}


def test_trace_names_the_line_of_a_cell_though_the_optimizer_was_made_before_start(notebook):
    model = """\
torch.manual_seed(0)
layer = torch.nn.Linear(2, 2)
optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
def activate(x):
    return torch.{}(x)"""
    train = """\
with samerun.start():
    activate(layer(torch.randn(4, 2))).sum().backward()
    optimizer.step()"""
    type_in(
        notebook, "import samerun, torch", model.format("tanh"), train, model.format("sin"), train
    )
    operation = notebook.json("trace", "last~1", "last", "--current-env")["operation"]
    assert (operation["phase"], operation["differs"]) == ("forward", "operation")
    assert operation["location"] in ("cell 2:5", "cell 4:5")
