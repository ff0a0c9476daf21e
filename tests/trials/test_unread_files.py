"""Files that git ignores, and that a run found in its project but never read."""

import pytest

from support.project import contents, gap_text
from support.searching import bisect, blamed, record

#: As Ultralytics does it: the cache counts only for the files at the paths that it was made from.
CACHES_LABELS = """
    import json, os, sys
    paths = [os.path.abspath(f"data/labels/{number}.txt") for number in range(3)]
    key = [paths, [os.path.getsize(path) for path in paths if os.path.exists(path)]]
    cache = json.load(open("data/cache")) if os.path.exists("data/cache") else {}
    if cache.get("key") != key:
        cache = {"key": key, "sum": sum(int(open(path).read()) for path in paths)}
        json.dump(cache, open("data/cache", "w"))
    print("loss", cache["sum"] * float(sys.argv[1]))
"""
LABELS = {f"data/labels/{number}.txt": str(number) for number in range(3)}


@pytest.fixture
def cached(project):
    project.write({".gitignore": "data", "train.py": CACHES_LABELS, **LABELS})
    record(project, "cold", "python", "train.py", "1")
    record(project, "warm", "python", "train.py", "2")
    return project


def test_a_run_that_only_checked_the_files_behind_its_cache_is_replayed_and_bisected(cached):
    before = contents(cached / "data")
    cached.replay("warm", "--current-env")
    answer = cached.json("bisect", "cold", "warm", "--current-env")
    assert [(cause["a"], cause["b"]) for cause in answer["causes"]] == [("1", "2")]
    assert contents(cached / "data") == before


def test_one_that_has_changed_since_comes_from_the_run_that_made_the_cache(cached):
    cached.write({"data/labels/1.txt": "77"})
    assert "as they were then" in gap_text(cached.replay("warm", "--current-env"))
    record(cached, "edited", "python", "train.py", "2")
    answer = cached.json("bisect", "warm", "edited", "--current-env")
    assert [cause["name"] for cause in answer["causes"]] == ["data/labels/1.txt"]


def test_without_that_run_it_is_withheld_and_named(cached):
    cached.samerun("rm", "cold", "--yes")
    assert "only checked for" in gap_text(cached.replay("warm", "--current-env"))
    cached.write({"data/labels/1.txt": "7"})
    cached.outside.write({"home/.cache/unrelated/file": ""})
    answer = cached.replay("warm", "--current-env", verdict="failed")
    assert "unrelated" not in gap_text(answer)
    assert f"files in {cached / 'data/labels'}" in gap_text(answer)


def test_native_code_may_write_an_earlier_runs_output_again(project):
    script = """
        import os, subprocess
        if not os.path.exists("cache") or "STALE" in os.environ:
            subprocess.run("echo $STALE > cache", shell=True, check=True)
        print("loss 1")
    """
    project.write({".gitignore": "cache", "train.py": script})
    for name in ("cold", "warm"):
        record(project, name, "python", "train.py")
    project.replay("warm", "--current-env", "--env", "STALE=1")
    assert (project / "cache").read_text() == "\n"


def test_native_code_finds_the_files_behind_a_cache_too(project):
    script = (
        "test -f data/raw || exit 1; test -f data/cache || cp data/raw data/cache; python train.py"
    )
    project.write({"train.py": "print('loss', open('data/cache').read())"})
    project.write({".gitignore": "data", "go.sh": script, "data/raw": "5"})
    for _ in ("cold", "warm"):
        project.run("sh", "go.sh")
    assert project.replay("--current-env")["unrestored"] == []


@pytest.mark.parametrize("size", [10, 20_000_000], ids=["saved", "linked"])
def test_a_cache_that_was_newer_than_its_sources_is_so_in_a_trial(project, size):
    script = f"""
        import os
        newest = max(map(os.path.getmtime, ["train.py", "data/raw"]))
        is_stale = not os.path.exists("data/cache") or os.path.getmtime("data/cache") <= newest
        if is_stale:
            open("data/cache", "w").truncate({size})
        print("loss", len(open("data/raw").read() + open("data/cache").read()) + is_stale)
    """
    project.write({".gitignore": "data", "train.py": script, "data/raw": "1"})
    for _ in ("cold", "warm"):
        project.run()
    project.write({"train.py": "edited since"})
    assert project.replay("--current-env")["verdict"] == "identical"


