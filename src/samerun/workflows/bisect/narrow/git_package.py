"""Narrows a package that is installed from git to the commit, and to the files within that."""

import contextlib
import pathlib
from collections.abc import Collection

from ....analysis.changes.kinds.packages import InstalledPackage, package_part
from ....analysis.changes.pair import differing
from ....git.history import redact_patch
from ....git.scratch_clone import ScratchClone, open_scratch_clone
from ....model.change import Edits
from ....model.setup import Package, versions_by_name
from ....probes.command import ProbeError
from ....probes.python.distribution import path_of_url
from ...search.oracle import OutOfTrialsError
from ...search.space import SearchSpace, Variant
from .commits import commit_entries, with_subjects
from .search import Blame, Narrowing
from .timeline import Timeline


class _Revisions(Timeline):
    """Each variant is built anew: from its commit, or from one that is made for it."""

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
        self.part = package_part(package.name)
        folders = [package.subdirectory] if package.subdirectory else []
        self._steps = repository.steps_between(first, str(package.commit), folders)
        if not self._steps:
            raise ProbeError("no commit between the two touches it")
        super().__init__(
            space, package.name, (whole.before, whole.after), commit_entries(self._steps)
        )

    def heads(self, index: int) -> tuple[str, ...]:
        return self._steps[index - 1].heads if index else (self._first,)

    def _edits(self, index: int) -> Edits:
        if len(heads := self.heads(index)) == 1:
            return self.at(heads[0], self._package.url)
        return self.at(self.repository.commit_tree(self.repository.read_tree(heads), heads[-1]))

    def at(self, commit: str, url: str | None = None) -> Edits:
        url = url or pathlib.Path(self.repository.folder).as_uri()
        package = self._package._replace(commit=commit, url=url, digest=None, edited={})
        return {**self._after.edits, self.part: InstalledPackage(package._replace(imported=True))}


def to_revisions(narrowing: Narrowing, ends: tuple[Package, Package], whole: Blame) -> list[Blame]:
    """Both ends must have a commit."""
    urls = [package.url for package in reversed(ends) if package.url]
    first, last = (str(package.commit) for package in ends)
    origins = [*filter(None, map(path_of_url, urls)), *urls]
    with open_scratch_clone(origins, (first, last)) as repository:
        timeline = _Revisions(narrowing.space, whole, ends[1], first, repository)
        found = []
        for (low, high), step in narrowing.along(timeline, whole).items():
            a, b = (_spelled(narrowing, timeline, index) for index in (low, high))
            step = with_subjects(step, repository, narrowing.space.redactor).on_changes(
                [whole.changes[0]._replace(a=a, b=b)]
            )
            found.append(step if step.among else _with_files(narrowing, timeline, low, step))
        return found


def _spelled(narrowing: Narrowing, timeline: _Revisions, index: int) -> str:
    """A commit's version is known only once it has been built."""
    setups = [narrowing.space.setup(timeline.variant(index).edits)]
    with contextlib.suppress(OutOfTrialsError):
        if stored := narrowing.oracle.trial(timeline.variant(index)).valid_run:
            setups.insert(0, stored.run.last.setup)
    versions = (versions_by_name(setup.packages).get(timeline.part.name) for setup in setups)
    version = next(filter(None, versions), "an unknown version")
    return f"{version} at {timeline.heads(index)[-1]}"


def _with_files(narrowing: Narrowing, timeline: _Revisions, low: int, step: Blame) -> Blame:
    repository = timeline.repository
    old, new = (repository.read_tree(timeline.heads(index)) for index in (low, low + 1))

    def commit_with(paths: Collection[str]) -> str:
        tree = {path: entry for path, entry in old.items() if path not in paths}
        tree.update({path: new[path] for path in paths if path in new})
        return repository.commit_tree(tree, timeline.heads(low)[-1])

    def variant_with(paths: frozenset[str]) -> Variant:
        label = f"{step.after.label}, only {', '.join(sorted(paths))}"
        return Variant(timeline.at(commit_with(paths)), label)

    blocks = narrowing.within(step, [path for path, _, _ in differing(old, new)], variant_with)
    files = tuple(path for block in blocks for path in block)
    patch = repository.diff(commit_with(()), commit_with(files), timeline.name)
    change = step.changes[0]._replace(patch=redact_patch(patch, narrowing.space.redactor))
    return step._replace(changes=(change,), files=files)
