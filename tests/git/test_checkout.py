"""A ref is checked out with its tags, however git stores refs, and git's progress is shown."""

import os
import subprocess

import pytest

from samerun.git.checkout import SharedClone, check_out
from samerun.git.refs import Ref
from samerun.probes.command import ProbeError
from support.environments import program
from support.progress import Updates
from support.project import Folder


@pytest.fixture(scope="module")
def path_with_new_git(tmp_path_factory):
    """Git has had reftable since 2.45."""
    prefix = tmp_path_factory.mktemp("git") / "env"
    if subprocess.run(
        ["git", "init", "--ref-format=reftable", prefix], capture_output=True
    ).returncode:
        create = [program("micromamba"), "create", "-qyp", prefix, "-c", "conda-forge", "--no-deps"]
        subprocess.run(
            [*create, "git>=2.45", "libiconv", "libzlib", "pcre2"], check=True, capture_output=True
        )
    return f"{prefix}/bin:{os.environ['PATH']}"


@pytest.mark.parametrize("original", ["files", "reftable"])
def test_tags_are_there_if_reftable_is_the_default(
    tmp_path, monkeypatch, path_with_new_git, original
):
    monkeypatch.setenv("PATH", path_with_new_git)
    monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", "reftable")
    repository = Folder(tmp_path / "original")
    repository.git("init", f"--ref-format={original}")
    repository.commit(files={"a.py": ""})
    repository.git("tag", "--annotate", "v1", "--message", "The first")
    repository.git("tag", "light")
    check_out(str(repository.path), Ref("v1"), str(tmp_path / "copy"))
    copy = Folder(tmp_path / "copy")
    assert (copy.git("describe"), copy.git("tag").split()) == ("v1", ["light", "v1"])


@pytest.mark.parametrize("is_new_git", [False, True])
def test_a_fetch_and_a_checkout_count_what_is_left(
    tmp_path, monkeypatch, path_with_new_git, is_new_git
):
    monkeypatch.setenv("PATH", path_with_new_git if is_new_git else os.environ["PATH"])
    monkeypatch.setenv("GIT_PROGRESS_DELAY", "0")
    repository = Folder(tmp_path / "original")
    repository.git("init")
    repository.commit(files={f"{number}.py": f"x = {number}" for number in range(150)})
    clone = SharedClone(str(tmp_path / "copy"), None, progress := Updates())
    clone.check_out(clone.fetch(repository.path.as_uri(), "HEAD"))
    assert progress.all[-1] == ("Updating files", 150, 150)
    assert {what for what, *_ in progress.all} <= {
        "Receiving objects",
        "Resolving deltas",
        "Updating files",
    }

    with pytest.raises(ProbeError, match=r"^fatal: couldn't find remote ref missing$"):
        clone.fetch(repository.path.as_uri(), "missing")


def test_a_failed_checkout_says_why_and_not_how_far_it_came(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_PROGRESS_DELAY", "0")
    repository = Folder(tmp_path / "original")
    repository.git("init")
    repository.commit(files={"a.py": "", "b.bin": "", ".gitattributes": "*.bin filter=lfs"})
    repository.git("config", "filter.lfs.smudge", "echo no quota left >&2; exit 1")
    repository.git("config", "filter.lfs.required", "true")
    with pytest.raises(ProbeError, match="no quota left") as raised:
        check_out(str(repository.path), Ref("HEAD"), str(tmp_path / "copy"))
    assert "%" not in str(raised.value)
