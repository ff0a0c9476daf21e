"""Training goes on, whatever becomes of the store."""

import subprocess

import pytest

from support.environments import program
from support.project import SAMERUN, gap_text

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


def in_own_mounts(project, script):
    """Run a shell script that may mount file systems, which vanish with it."""
    unshare = (program("unshare"), "--map-root-user", "--mount")
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("needs user and mount namespaces")
    disk = project.outside / "disk"
    disk.mkdir()
    return project.call(*unshare, "sh", "-ec", script, env={"SAMERUN_DIR": disk})


@pytest.mark.parametrize("prefix", [f"{SAMERUN} run --", ""], ids=["launched", "alone"])
@pytest.mark.parametrize("fate", ["frees", "stays-full"])
def test_a_full_disk_costs_one_warning_and_only_what_never_fitted(api, prefix, fate):
    api.write({"train.py": FILLS_THE_DISK})
    done = in_own_mounts(
        api,
        f"mount -t tmpfs -o size=2m none ../disk; {prefix} python train.py {fate}; cp -r ../disk .samerun",
    )
    assert done.stdout == "trained\n"
    assert done.stderr.count("\n") == done.stderr.count("No space left") == 1
    shown, points = api.show(), api.metric("loss")
    assert shown["status"] == "finished"
    assert points == [(step, step / 7) for step in range(len(points))]
    if fate == "frees":
        assert (len(points), shown["gaps"]) == (3000, [])
    else:
        assert f"refused {3000 - len(points):,} writes" in gap_text(shown)


@pytest.mark.parametrize("prefix", [f"{SAMERUN} run --", ""], ids=["launched", "alone"])
def test_a_read_only_store_costs_one_warning(api, prefix):
    api.write(
        {"train.py": "import samerun\nwith samerun.start() as r: r.log({'a': 1})\nprint(r.id)"}
    )
    done = in_own_mounts(api, f"mount -t tmpfs -o ro none ../disk; {prefix} python train.py")
    assert done.stdout == "None\n"
    assert done.stderr.count("\n") == done.stderr.count("Read-only file system") == 1


def test_a_store_that_vanishes_does_not_stop_training(api):
    script = "import os, samerun; os.system('rm -r .samerun'); samerun.log({'a': 1}); print('trained'); exit(3)"
    done = api.write({"train.py": script}).run(code=3)
    assert done.stdout == "trained\n"
    assert done.stderr.count("warning") == 1


def test_a_user_with_no_name_and_no_home_is_recorded(project):
    unshare = (program("unshare"), "--map-user=54321", "--map-group=54321")
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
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
