"""Which Trials `compare` runs, and what it makes of them, with a fake runner."""

import pytest

from samerun.model.progress import Progress
from samerun.workflows.compare.compare import CompareOptions, prepare_comparison
from support.fake_runner import MACHINE

SUITE = """
[experiments.tiny]
command = "python train.py {seed}"
seeds = [1, 2, 3]
metrics.loss = { better = "lower" }
"""


@pytest.fixture
def compared(project, runner, monkeypatch):
    """Compares a working tree, whose loss is that much higher than main's."""
    project.commit(files={"samerun.toml": SUITE, "train.py": "0"})
    monkeypatch.setenv("PATH", project.variables["PATH"])
    monkeypatch.setattr("samerun.workflows.compare.compare.machine", lambda _: MACHINE)
    runner.train = lambda files, setup: float(files["train.py"]) + int(setup.command[-1])

    def compared(more):
        project.write({"train.py": more})
        with prepare_comparison(
            CompareOptions(current_env=True), Progress(), saves=True
        ) as comparison:
            return comparison.run(runner, Progress())

    return compared


def test_the_reference_is_run_once_for_any_number_of_candidates(compared, runner):
    assert [compared(more).verdict for more in ("1", "-1", "0.0")] == [
        "worse",
        "better",
        "identical",
    ]
    assert [trial.name.split(", ")[1] for trial in runner.trials].count("reference") == 3


def test_a_reference_is_run_again_on_the_hardware_of_the_candidate(compared, runner):
    runner.executor, runner.machines = "slurm", [MACHINE._replace(cpu="CPU 2")]
    comparison = compared("1")
    assert runner.trials[-1].name == "tiny, reference, seed 1"
    assert {sample.hardware for sample in comparison.samples} == {"CPU 1"}
    assert (comparison.verdict, len(runner.trials)) == ("worse", 7)
