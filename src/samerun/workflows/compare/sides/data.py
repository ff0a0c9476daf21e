"""The data that a suite declares, which is the user's own and the same for both sides."""

import functools
import os

from ....model.errors import SamerunError, reason
from ....model.gap import Gap
from ....model.manifest import hash_bytes
from ....model.named_tuple import NamedTuple
from ....model.paths import absolute, is_within, relative
from ....model.setup import Input
from ....probes import git
from ....runs.current_inputs import CurrentInputs
from ....snapshot.data import InputReader
from ....store.objects import NullObjectStore
from .sources import Project


class DeclaredData(NamedTuple):
    #: The files and folders to share; none of them is tracked.
    paths: tuple[str, ...]
    fingerprint: str | None
    inputs: tuple[Input, ...]


class SuiteData:
    """Each path is read once."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._reader = InputReader(NullObjectStore(), project.redactor)
        self.gaps: list[Gap] = []
        self.declared = functools.cache(self._declared)
        self._described = functools.cache(self._describe)
        self._seen_again: dict[tuple[str, str | None], Input | None] = {}

    def describe_again(self, item: Input, now: CurrentInputs) -> Input | None:
        """A recorded input as it is now. Many runs read the same."""
        if (key := (now.path_of(item), item.identity)) not in self._seen_again:
            self._seen_again[key] = now.describe(item)
        return self._seen_again[key]

    def path_of(self, name: str) -> str:
        return absolute(os.path.expanduser(name), self._project.root)

    def _declared(self, name: str) -> DeclaredData:
        root, path = self._project.root, self.path_of(name)
        if is_within(root, path):
            raise SamerunError(f"the suite's data {name} holds the code too; name the data in it")
        if not os.path.exists(path):
            raise SamerunError(
                f"the suite's data {name} is not there; put it at {path}, "
                "or take it out of `data` if `prepare` makes it"
            )
        paths = self._untracked(path)
        inputs = tuple(map(self._described, paths))
        parts = (f"{relative(item.path, path)} {item.identity}\0" for item in inputs)
        return DeclaredData(paths, hash_bytes(os.fsencode("".join(parts))), inputs)

    def _untracked(self, path: str) -> tuple[str, ...]:
        """What git tracks within a folder of data is each side's own."""
        root = self._project.root
        if not is_within(path, root) or os.path.realpath(path) != path:
            return (path,)
        listing, scope = ("--literal-pathspecs", "ls-files", "-z"), ("--", relative(path, root))
        if not git.query(root, *listing, *scope) or os.path.exists(f"{path}/.git"):
            return (path,)
        others = git.query(root, *listing, "--others", "--directory", *scope).split("\0")[:-1]
        return tuple(absolute(name, root) for name in others if "__pycache__" not in name)

    def _describe(self, path: str) -> Input:
        try:
            found = self._reader.describe(path, self.gaps, keep=False)
        except (OSError, SamerunError) as error:
            self.gaps.append(
                Gap("input", f"data {path}", f"a change would not be seen: {reason(error)}")
            )
            return Input(path, 0)
        return found._replace(listed_files={})