def test_the_shards_of_a_data_set_are_one_cause(project):
    script = "print('loss', sum(int(open(f'data/{n}/0').read()) for n in range(8)))"
    project.write({".gitignore": "data", "train.py": script})
    for name, offset in (("good", 0), ("bad", 1)):
        project.write({f"data/{number}/0": str(number + offset) for number in range(8)})
        record(project, name)
    assert blamed(bisect(project, "--current-env")) == [("data/", None)]


def test_a_trial_sees_what_was_there_and_nothing_that_came_later(project):
    script = """
        import os
        print("loss", sum(len(files) for _, _, files in os.walk("data/deep")) if os.getenv("LIST") else 0)
        print("acc", sum(2**n * os.path.exists(f"data/{name}") for n, name in enumerate(["old", "deep/er/new", "link/x"])))
    """
    old = {"data/old": "", "data/deep/er/old": "", "data/a/y": "", "data/b/x": ""}
    project.write({".gitignore": "data", **old})
    (project / "data/link").symlink_to("a")
    project.record(script)
    project.write({"data/deep/er/new": ""})
    (project / "data/link").unlink()
    (project / "data/link").symlink_to("b")
    assert project.replay("--current-env")["verdict"] == "identical"
    listed = project.replay("--current-env", "--env", "LIST=1", verdict="diverged")
    assert listed["divergence"]["b"] == 1


def test_a_file_that_was_moved_away_and_back_counts_as_newer(project):
    script = "import os; print('loss', 1 + os.path.exists('flag'))"
    project.write({"train.py": script, "flag": ""})
    record(project, "good")
    (project / "flag").rename(project.outside / "flag")
    record(project, "bad")
    (project.outside / "flag").rename(project / "flag")
    assert blamed(bisect(project, "--current-env")) == [("project/flag", None)]


def test_what_a_trial_removes_is_not_given_to_it_again(project):
    script = """
        import os, shutil, subprocess, sys
        found = os.path.exists("data/file") + os.path.exists("data/folder/file")
        if "CLEAN" in os.environ:
            os.remove("data/file"), shutil.rmtree("data/folder")
        look = "import os; print('loss', os.path.exists('data/file') + os.path.exists('data/folder/file'))"
        subprocess.run([sys.executable, "-c", look])
    """
    project.write({".gitignore": "data", "data/file": "", "data/folder/file": ""})
    project.record(script)
    before = contents(project / "data")
    divergence = project.replay("--current-env", "--env", "CLEAN=1", verdict="diverged")[
        "divergence"
    ]
    assert (divergence["a"], divergence["b"]) == (2, 0)
    assert contents(project / "data") == before


def test_a_trial_writes_to_a_copy_of_an_old_file_that_it_was_given(confined):
    script = """
        import os
        path = f"out/{os.getenv('NAME', 'new')}"
        digit = "2" if os.path.exists(path) else "3"
        open(path, "a").write(digit)
        print("loss", open(path).read())
    """
    confined.write({".gitignore": "out", "out/old": "1"})
    confined.record(script)
    answer = confined.replay("--current-env", "--env", "NAME=old", verdict="diverged")
    assert (answer["divergence"]["b"], (confined / "out/old").read_text()) == (12, "1")


@pytest.mark.parametrize("before", [{}, {"checkpoints/notes.txt": "", "checkpoints/a.txt": ""}])
def test_a_folder_that_was_only_listed_lacks_what_came_after_the_run(project, before):
    script = """
        import glob, os
        found = sorted(glob.glob("checkpoints/*.pt"))
        print("loss", open(found[-1]).read() if found else len(os.listdir("checkpoints")))
    """
    (project / "checkpoints").mkdir()
    project.write({".gitignore": "checkpoints", **before}).record(script)
    project.write({"checkpoints/0.pt": "0.5"})
    assert project.replay("last", "--current-env")["unrestored"] == []


def test_a_file_that_mode_x_finds_taken_is_no_output_and_a_replay_finds_it_too(project):
    project.write({".gitignore": "marker", "marker": ""})
    script = "try: open('marker', 'x')\nexcept FileExistsError: print('loss 1')"
    assert project.record(script)["outputs"] == []
    project.replay("--current-env")


@pytest.mark.parametrize("name", ["old", "new"])
def test_a_trial_may_write_in_an_ignored_folder_that_its_run_left_alone(project, name):
    script = "import os\nif name := os.getenv('SAVE'): open(f'out/{name}', 'w')\nprint('loss 1')"
    project.write({".gitignore": "out", "out/old": "old"}).record(script)
    project.replay("--current-env", "--env", f"SAVE={name}")
    assert [path.read_text() for path in (project / "out").iterdir()] == ["old"]
