"""Long work says how far it has come, and how much is left."""

import io
import sys

from rich.console import Console

from samerun.render.terminal.progress import ProgressDisplay
from samerun.workflows.check.check import plan_check
from samerun.workflows.search.space import SearchOptions
from support.progress import Updates
from support.terminal import Terminal

#: samerun, for which all work counts as long.
IMPATIENT = """
from samerun.record.core import status_line
from samerun.__main__ import main
status_line._QUIET_S = status_line._REDRAW_S = 0
main()
"""


def test_a_terminal_sees_the_progress_of_long_work_and_a_pipe_does_not(project):
    def shown(*arguments):
        terminal = Terminal(project, sys.executable, "-c", IMPATIENT, *arguments)
        assert terminal.finish() == 0, terminal.text
        assert "samerun: Reading" not in terminal.text.rpartition("\r\x1b[K")[2]
        return terminal.text

    data = project.outside / "data.bin"
    data.write_bytes(bytes(40 * 10**6))
    project.commit(files={"train.py": f"open({str(data)!r}).close(); print('loss = 1')"})
    text = shown("run", "--", "python", "train.py")
    assert "Reading the tracked files 1/2" in text
    assert "samerun" not in project.samerun("logs").stdout
    assert "Reading the runs 0/1" in shown("ls", "--where", "loss > 0")
    text = shown("pack", "-o", project.outside / "run.zip")
    assert "Searching files for secrets 1/2" in text
    assert "Packing files 1/" in text
    data.touch()
    assert "Hashing the data, in MB: 1/40" in shown("diff", "last", "now")
    assert project.call(sys.executable, "-c", IMPATIENT, "diff", "last", "now").stderr == ""


def test_check_of_a_command_counts_the_files_that_it_saves(project, monkeypatch):
    project.commit(files={"train.py": "print('loss = 1')"})
    monkeypatch.chdir(project.path)
    monkeypatch.setattr("samerun.workflows.compare.sides.sources.OnceItIsSlow", lambda shown: shown)
    plan_check([sys.executable, "train.py"], SearchOptions(), 2, progress := Updates())
    assert "Reading the tracked files" in {what for what, *_ in progress.all}


def test_a_log_gets_the_time_that_is_left_once_a_minute(monkeypatch):
    console = Console(file=(log := io.StringIO()), force_terminal=False)
    display = ProgressDisplay(console, logs_stages=True)
    for now_s, done in ((0, 0), (40, 100), (50, 150), (70, 250), (80, 300)):
        monkeypatch.setattr("time.monotonic", lambda now_s=now_s: now_s)
        display.update("Running", done, 1000)
    assert log.getvalue() == "Running ...\nRunning ... 250/1,000, about 2.5 min left\n"
