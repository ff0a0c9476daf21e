"""Two plain runs of each example pass, with no suspect and nothing to read but the answer."""

import re
import shutil

import pytest

from support.environments import CHECKOUT
from support.trackers import Offline

TORCHRUN = ("torchrun", "--standalone", "--nproc-per-node", "2")
#: What an answer may have beside the verdict and the two runs.
EXPECTED = (
    r"Final model: identical weights",
    r"\d+ changes? (is|are) not (a suspect|suspects): \d+ variables? \(--all shows why\)",
    r"Differs, and was not judged|  .*: measures time or memory; use --judge-metric to judge it",
    r"  \S+/trainer_state.json: written with other bytes, .*",  # It has the Trainer's timings.
    r"Gaps \(what samerun could not record or check\)|  -  precision: only printed numbers .*",
    r"  -  samerun/.*",  # This checkout is an editable install of the tests' environment.
)


@pytest.mark.parametrize(
    ("example", "command"),
    [
        ("digits", ("python", "train.py")),
        ("compare", ("python", "train.py")),
        ("language", (*TORCHRUN, "train.py", "--steps", "3")),
        ("integrations", ("python", "with_lightning.py")),
        ("integrations", ("python", "with_step_logger.py")),
        ("integrations", ("python", "with_trainer.py")),
    ],
    ids=lambda value: value if isinstance(value, str) else value[1],
)
def test_two_plain_runs_of_an_example_pass_quietly(project, example, command):
    shutil.copytree(CHECKOUT / "examples" / example, project.path, dirs_exist_ok=True)
    shutil.copy(CHECKOUT / "examples/digitprep/digitprep.py", project.path)
    project.commit()
    offline = Offline(project)
    for _ in range(2):
        offline.samerun("run", "--", *command)
    answer, *rest = project.samerun(
        "diff", "--exit-code", env={"COLUMNS": "1000"}
    ).stdout.splitlines()
    assert answer.startswith("Identical")
    noise = [
        line for line in rest if not re.fullmatch("|".join(("", "  [AB]  .*", *EXPECTED)), line)
    ]
    assert noise == []
