import os
import shutil
import subprocess
import time

from samerun.model.manifest import hash_bytes
from samerun.store import cleaning
from samerun.store.store import Store
from support.project import SAMERUN, wait_for


def ids(project):
    return [run["id"] for run in project.json("ls")["runs"]]


def age(project):
    for path in project.store.rglob("*"):
        os.utime(path, (time.time() - 7200,) * 2)


def has(project, content):
    return Store(str(project.store)).objects.has(hash_bytes(content))


def test_rm_says_what_it_frees_and_asks(project):
    first, second = project.record("open('model.pt', 'w').close()"), project.record()
    asked = project.samerun("rm", "last", input="n\n")
    assert f"KiB:\n  {second['id']}" in asked.stderr
    assert "--yes" in project.samerun("rm", "last", code=2).stderr
    assert project.json("rm", "last", "--dry-run")["removed"] is False
    assert len(ids(project)) == 2
    assert project.samerun("rm", "last", second["id"], input="y\n").stdout.startswith(
        "Removed 1 run,"
    )
    assert os.listdir(project.store / "runs") == [first["id"]]
    assert (project / "model.pt").exists()


def test_rm_removes_nothing_if_any_reference_is_in_doubt(project, tmp_path):
    first, _ = (project.record("", flags=["--name", "twice"]) for _ in range(2))
    copy = shutil.copytree(first["folder"], tmp_path / "copy")
    project.write({"train.py": "open('../ready', 'w').close(); input()"})
    running = project.start(SAMERUN, "run", "python", "train.py", stdin=subprocess.PIPE)
    wait_for((project.outside / "ready").exists)
    doubts = {
        "twice": "2 runs are named",
        "nope": "no run",
        first["id"][:3]: "no run",
        str(copy): "outside",
        "last": "running",
        "..": "no run",
        "": "no run",
    }
    for reference, problem in doubts.items():
        assert problem in project.samerun("rm", "--yes", first["id"], reference, code=2).stderr
    running.communicate("\n")
    assert len(ids(project)) == 3
    assert (copy / "run.json").exists()


def test_rm_removes_a_damaged_run(project):
    shown = project.record("")
    project.files("run.json")[0].write_text("")
    assert "unreadable" in project.samerun("rm", "--yes", shown["id"]).stderr
    assert project.json("ls") == {"runs": [], "gaps": []}


def test_prune_frees_only_what_no_run_needs_and_spares_what_was_used_lately(project):
    project.commit(files={".gitignore": "data\n"})
    project.write({f"data/many/{n}": f"file {n}" for n in range(120)} | {"data/one": "one"})
    reads = "import glob\nfor p in ['data/one', *glob.glob('data/many/*')]: open(p).read()"
    project.write({"only.txt": "only the first run has this"}).record(reads)
    (project / "only.txt").unlink()
    kept = project.record()
    project.samerun("rm", "--yes", "last~1")
    assert project.json("prune", "--yes")["spared_bytes"] > 0
    assert has(project, b"only the first run has this")

    age(project)
    assert "This removes 2 files" in project.samerun("prune", input="no\n").stderr
    assert has(project, b"only the first run has this")
    assert project.json("prune", "--yes")["removed"] is True
    assert not has(project, b"only the first run has this")
    assert project.show() == kept
    assert all(has(project, content) for content in (b"one", b"file 119", b"# A project\n"))


def test_prune_leaves_what_a_starting_run_reuses_after_the_plan_was_made(project):
    project.write({"train.py": ""})
    time.sleep(0.05)  # So that the cache vouches for the files, and only the manifest is touched.
    project.record()
    project.samerun("rm", "--yes", "last")
    age(project)
    store, before = Store(str(project.store)), time.time() - 3600
    garbage = cleaning.find_garbage(store, before)
    assert len(garbage.objects) == 3
    project.record()
    cleaning.collect(store, garbage, before)
    assert project.show()["gaps"] == []
    assert project.saved()["README.md"] == b"# A project\n"


def test_prune_refuses_a_store_with_a_run_of_a_newer_format(project):
    project.record("")
    (info,) = project.files("run.json")
    info.write_text(info.read_text().replace('"format":1', '"format":2'))
    assert "format 2" in project.samerun("prune", "--yes", code=2).stderr


def test_prune_clears_what_killed_writers_left(project):
    project.record("")
    project.write(
        {".git/samerun/runs/.ab.removed/run.json": "", ".git/samerun/objects/ab/c.1.partial": "x"}
    )
    (project.store / "runs/unborn").mkdir()
    project.write({".git/samerun/runs/.cd.partial/run.json": ""})
    age(project)
    assert project.json("prune", "--yes")["files"] == 4
    assert project.json("ls")["gaps"] == []


def test_prune_refuses_while_a_runs_list_of_files_is_damaged(project):
    run_id = project.record("")["id"]
    manifest = project.stored_run().run.last.setup.sources[0].manifest
    (project.store / "objects" / manifest[:2] / manifest[2:]).write_text("")
    age(project)
    assert (
        f"what run {run_id} needs is not known" in project.samerun("prune", "--yes", code=2).stderr
    )
    assert has(project, b"# A project\n")
