"""What samerun lists, partly from its cache, against what `git status` says each time."""

import os
import random
import shutil
import time

import pytest

from samerun.probes import git
from samerun.snapshot import stamps
from samerun.snapshot.list_files import list_files
from support.project import Folder

#: Longer than a tick of the clock that gives files their times.
SETTLING_S = 0.03
FILES = ("a.py", "src/b.py", "src/deep/c d.py", "? odd", "new/inner/e.py", "f.tmp")


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMERUN_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def asked(monkeypatch):
    """The folders that `git status` was run in."""
    folders, changed_files = [], git.changed_files
    monkeypatch.setattr(git, "changed_files", lambda *a: folders.append(a[0]) or changed_files(*a))
    return folders


def listed(folder, **options):
    time.sleep(SETTLING_S)
    return list_files(str(folder), lambda _: False, **{"may_cache": True, **options})


def test_git_status_is_run_again_only_after_a_change(project, asked):
    project.commit(files={"a.py": "1"})
    project.write({"a.py": "2"})
    assert listed(project.path, may_cache=False).changed == ["a.py"]
    assert [listed(project.path).changed for _ in range(3)] == [["a.py"]] * 3
    assert len(asked) == 2
    project.write({"a.py": "1"})
    assert listed(project.path).changed == []


def test_an_answer_is_not_kept_while_an_edit_could_leave_the_times_the_same(
    project, asked, monkeypatch
):
    project.commit(files={"a.py": "1"})
    monkeypatch.setattr(time, "time_ns", lambda: (project / "a.py").stat().st_ctime_ns)
    assert [listed(project.path).changed for _ in range(2)] == [[], []]
    assert len(asked) == 2


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("inner", ["", "src/"])
def test_after_any_work_in_a_repository_the_listing_agrees_with_git(project, seed, inner):
    draw = random.Random(seed)
    project.commit(files={".gitignore": "*.tmp\n", "src/keep": "", **dict.fromkeys(FILES[:3], "")})
    project.commit(files={"a.py": "again"})

    def run(*arguments):
        return lambda _: project.git(*arguments, check=False)

    actions = [
        lambda name: project.write({name: str(draw.randrange(2))}),
        lambda name: (project / name).unlink(missing_ok=True),
        lambda name: (project / name).exists() and (project / name).chmod(0o755),
        lambda name: project.git("add", "--", name, check=False),
        lambda name: project.git("rm", "--cached", "--", name, check=False),
        lambda name: project.git("update-index", "--assume-unchanged", name, check=False),
        lambda _: project.git("config", "core.fileMode", draw.choice(["true", "false"])),
        lambda _: project.git("checkout", "-B", draw.choice(["main", "a,b", "x/HEAD"])),
        run("commit", "--allow-empty", "--message=More"),
        run("reset", "--soft", "HEAD~1"),
        run("checkout", "--detach"),
    ]
    for _ in range(25):
        draw.choice(actions)(draw.choice(FILES))
        listing = listed(project / inner)
        status = ("status", "--porcelain=v2", "-z", "--no-renames", "-uall", "--", inner or ".")
        lines = project.git(*status).split("\0")[:-1]
        changed = {line.split(" ", 8)[8] for line in lines if line[0] == "1"}
        assert {inner + path for path in listing.changed} == changed
        assert {inner + p for p in listing.untracked} == {x[2:] for x in lines if x[0] == "?"}
        assert listing.head.commit == project.git("rev-parse", "HEAD")
        assert (listing.head.branch or "") == project.git("branch", "--show-current")


def test_attributes_above_the_folder_and_a_logs_encoding_leave_the_answer_right(project):
    commit = project.commit(files={"d/b.py": b"a\r\n"})
    project.git("config", "i18n.logOutputEncoding", "UTF-16")
    os.utime(project / "d/b.py", (1, 1))  # So that git looks at its content.
    listing = listed(project / "d")
    assert (listing.head.commit, listing.head.branch, listing.changed) == (commit, "main", [])
    project.write({".gitattributes": "*.py text eol=lf"})
    assert listed(project / "d").changed == ["b.py"]


def test_a_commit_in_a_submodule_makes_it_changed(project, tmp_path):
    library = Folder(tmp_path / "library")
    library.git("init")
    library.commit(files={"l.py": ""})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.path), "lib")
    project.commit()
    assert listed(project.path).changed == []
    Folder(project / "lib").git("commit", "--allow-empty", "--message=Move")
    assert listed(project.path).changed == ["lib"]
    # A copy that was sent to a cluster often lacks it.
    (project / "lib/.git").unlink()
    assert listed(project.path).untracked == ["lib/l.py"]


def test_a_folder_in_a_files_place_and_one_that_is_wholly_untracked(project):
    project.commit(files={"model": ""})
    (project / "model").unlink()
    project.write({"model/net.py": "", "new/inner/train.py": "", "new/inner/more/data.py": ""})
    listing = listed(project.path)
    assert (listing.changed, "model/net.py" in listing.untracked) == (["model"], True)
    assert sorted(listed(project / "new/inner").untracked) == ["more/data.py", "train.py"]


def test_the_c_library_gives_the_stamps_that_python_does(folder, monkeypatch):
    folder.write({"plain": "text", "old": "", "late": "", "é/ü": "", "gone/file": ""})
    os.utime(folder / "old", ns=(0, -(10**18)))
    os.utime(folder / "late", ns=(0, 2**63 + 10**9))
    (folder / "link").symlink_to("nowhere")
    shutil.rmtree(folder / "gone")
    paths = ["plain", "old", "late", "é/ü", "é", "link", "gone/file", "plain/x", "x/" * 3000]
    in_python = stamps.Stamps(str(folder.path), paths)
    monkeypatch.setattr(stamps, "MIN_FILES_FOR_C", 0)
    monkeypatch.setattr(stamps, "_lstat", None)
    in_c = stamps.Stamps(str(folder.path), paths)
    assert (list(in_c), in_c.digest) == (list(in_python), in_python.digest)
    assert (dict(in_c)["plain"].size, in_c.folders()) == (4, ["é"])
