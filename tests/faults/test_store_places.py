"""Where the store lies, and how one in the work tree gets there."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.environments import namespaces
from support.fixtures import unpack_store
from support.project import SAMERUN, Folder, wait_for
from support.stores import sound_runs
from support.tripwire import Tripwire

TRAIN = {"train.py": "open('model.txt', 'w').write('weights'); print('step=1 loss=0.5')"}
WAITS = """
    import os, sys, time, samerun
    samerun.log({"loss": 1.0})
    open(sys.argv[1] + "/began", "w").close()
    while not os.path.exists(sys.argv[1] + "/go"):
        time.sleep(0.01)
    import late
    samerun.log({"loss": 0.5})
"""
#: For the interpreter that runs samerun: a shared disk has neither an exchange nor, often, locks.
SHARED_DISK = """
from samerun.cli.main import main
from samerun.store import moving
moving._exchange = moving._is_taken = lambda *_: False
main()
"""


@pytest.fixture(params=["local", "shared"])
def tool(request):
    """The command, as it works on a local disk and on a shared one."""
    python = Path(SAMERUN).with_name("python")
    return [SAMERUN] if request.param == "local" else [python, "-c", SHARED_DISK]


@pytest.fixture
def other_disk(tmp_path):
    folder = Folder(f"/dev/shm/samerun-test-{os.urandom(6).hex()}").path
    assert folder.stat().st_dev != tmp_path.stat().st_dev
    yield folder
    shutil.rmtree(folder)


def record(project, name, **options):
    project.run(flags=["--name", name], **options)


def record_in_work_tree(project, name, **options):
    """As release 0.1 does."""
    record(project, name, env={"SAMERUN_DIR": ".samerun"}, **options)


def names(project, **options):
    listed = project.json("ls", **options)
    assert listed["gaps"] == []
    return sorted(run["name"] for run in listed["runs"])


def stored_names(store):
    return sorted(run.name for run in sound_runs(store))


def ignoring_outputs(project):
    project.commit(files={**TRAIN, ".gitignore": "model.txt\n"})
    return project


def test_runs_outlast_git_stash_and_git_clean(project):
    record(ignoring_outputs(project), "a")
    project.git("stash", "--all")
    assert names(project) == ["a"]
    project.git("stash", "pop")
    project.git("clean", "-xdff")
    assert stored_names(project / ".git/samerun") == ["a"]
    assert project.show()["store"] == str(project / ".git/samerun")
    assert f" {project.store}" in project.samerun("show", env={"COLUMNS": "200"}).stdout


def test_worktrees_of_a_bare_repository_share_a_store(project, tmp_path):
    ignoring_outputs(project).git("clone", "--bare", ".", tmp_path / "bare.git")
    bare = Folder(tmp_path / "bare.git")
    for name in ("a", "b"):
        bare.git("worktree", "add", "-b", name, tmp_path / name)
        record_in_work_tree(project, name, cwd=tmp_path / name)
    for name in ("a", "b"):
        assert name in names(project, cwd=tmp_path / name)
        assert Folder(tmp_path / name).git("status", "--short") == ""
    record(project, "c", cwd=tmp_path / "a")
    bare.git("worktree", "remove", "--force", tmp_path / "a")
    assert names(project, cwd=tmp_path / "b") == stored_names(bare / "samerun") == ["a", "b", "c"]


@pytest.mark.parametrize("first", [record, record_in_work_tree])
@pytest.mark.parametrize("layout", ["plain", "separate", "submodule"])
def test_a_moved_project_finds_its_runs_and_knows_their_outputs(project, tmp_path, layout, first):
    project.commit(files=TRAIN)
    top, inner, store = Folder(tmp_path / "top"), ".", tmp_path / "moved/.git/samerun"
    if layout == "submodule":
        top.commit()
        top.git("submodule", "add", project.path, "sub")
        inner, store = "sub", tmp_path / "moved/.git/modules/sub/samerun"
    elif layout == "separate":
        project.git("clone", "--separate-git-dir", tmp_path / "git", ".", top.path)
        store = tmp_path / "git/samerun"
    else:
        project.git("clone", ".", top.path)
    first(project, "a", cwd=top / inner)
    assert names(project, cwd=top / inner) == ["a"]

    moved = Folder(top.path.rename(tmp_path / "moved") / inner)
    top = Folder(top.path / inner).write({"train.py": "Another project has taken its place."})
    changes = project.json("diff", "a", "now", cwd=moved.path)["changes"]
    assert [change for change in changes if change["kind"] == "file"] == []
    record(project, "b", cwd=moved.path)
    shown = project.show("b", cwd=moved.path)
    assert (shown["sources"][0]["dirty"], shown["store"]) == (False, str(store))
    moved.git("clean", "-xdff")
    assert stored_names(store) == ["a", "b"]


def test_a_folders_store_becomes_safe_with_its_first_command_as_a_repository(folder):
    record(folder.write(TRAIN), "a")
    assert folder.show()["store"] == str(folder / ".samerun")
    (folder / "model.txt").unlink()
    folder.commit()
    record(folder, "b")
    assert folder.git("status", "--short") == "?? model.txt"
    assert list(folder.saved()) == ["train.py"]
    folder.git("clean", "-xdff")
    assert names(folder) == ["a", "b"]
    folder.replay("a", "--current-env")


@pytest.mark.parametrize("beside", [[], ["new"]], ids=["alone", "beside-another"])
def test_a_released_store_is_moved_whole(project, beside):
    for name in beside:
        record(project.write(TRAIN), name)
    old = unpack_store("0.1.0", project / ".samerun")
    files = {path.relative_to(old): path.read_bytes() for path in old.rglob("*") if path.is_file()}
    assert len(names(project)) == 6 + len(beside)
    project.git("clean", "-xdff")
    assert {name: (project.store / name).read_bytes() for name in files} == files
    assert len(sound_runs(project.store)) == 10 + len(beside)


def test_a_chosen_store_is_left_where_it_is(project):
    record_in_work_tree(project.write(TRAIN), "a")
    assert names(project, env={"SAMERUN_DIR": ".samerun"}) == ["a"]
    assert not project.store.exists()


def test_a_link_to_another_disk_is_followed_even_after_git_has_removed_it(project, other_disk):
    (ignoring_outputs(project) / ".samerun").symlink_to(other_disk)
    record(project, "a")
    project.git("clean", "-xdff")
    record(project, "b")
    assert stored_names(other_disk) == ["a", "b"]


def test_a_mounted_store_keeps_its_runs(project, other_disk):
    (ignoring_outputs(project) / ".samerun").mkdir()
    script = f'mount --bind {other_disk} .samerun && "$@" && "$@"'
    shell = (*namespaces("--map-root-user", "--mount"), "sh", "-c", script, "sh")
    project.call(*shell, SAMERUN, "run", "--name", "a", "--", "python", "train.py")
    assert stored_names(other_disk) == ["a", "a"]


def with_read_only(project, folder, *arguments):
    script = f'mount --bind -o ro {folder} {folder} && cd {project.path} && exec "$@"'
    shell = (*namespaces("--map-root-user", "--mount"), "sh", "-c", script, "sh")
    return project.call(*shell, SAMERUN, *arguments)


def test_with_a_read_only_git_folder_runs_are_recorded_in_the_work_tree(project):
    record(ignoring_outputs(project), "earlier")
    done = with_read_only(project, ".git", "run", "--name", "later", "--", "python", "train.py")
    assert (done.stderr, stored_names(project / ".samerun")) == ("", ["later"])
    for folder in (".git", project.path):
        assert {"earlier", "later"} <= {*with_read_only(project, folder, "ls").stdout.split()}
    assert names(project) == stored_names(project.store) == ["earlier", "later"]


def test_a_repository_that_git_distrusts_has_its_store(project):
    distrust = {"GIT_TEST_ASSUME_DIFFERENT_OWNER": 1}
    assert "dubious" in project.call("git", "status", env=distrust, code=128).stderr
    record(project.write(TRAIN), "a", env=distrust)
    assert stored_names(project / ".git/samerun") == ["a"]


def test_a_worktree_whose_repository_is_out_of_reach_records_in_itself(folder):
    record(folder.write({**TRAIN, ".git": "gitdir: /nowhere/.git/worktrees/a\n"}), "a")
    assert stored_names(folder / ".samerun") == ["a"]


def separate_git_folder(project, disk):
    shutil.move(project / ".git", disk / "git")
    project.write({".git": f"gitdir: {disk}/git\n"})
    return disk / "git/samerun"


@pytest.fixture(params=["alone", "beside-another", "across-disks"])
def move(request, api):
    """The store that runs are to reach, and the names of those that it has."""
    ignoring_outputs(api)
    if request.param == "across-disks":
        return separate_git_folder(api, request.getfixturevalue("other_disk")), []
    if request.param == "beside-another":
        record(api, "new")
        return api.store, ["new"]
    return api.store, []


def test_a_live_run_goes_on_recording(api, move, tool, tmp_path):
    store, there = move
    record_in_work_tree(api, "ended")
    api.commit(files={"waits.py": WAITS, ".gitignore": "model.txt\nlate.py\n__pycache__\n"})
    command = (SAMERUN, "run", "--name", "live", "--", "python", "waits.py", tmp_path)
    live = api.start(*command, env={"SAMERUN_DIR": ".samerun"})
    wait_for((tmp_path / "began").exists)
    assert {"live", "running", "ended"} <= {*api.call(*tool, "ls").stdout.split()}
    assert api.show("ended")["store"] == str(store)
    assert api.git("status", "--short") == ""

    api.write({"late.py": "IS_NEW = True\n"})
    (tmp_path / "go").touch()
    assert (live.communicate(timeout=90), live.returncode) == (("", ""), 0)
    shown = api.show("live")
    api.git("clean", "-xdff")
    assert (shown["status"], shown["gaps"]) == ("finished", [])
    assert api.metric("loss", "live") == [(0, 1.0), (1, 0.5)]
    assert api.saved(run="live")["late.py"] == b"IS_NEW = True\n"
    assert stored_names(store) == ["ended", "live", *there]


def test_several_processes_can_move_a_store_at_once(api, move, tool):
    store, there = move
    unpack_store("0.1.0", api / ".samerun")
    command = (*tool, "run", "--", "python", "train.py")
    for process in [api.start(*command) for _ in range(4)]:
        assert (process.communicate(timeout=90)[1], process.returncode) == ("", 0)
    api.samerun("ls")
    assert api.git("status", "--short") == ""
    api.git("clean", "-xdff")
    assert len(sound_runs(store)) == 14 + len(there)


def test_a_kill_at_any_step_of_a_move_loses_nothing(api, move, tool, tmp_path):
    store, there = move
    record_in_work_tree(api, "a")
    places = [place for place in (api / ".samerun", store) if place.exists()]
    for number, place in enumerate(places):
        shutil.copytree(place, tmp_path / f"before-{number}")

    def restore():
        subprocess.run(["rm", "-rf", api / ".samerun", store], check=True)
        for number, place in enumerate(places):
            shutil.copytree(tmp_path / f"before-{number}", place)

    wire = Tripwire(api, "kill", "/")
    steady = {"PYTHONDONTWRITEBYTECODE": 1}
    api.call(*tool, "ls", env=wire.at(0) | steady)
    for step in wire.steps(3):
        restore()
        api.call(*tool, "ls", env=wire.at(step) | steady, code=None)
        assert names(api) == ["a", *there]
        assert api.git("status", "--short") == ""
        assert (api / ".samerun/objects").is_dir()
        api.git("clean", "-xdff")
        assert stored_names(store) == ["a", *there]


def test_a_move_that_was_killed_just_before_its_exchange_is_made_again(project):
    record_in_work_tree(ignoring_outputs(project), "a")
    project.store.symlink_to(".git/samerun")
    assert names(project) == stored_names(project.store) == ["a"]


def test_a_run_that_is_in_both_places_loses_no_attempt(project):
    record(ignoring_outputs(project), "a")
    shutil.copytree(project.store, project / ".samerun")
    project.run(flags=["--resume", "a"], env={"SAMERUN_DIR": ".samerun"})
    assert len(project.show("a")["attempts"]) == 2
    assert list(project.path.glob(".samerun/runs/*")) == []

    shutil.copytree(project.store / "runs", project / ".samerun/runs", dirs_exist_ok=True)
    for store in (project.store, ".samerun"):
        project.run(flags=["--resume", "a"], env={"SAMERUN_DIR": store})
    assert len(project.show("a")["attempts"]) == 3
    assert len(list(project.path.glob(".samerun/runs/*/attempts/*"))) == 3
