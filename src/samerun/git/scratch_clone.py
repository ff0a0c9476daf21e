"""A temporary bare clone, in which `bisect` works out the states between two commits.

Merges write objects, so they must not be made in the user's repository.
"""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..analysis.changes.pair import differing
from ..model.named_tuple import NamedTuple
from ..probes.command import ProbeError
from ..probes.git import is_hash, run_git, top_level
from ..store.cache import workspace
from ..store.files import write_atomically
from .history import patch_arguments
from .hunks import revert_edit
from .linearize import HistoryStep, linearize

_TIME_LIMIT_S = 1800
_REGULAR_MODES = {"100644", "100755"}
#: With these, a commit's hash depends on its content alone, so its cached Trial is found again.
_FIXED_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "samerun"), ("EMAIL", ""), ("DATE", "2000-01-01T00:00:00Z"))
}


class TreeEntry(NamedTuple):
    mode: str
    object: str


#: Files by their path within the repository.
Tree = dict[str, TreeEntry]


class ConflictError(ProbeError):
    """Two branches change the same lines of a file, so there is no state that has both."""


class ScratchClone:
    def __init__(self, folder: str, origin: str) -> None:
        self.folder = folder
        os.mkdir(folder)
        self._run("clone", "--quiet", "--bare", "--shared", "--template=", "--", origin, ".")

    def _run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return run_git(
            self.folder,
            "--literal-pathspecs",
            *arguments,
            stdin=stdin,
            variables={**_FIXED_IDENTITY, "GIT_INDEX_FILE": f"{self.folder}/index"},
            limit_s=_TIME_LIMIT_S,
            may_fetch=True,
        )

    def _text(self, *arguments: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self._run("--git-dir=.", *arguments, stdin=stdin)).rstrip("\n")

    def require_commit(self, commit: str) -> None:
        self._text("cat-file", "-e", f"{commit}^{{commit}}")

    def subject(self, commit: str) -> str:
        return self._text("log", "-1", "--no-show-signature", "--format=%s", commit)

    def steps_between(self, good: str, bad: str, paths: Sequence[str]) -> list[HistoryStep]:
        """One step for each commit that touches these paths; for every commit, if none is given."""
        span = f"{good}...{bad}"
        rows = map(str.split, self._text("rev-list", "--parents", span).splitlines())
        parents = {commit: own for commit, *own in rows}
        bases = self._text("merge-base", "--all", good, bad).split()
        touching = set(self._text("rev-list", "--full-history", span, "--", *paths).split())
        return [step for step in linearize(good, bad, bases, parents) if step.commit in touching]

    def changed_paths(self, good: str, bad: str, folder: str) -> set[str]:
        """The files within a folder that any commit between the two changes."""
        options = ("--no-show-signature", "--format=", "--name-only", "--no-renames", "-z")
        listed = self._text("log", *options, f"{good}...{bad}", "--", folder or ".")
        return set(filter(None, listed.split("\0")))

    def read_tree(self, heads: Sequence[str], paths: Sequence[str] = ()) -> Tree:
        """These paths, or all, as they are in the merge of the commits `heads`."""
        *earlier, head = heads
        rows = self._text("ls-tree", "-r", "-z", head, "--", *paths).split("\0")[:-1]
        parsed = (re.split("[ \t]", row, maxsplit=3) for row in rows)
        tree = {path: TreeEntry(mode, name) for mode, _, name, path in parsed}
        if not earlier:
            return tree
        base = self._text("merge-base", head, *earlier)
        return self.merge(self.read_tree(earlier, paths), self.read_tree([base], paths), tree)

    def merge(self, ours: Tree, base: Tree, theirs: Tree, *, favour_theirs: bool = False) -> Tree:
        """A three-way merge. A conflict raises `ConflictError`, unless theirs is favoured."""
        tree = {}
        for path in {*ours, *theirs}:
            try:
                entry = self._merge_file(ours.get(path), base.get(path), theirs.get(path))
            except ProbeError:
                if not favour_theirs:
                    raise ConflictError(f"its branch conflicts with another in {path}") from None
                entry = theirs.get(path)
            if entry:
                tree[path] = entry
        return tree

    def _merge_file(
        self, ours: TreeEntry | None, base: TreeEntry | None, theirs: TreeEntry | None
    ) -> TreeEntry | None:
        if theirs in (base, ours):
            return ours
        if ours == base:
            return theirs
        if not (ours and base and theirs and {ours.mode, theirs.mode} <= _REGULAR_MODES):
            raise ConflictError
        for name, entry in (("ours", ours), ("base", base), ("theirs", theirs)):
            write_atomically(os.path.join(self.folder, name), self.read_blob(entry))
        content = self._run("--git-dir=.", "merge-file", "--stdout", "ours", "base", "theirs")
        return self.write_blob(theirs.mode if ours.mode == base.mode else ours.mode, content)

    def revert(self, tree: Tree, before: Tree, after: Tree) -> Tree | None:
        """The tree without the edit from `before` to `after`; None if it lacks any of that edit."""
        result = dict(tree)
        for path, old, new in differing(before, after):
            if (now := result.pop(path, None)) == new:
                if old:
                    result[path] = old
                continue
            if not (now and old and new):
                return None
            if (content := revert_edit(*map(self.read_blob, (now, old, new)))) is None:
                return None
            result[path] = self.write_blob(now.mode, content)
        return result

    def read_blob(self, entry: TreeEntry) -> bytes:
        return self._run("--git-dir=.", "cat-file", "blob", entry.object)

    def write_blob(self, mode: str, content: bytes) -> TreeEntry:
        return TreeEntry(mode, self._text("hash-object", "-w", "--stdin", stdin=content))

    def commit_tree(self, tree: Mapping[str, TreeEntry], parent: str) -> str:
        """Makes a commit, and gives it a branch so that an installer can fetch it."""
        rows = "".join(f"{entry.mode} {entry.object}\t{path}\0" for path, entry in tree.items())
        self._text("read-tree", "--empty")
        self._text("update-index", "-z", "--index-info", stdin=os.fsencode(rows))
        options = ("--no-gpg-sign", "-p", parent, "-m", "A state between two commits")
        commit = self._text("commit-tree", *options, self._text("write-tree"))
        self._text("update-ref", f"refs/heads/samerun-{commit}", commit)
        return commit

    def diff(self, a: str, b: str, name: str) -> str:
        return self._text(*patch_arguments(a, b, name)) + "\n"


@contextlib.contextmanager
def open_scratch_clone(origins: Iterable[str], commits: tuple[str, str]) -> Iterator[ScratchClone]:
    """Clones the first folder or URL that has both commits. Raises `ProbeError` if none has."""
    if not all(map(is_hash, commits)):
        raise ProbeError("its commits were not recorded")
    error = ProbeError("its repository is not on this machine")
    for origin in dict.fromkeys(filter(None, map(_repository_at, origins))):
        with workspace.new_workspace("trials") as folder:
            try:
                clone = ScratchClone(f"{folder}/git", origin)
                for commit in commits:
                    clone.require_commit(commit)
            except ProbeError as failure:
                error = ProbeError(f"its commits could not be found: {failure}")
                continue
            yield clone
            return
    raise error


def _repository_at(origin: str) -> str | None:
    if "://" in origin:
        return origin
    return top_level(origin) if os.path.isdir(origin) else None
