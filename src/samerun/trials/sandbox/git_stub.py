"""Makes a source's copy a git repository, since scripts ask git for their commit."""

import contextlib
import os

from ...model.setup import Source
from ...probes.command import ProbeError
from ...probes.git import is_hash, query
from ...store.cache.workspace import remove_tree
from .path_map import PathMap

_PLAIN = ("-c", "core.hooksPath=/dev/null", "-c", "commit.gpgsign=false")
_IDENTITY = ("-c", "user.name=samerun", "-c", "user.email=samerun@example.invalid")


def add_repository(source: Source, layout: PathMap) -> None:
    """It borrows the original's history if that has the commit, and else has one empty commit."""
    original = source.path.removesuffix(f"/{source.subdirectory}")
    top = layout.copy_of(original)
    if not is_hash(source.commit or "") or os.path.exists(f"{top}/.git"):
        return
    os.makedirs(top, exist_ok=True)
    try:
        _borrow(source, os.path.normpath(original), top)
    except ProbeError:
        remove_tree(f"{top}/.git")
        with contextlib.suppress(ProbeError):
            query(top, "init", "--quiet", "--template=")
            message = f"--message=Stand in for {source.commit}"
            query(top, *_PLAIN, *_IDENTITY, "commit", "--quiet", "--allow-empty", message)


def _borrow(source: Source, original: str, top: str) -> None:
    query(top, "clone", "--quiet", "--bare", "--shared", "--template=", "--", original, ".git")
    query(top, "config", "core.bare", "false")
    # The clone's remote is the user's repository, which a script's `git push` must not reach.
    query(top, "config", "--", "remote.origin.url", source.remote or os.devnull)
    if source.branch:
        query(top, "symbolic-ref", "HEAD", f"refs/heads/{source.branch}")
    detach = [] if source.branch else ["--no-deref"]
    query(top, *_PLAIN, "update-ref", *detach, "HEAD", str(source.commit))
    query(top, *_PLAIN, "read-tree", "HEAD")
