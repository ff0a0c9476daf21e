"""Trials of scripts that cannot do without a terminal."""

import pytest

from support.project import SAMERUN, gap_text
from support.terminal import Terminal

_ASKS_FOR_THE_WIDTH = {
    "stty": "import os; _, width = os.popen('stty size').read().split()",
    "silenced": "import os; _, width = os.popen('stty size </dev/tty 2>&-').read().split()",
    "os": "import os; width = os.get_terminal_size().columns",
    "termios": "import termios; termios.tcgetattr(0)",
}


def record_in_a_terminal(project, script, keys=""):
    project.write({"train.py": script})
    terminal = Terminal(project, SAMERUN, "run", "--", "python", "train.py")
    terminal.type(keys)
    assert terminal.finish() == 0, terminal.text


@pytest.mark.parametrize("way", _ASKS_FOR_THE_WIDTH)
def test_a_script_that_asks_about_its_terminal_is_replayed(project, way):
    steps = "for step in range(3000): print('step', step, 'loss', 1 / (step + 1))"
    record_in_a_terminal(project, f"{_ASKS_FOR_THE_WIDTH[way]}\n{steps}")
    answer = project.replay("--current-env")
    assert "the terminal: without one the trial failed" in gap_text(answer)
    assert len(project.files("output.log")) == 2  # The first try is gone.


def test_a_trial_with_a_terminal_waits_for_no_key_and_shows_its_error(project):
    script = f"{_ASKS_FOR_THE_WIDTH['stty']}\nimport readline\nprint('loss', input('Go on? '))"
    record_in_a_terminal(project, script, keys="1\n")
    answer = project.replay("--current-env", verdict="failed")
    assert "it reads standard input" in answer["fix"]


def test_a_script_that_can_do_without_a_terminal_gets_none(project):
    project.record("import os, sys; os.system('stty size'); print('loss', int(os.isatty(1)))")
    assert "the terminal" not in gap_text(project.replay("--current-env"))
