"""`prune` beside other work on the store."""

import os
import subprocess
import sys
import time

from support.extent import IS_FULL
from support.project import SAMERUN
from support.stores import sound_runs

PRUNE_UNTIL_TOLD = """
import select, sys
from samerun.workflows.manage.cleaning import plan_pruning, prune
sys.stdin.readline()
removed = 0
while not select.select([0], [], [], 0.05)[0]:
    prune(plan := plan_pruning(3600, environments=False))
    removed += len(plan.garbage.objects)
print(removed)
"""


def test_prune_never_removes_what_a_starting_run_needs(project, figure):
    """Each round's runs reuse old files that nothing needs, while two prunes remove them."""
    project.commit(files={f"src/module{number}.py": f"VALUE = {number}" for number in range(200)})
    project.write({"train.py": ""}).run()
    rounds, removed = 50 if IS_FULL else 2, 0
    for number in range(rounds):
        project.samerun("rm", "--yes", *(run.id for run in sound_runs(project.store)))
        for path in (project.store / "objects").rglob("*"):
            os.utime(path, (time.time() - 7200,) * 2)
        # After an edit a run asks for each of its files, and otherwise only for their list.
        project.write({"edited.txt": str(number)} if number % 2 else {})
        pruning = [
            project.start(sys.executable, "-c", PRUNE_UNTIL_TOLD, stdin=subprocess.PIPE)
            for _ in range(2)
        ]
        running = [project.start(SAMERUN, "run", "python", "train.py") for _ in range(2)]
        while number % 5 and not any((project.store / "runs").iterdir()):
            time.sleep(0.001)
        for process in pruning:
            print(file=process.stdin, flush=True)
        assert [process.communicate() for process in running] == [("", "")] * 2
        for printed, complaint in (process.communicate() for process in pruning):
            assert complaint == ""
            removed += int(printed)
        assert [run.status for run in sound_runs(project.store)] == ["finished"] * 2
    seen = f"Every run whole, though {removed:,} of the files were picked for removal"
    figure("Two runs start beside two prunes", rounds, seen)


def test_what_a_killed_prune_had_set_aside_as_a_run_took_it_is_put_back(project):
    before = project.record("")
    for path in list(project.store.glob("objects/*/*")):
        path.rename(f"{path}.removed")
    project.samerun("prune", "--yes", "--spare-hours", 0)
    assert project.show() == before
    assert project.saved()["README.md"] == b"# A project\n"
