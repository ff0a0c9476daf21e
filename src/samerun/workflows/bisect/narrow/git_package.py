"""Narrows a package that is installed from git to the commit, and to the files within that."""

import contextlib
import pathlib
from collections.abc import Collection

from ....analysis.changes.kinds.packages import InstalledPackage, package_part
from ....analysis.changes.pair import differing
from ....git.history import redact_patch
from ....git.scratch_clone import ScratchClone, open_scratch_clone
from ....model.change import Edits
from ....model.setup import Package, canonical_name
from ....probes.command import ProbeError
from ....probes.python.distribution import path_of_url
from ...search.oracle import OutOfTrialsError
from ...search.space import SearchSpace, Variant
from .commits import commit_stops, with_subjects
from .search import Blame, Narrowing
from .timeline import Line


class _Revisions(Line):
    """Each state is built anew: from its commit, or from one that is made for it."""

    noun = "commits"

    def __init__(
        self,
        space: SearchSpace,
        whole: Blame,
        package: Package,
        first: str,
        repository: ScratchClone,
    ) -> None:
        self._package, self._first, self.repository = package, first, repository
        self.slot = package_part(package.name)
        folders = [package.subdirectory] if package.subdirectory else []
        self._steps = repository.steps_between(first, str(package.commit), folders)
        if not self._steps:
            raise ProbeError("no commit between the two touches it")
        super().__init__(
            space, package.name, (whole.before, whole.after), commit_stops(self._steps)
        )

    def heads(self, index: int) -> tuple[str, ...]:
        return self._steps[index - 1].heads if index else (self._first,)

    def _blend(self, index: int) -> Edits:
        if len(heads := self.heads(index)) == 1:
            return self.at(heads[0], self._package.url)
        return self.at(self.repository.commit_tree(self.repository.read_tree(heads), heads[-1]))

    def at(self, commit: str, url: str | None = None) -> Edits:
        url = url or pathlib.Path(self.repository.folder).as_uri()
        package = self._package._replace(commit=commit, url=url, digest=None, edited={})
        return {**self._after.edits, self.slot: InstalledPackage(package._replace(imported=True))}


def to_revisions(inquiry: Narrowing, ends: tuple[Package, Package], whole: Blame) -> list[Blame]:
    """Both ends must have a commit."""
    urls = [package.url for package in reversed(ends) if package.url]
    first, last = (str(package.commit) for package in ends)
    origins = [*filter(None, map(path_of_url, urls)), *urls]
    with open_scratch_clone(origins, (first, last)) as repository:
        line = _Revisions(inquiry.space, whole, ends[1], first, repository)
        found = []
        for (low, high), step in inquiry.along(line, whole).items():
            a, b = (_spelled(inquiry, line, index) for index in (low, high))
            step = with_subjects(step, repository, inquiry.space.redactor).laid_on(
                [whole.changes[0]._replace(a=a, b=b)]
            )
            found.append(step if step.among else _with_files(inquiry, line, low, step))
        return found


def _spelled(inquiry: Narrowing, line: _Revisions, index: int) -> str:
    """A commit's version is known only once it has been built."""
    setups = [inquiry.space.setup(line.state(index).edits)]
    with contextlib.suppress(OutOfTrialsError):
        if stored := inquiry.oracle.trial(line.state(index)).valid_run:
            setups.insert(0, stored.run.last.setup)
    packages = (package for setup in setups for package in setup.packages)
    version = next(p.version for p in packages if canonical_name(p.name) == line.slot.name)
    return f"{version} at {line.heads(index)[-1]}"


def _with_files(inquiry: Narrowing, line: _Revisions, low: int, step: Blame) -> Blame:
    repository = line.repository
    old, new = (repository.read_tree(line.heads(index)) for index in (low, low + 1))

    def commit_with(paths: Collection[str]) -> str:
        tree = {path: entry for path, entry in old.items() if path not in paths}
        tree.update({path: new[path] for path in paths if path in new})
        return repository.commit_tree(tree, line.heads(low)[-1])

    def state_with(paths: frozenset[str]) -> Variant:
        label = f"{step.after.label}, only {', '.join(sorted(paths))}"
        return Variant(line.at(commit_with(paths)), label)

    blocks = inquiry.within(step, [path for path, _, _ in differing(old, new)], state_with)
    files = tuple(path for block in blocks for path in block)
    patch = repository.diff(commit_with(()), commit_with(files), line.name)
    change = step.changes[0]._replace(patch=redact_patch(patch, inquiry.space.redactor))
    return step._replace(changes=(change,), files=files)
