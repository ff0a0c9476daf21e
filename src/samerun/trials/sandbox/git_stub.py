"""Makes a source's copy a git repository, since scripts ask git for their commit."""

import contextlib
import os

from ...model.setup import Source
from ...probes.command import ProbeError
from ...probes.git import is_hash, run_git
from ...store.cache.workspace import remove_tree
from .path_map import PathMap

_COMMITTER = ("user.name=samerun", "user.email=samerun@example.invalid", "commit.gpgsign=false")


def add_repository(source: Source, paths: PathMap) -> None:
    """The repository shares the original's history if that has the source's commit.

    Otherwise it gets one empty commit.
    """
    original = source.path.removesuffix(f"/{source.subdirectory}")
    top = paths.copy_of(original)
    if not is_hash(source.commit or "") or os.path.exists(f"{top}/.git"):
        return
    os.makedirs(top, exist_ok=True)
    try:
        _clone_history(source, os.path.normpath(original), top)
    except ProbeError:
        remove_tree(f"{top}/.git")
        with contextlib.suppress(ProbeError):
            run_git(top, "init", "--quiet", "--template=")
            message = f"--message=Stand in for {source.commit}"
            run_git(top, "commit", "--quiet", "--allow-empty", message, settings=_COMMITTER)


def _clone_history(source: Source, original: str, top: str) -> None:
    run_git(top, "clone", "--quiet", "--bare", "--shared", "--template=", "--", original, ".git")
    run_git(top, "config", "core.bare", "false")
    # The clone's remote is the user's repository, which a script's `git push` must not reach.
    run_git(top, "config", "--", "remote.origin.url", source.remote or os.devnull)
    if source.branch:
        run_git(top, "symbolic-ref", "HEAD", f"refs/heads/{source.branch}")
        run_git(top, "update-ref", "HEAD", str(source.commit))
    else:
        run_git(top, "update-ref", "--no-deref", "HEAD", str(source.commit))
    run_git(top, "read-tree", "HEAD")
