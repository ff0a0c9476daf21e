"""Exit code 1 is only ever a verdict."""

import os
import sys

import pytest

from support.project import SAMERUN

BROKEN = """
import samerun.workflows.diff.diff, samerun.__main__
def fail(*_, **__): raise {error}
samerun.workflows.diff.diff.find_changes = fail
samerun.__main__.main()
"""


@pytest.fixture
def project(project):
    for _ in range(2):
        project.record("print('loss 1')")
    return project


@pytest.mark.parametrize(
    ("error", "said"),
    [
        ("KeyError('a secret')", "failed with KeyError"),
        ("MemoryError", "out of memory"),
        ("OSError(12, 'Cannot allocate memory')", "out of memory"),
    ],
)
def test_a_fault_of_samerun_itself_is_one_line_and_70(project, error, said):
    command = sys.executable, "-c", BROKEN.format(error=error), "diff", "--exit-code"
    (line,) = project.call(*command, code=70).stderr.splitlines()
    assert (said in line, "report it" in line, "a secret" in line) == (True, True, False)
    assert "in fail" in project.call(*command, code=70, env={"SAMERUN_TRACEBACK": "1"}).stderr


@pytest.mark.parametrize("words", ["diff", "diff --json", "logs", "--help", "replay --current-env"])
@pytest.mark.parametrize("streams", [("stdout",), ("stdout", "stderr")])
def test_a_closed_pipe_is_141_and_quiet(project, words, streams):
    reader, writer = os.pipe()
    os.close(reader)
    done = project.call(SAMERUN, *words.split(), code=141, **dict.fromkeys(streams, writer))
    os.close(writer)
    assert "rror" not in (done.stderr or "")


def test_a_working_directory_that_is_gone_is_bad_input(project):
    project.call("sh", "-c", f"mkdir x; cd x; rmdir ../x; {SAMERUN} ls", code=2)
