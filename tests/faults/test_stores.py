"""Training goes on, whatever becomes of the store."""

import re
import shutil

import pytest

from samerun.model.manifest import hash_bytes
from support.environments import namespaces
from support.extent import IS_FULL, share
from support.project import SAMERUN, Folder, gap_text
from support.stores import sound_runs
from support.tripwire import Tripwire

TRAIN = {"part.py": "VALUE = 1"}
TRAIN["train.py"] = """
    import sys, samerun
    run = samerun.start(config={"rate": 7})
    for step in range(1000):
        run.log({"loss": step / 7}, step)
    import part
    open("../model.bin", "w").write(open("README.md").read())
    print("total", part.VALUE / 7)
    sys.exit(3)
"""
FILLS_THE_DISK = """
    import os, sys, samerun
    run = samerun.start()
    filler = os.environ["SAMERUN_DIR"] + "/filler"
    run.log({"loss": 0.0}, 0)
    os.system(f"cat /dev/zero > {filler} 2>/dev/null")
    for step in range(1, 3000):
        run.log({"loss": step / 7}, step)
    if sys.argv[1] == "frees":
        os.remove(filler)
    print("trained")
"""


def on_own_disk(project, options, *command, code=None):
    """Run a command with its store on a file system of its own, and then copy that store here."""
    shutil.rmtree(project.store, ignore_errors=True)
    disk = Folder(project.outside / "disk").path
    script = f'mount -t tmpfs -o {options} none {disk} && "$@"; code=$?; cp -r {disk} {project.store}; exit $code'
    shell = (*namespaces("--map-root-user", "--mount"), "sh", "-c", script, "sh")
    return project.call(*shell, *command, env={"SAMERUN_DIR": disk}, code=code)


def assert_unharmed(done, cause=""):
    """`TRAIN` ended as it does without samerun, which warned at most once and of nothing else."""
    assert (done.returncode, done.stdout) == (3, "total 0.14285714285714285\n"), done.stderr
    warning = f"samerun: warning: .*{cause}.*\n"
    assert re.fullmatch(f"({warning})?", done.stderr), done.stderr


@pytest.mark.parametrize("fate", ["frees", "stays-full"])
def test_a_full_disk_costs_one_warning_and_only_what_never_fitted(api, train, fate, figure):
    api.write({"train.py": FILLS_THE_DISK})
    done = on_own_disk(api, "size=16m", *train, fate, code=0)
    assert done.stdout == "trained\n"
    assert done.stderr.count("\n") == done.stderr.count("No space left") == 1
    shown, points = api.show(), api.metric("loss")
    assert shown["status"] == "finished"
    assert points == [(step, step / 7) for step in range(len(points))]
    if fate == "frees":
        assert (len(points), shown["gaps"]) == (3000, [])
        figure("A disk that fills and frees", 1, "One warning; all 3,000 rows kept")
    else:
        assert f"refused {3000 - len(points):,} writes" in gap_text(shown)
        figure("A disk that fills for good", 1, "One warning; a gap counts the lost rows")


@pytest.mark.parametrize("lack", ["blocks", "inodes"])
def test_a_disk_that_is_full_at_any_point_leaves_training_as_it_was(api, train, lack, figure):
    api.write(TRAIN)
    warnings = []
    for count in share([*range(1, 31), *(round(2 ** (n / 2)) for n in range(10, 21))], 2):
        done = on_own_disk(api, f"nr_{lack}={count}", *train)
        assert_unharmed(done, "No space left")
        runs = sound_runs(api.store)
        assert done.stderr or len(runs[0].metric("loss")) == 1000
        warnings.append(done.stderr)
    seen = f"The same result; {sum(map(bool, warnings))} ran out, and warned once"
    figure(f"A disk with 1 to 1,024 {lack}", len(warnings), seen)


def test_a_read_only_store_costs_one_warning(api, train, figure):
    done = on_own_disk(api.write(TRAIN), "ro", *train)
    assert_unharmed(done)
    assert "not recorded: the store cannot be written (Read-only file system" in done.stderr
    figure("A read-only store", 1, "The same result; one warning")


def test_a_run_that_is_not_recorded_has_no_id(api):
    api.write({"train.py": "import samerun; print(samerun.start().id)"})
    assert api.run(env={"SAMERUN_DIR": "README.md"}).stdout == "None\n"


def test_a_store_that_vanishes_at_any_step_leaves_training_as_it_was(api, train, figure):
    wire, warnings = Tripwire(api.write(TRAIN), "remove", api.store), []
    api.store.mkdir()
    api.call(*train, env=wire.at(0), code=3)
    for step in wire.steps(3):
        for folder in api.store.parent.glob("samerun*"):
            shutil.rmtree(folder)
        api.store.mkdir()
        done = api.call(*train, env=wire.at(step), code=None)
        assert_unharmed(done, ".git/samerun")
        warnings += [done.stderr] * api.store.with_suffix(".gone").exists()
    assert any(warnings)
    figure("A store that vanishes at each step", len(warnings), "The same result")


def test_a_hanging_git_and_gpu_driver_cost_one_time_limit_each(api, with_gpus, train, figure):
    api.outside.write({"bin/git": "#!/bin/sh\necho asked >> $HOME/asked; sleep 600\n"})
    path = f"{api.outside / 'bin'}:{api.variables['PATH']}"
    hanging = {"PATH": path, "FAKE_HANG": 1, "SAMERUN_PROBE_TIMEOUT": None if IS_FULL else 1}
    assert_unharmed(api.write(TRAIN).call(*train, env=hanging, code=None))
    shown = api.show()
    assert gap_text(shown).count("did not answer within") == 2
    assert "git did not answer" in gap_text(shown)
    assert (api.outside / "home/asked").read_text() == "asked\n"
    assert (shown["machine"]["gpus"], shown["metrics"]["loss"]["count"]) == ([], 1000)
    assert "train.py" in api.saved()
    figure("git and the GPU driver hang", 1, "The same result; a gap each; the files are saved")


def test_a_user_with_no_name_and_no_home_is_recorded(project):
    unshare = namespaces("--map-user=54321", "--map-group=54321")
    project.write({"train.py": "print('loss 1')"})
    homeless = {"HOME": None, "SAMERUN_CACHE_DIR": None}
    assert (
        project.call(*unshare, SAMERUN, "run", "--", "python", "train.py", env=homeless).stderr
        == ""
    )
    assert [(run["user"], run["status"]) for run in project.json("ls")["runs"]] == [
        ("54321", "finished")
    ]
    assert not (project / "~").exists()


def test_a_teams_store_keeps_its_permissions(project):
    project.store.mkdir()
    project.store.chmod(0o2775)
    project.record("")
    modes = {
        path.stat().st_mode & 0o7777
        for path in (project.store, *project.store.rglob("*"))
        if path.is_dir()
    }
    assert modes == {0o2775}
    assert {path.stat().st_mode & 0o777 for path in project.store.glob("objects/*/*")} == {0o664}


def test_a_saved_file_that_a_loss_of_power_emptied_is_saved_again(project):
    project.record("print('loss 1')")
    name = hash_bytes(b"print('loss 1')")
    (project.store / "objects" / name[:2] / name[2:]).write_text("")
    project.record()
    assert project.saved(run="last~1")["train.py"] == b"print('loss 1')"
