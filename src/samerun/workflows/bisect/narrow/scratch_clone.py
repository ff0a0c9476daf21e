"""A scratch clone, in which the states between two commits are worked out.

Merges write objects, so they are not made in the user's repository.
"""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ....analysis.changes.pair import differing
from ....git import hunks
from ....git.linearize import HistoryStep, linearize
from ....model.change import Commit
from ....probes.command import ProbeError, run_command
from ....probes.git import git_variables, is_hash, top_level
from ....redaction.redactor import Redactor
from ....store.cache import workspace
from ....store.files import write_atomically
from .search import Blame
from .timeline import Stop

_TIME_LIMIT_S = 1800
_REGULAR_MODES = ("100644", "100755")
#: They make a commit's hash depend on its content alone, so that its Trial is found again.
_FIXED = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "samerun"), ("EMAIL", ""), ("DATE", "2000-01-01T00:00:00Z"))
}


class Entry(NamedTuple):
    mode: str
    object: str


#: By the path within the repository.
Tree = dict[str, Entry]


class ConflictError(ProbeError):
    """Two branches change one place of a file, so there is no state that has both."""


class Repository:
    def __init__(self, folder: str, redactor: Redactor) -> None:
        self.folder, self._redactor = folder, redactor

    def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        index = f"{self.folder}/index"
        variables = git_variables(**_FIXED, GIT_INDEX_FILE=index, GIT_TERMINAL_PROMPT="0")
        command = ["git", "--literal-pathspecs", "-c", "core.hooksPath=/dev/null", *arguments]
        return run_command(
            command, cwd=self.folder, variables=variables, stdin=stdin, limit_s=_TIME_LIMIT_S
        )

    def _text(self, *arguments: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self._git("--git-dir=.", *arguments, stdin=stdin)).rstrip("\n")

    def clone(self, origin: str, commits: Iterable[str]) -> None:
        self._git("clone", "--quiet", "--bare", "--shared", "--template=", "--", origin, ".")
        for commit in commits:
            self._text("cat-file", "-e", f"{commit}^{{commit}}")

    def steps(self, good: str, bad: str, paths: Sequence[str]) -> list[HistoryStep]:
        """Of the commits that touch these paths; of all, if there are none."""
        span = f"{good}...{bad}"
        rows = map(str.split, self._text("rev-list", "--parents", span).splitlines())
        parents = {commit: own for commit, *own in rows}
        bases = self._text("merge-base", "--all", good, bad).split()
        touching = set(self._text("rev-list", "--full-history", span, "--", *paths).split())
        return [step for step in linearize(good, bad, bases, parents) if step.commit in touching]

    def touched(self, good: str, bad: str, folder: str) -> set[str]:
        """The files within a folder that any commit between the two changes."""
        options = ("--no-show-signature", "--format=", "--name-only", "--no-renames", "-z")
        listed = self._text("log", *options, f"{good}...{bad}", "--", folder or ".")
        return set(filter(None, listed.split("\0")))

    def titled(self, blame: Blame) -> Blame:
        """With the subject of its commit, or those of its range."""

        def subject(commit: str) -> str:
            options = ("-1", "--no-show-signature", "--format=%s")
            return self._redactor.text(self._text("log", *options, commit))

        commit = blame.commit and blame.commit._replace(subject=subject(blame.commit.hash))
        subjects = {name: subject(name) for name in blame.among if is_hash(name)}
        return blame._replace(commit=commit, subjects=subjects)

    def tree(self, heads: Sequence[str], paths: Sequence[str] = ()) -> Tree:
        """Those paths, or all, as they are in the merge of some commits."""
        *earlier, head = heads
        rows = self._text("ls-tree", "-r", "-z", head, "--", *paths).split("\0")[:-1]
        parsed = (re.split("[ \t]", row, maxsplit=3) for row in rows)
        tree = {path: Entry(mode, name) for mode, _, name, path in parsed}
        if not earlier:
            return tree
        base = self._text("merge-base", head, *earlier)
        return self.merged(self.tree(earlier, paths), self.tree([base], paths), tree)

    def merged(self, ours: Tree, base: Tree, theirs: Tree, *, favour_theirs: bool = False) -> Tree:
        tree = {}
        for path in {*ours, *theirs}:
            a, origin, b = ours.get(path), base.get(path), theirs.get(path)
            try:
                entry = a if b in (origin, a) else b if a == origin else self._merged(a, origin, b)
            except ProbeError:
                if not favour_theirs:
                    raise ConflictError(f"its branch conflicts with another in {path}") from None
                entry = b
            tree.update({path: entry} if entry else {})
        return tree

    def undone(self, tree: Tree, before: Tree, after: Tree) -> Tree | None:
        """The tree without the edit from `before` to `after`. None unless it has all of that."""
        result = dict(tree)
        for path, old, new in differing(before, after):
            if (now := result.pop(path, None)) == new:
                result.update({path: old} if old else {})
                continue
            if not (now and old and new):
                return None
            if (content := hunks.revert_edit(*map(self.content, (now, old, new)))) is None:
                return None
            result[path] = self.entry(now.mode, content)
        return result

    def _merged(self, ours: Entry | None, base: Entry | None, theirs: Entry | None) -> Entry:
        if not (ours and base and theirs and {ours.mode, theirs.mode} <= {*_REGULAR_MODES}):
            raise ConflictError
        for name, entry in (("ours", ours), ("base", base), ("theirs", theirs)):
            write_atomically(os.path.join(self.folder, name), self.content(entry))
        content = self._git("--git-dir=.", "merge-file", "--stdout", "ours", "base", "theirs")
        return self.entry(theirs.mode if ours.mode == base.mode else ours.mode, content)

    def content(self, entry: Entry) -> bytes:
        return self._git("--git-dir=.", "cat-file", "blob", entry.object)

    def entry(self, mode: str, content: bytes) -> Entry:
        return Entry(mode, self._text("hash-object", "-w", "--stdin", stdin=content))

    def commit(self, tree: Mapping[str, Entry], parent: str) -> str:
        """It gets a branch, by which an installer can fetch it."""
        rows = "".join(f"{entry.mode} {entry.object}\t{path}\0" for path, entry in tree.items())
        self._text("read-tree", "--empty")
        self._text("update-index", "-z", "--index-info", stdin=os.fsencode(rows))
        options = ("--no-gpg-sign", "-p", parent, "-m", "A state between two commits")
        commit = self._text("commit-tree", *options, self._text("write-tree"))
        self._text("update-ref", f"refs/heads/samerun-{commit}", commit)
        return commit

    def patch(self, a: str, b: str, name: str) -> str:
        prefixes = (f"--src-prefix=a/{name}/", f"--dst-prefix=b/{name}/")
        return self._text("diff-tree", "-r", "-p", *prefixes, a, b) + "\n"


def stops_of(steps: Iterable[HistoryStep]) -> list[Stop]:
    return [Stop(step.commit, Commit(step.commit, "", step.undone)) for step in steps]


@contextlib.contextmanager
def cloned(
    origins: Iterable[str], commits: tuple[str, str], redactor: Redactor
) -> Iterator[Repository]:
    """Of the first folder or address that has both commits. Raises `ProbeError` if none has."""
    error = ProbeError("its repository is not on this machine")
    if not all(map(is_hash, commits)):
        raise ProbeError("its commits are not on record")
    places = (o if "://" in o else top_level(o) if os.path.isdir(o) else None for o in origins)
    for origin in dict.fromkeys(filter(None, places)):
        with workspace.new_workspace("trials") as folder:
            os.mkdir((repository := Repository(f"{folder}/git", redactor)).folder)
            try:
                repository.clone(origin, commits)
            except ProbeError as failure:
                error = ProbeError(f"its commits are not at hand: {failure}")
                continue
            yield repository
            return
    raise error
