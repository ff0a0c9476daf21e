"""Narrows files of a source to the commit, or to an uncommitted edit."""

import contextlib
import posixpath
from collections.abc import Collection, Iterable, Iterator, Sequence, Set

from ....analysis.changes.pair import differing
from ....analysis.changes.relocation import paired_sources
from ....git.hunks import lines_moved
from ....git.scratch_clone import ScratchClone, TreeEntry, open_scratch_clone
from ....model.change import SetupPart
from ....model.named_tuple import NamedTuple
from ....model.paths import innermost, relative
from ....probes.command import ProbeError
from ...search.space import SearchSpace, Variant
from .commits import with_subjects
from .file_history import LOST, FileTimeline
from .search import Blame, Narrowing
from .timeline import TimelineEntry, are_alike


class Checkout(NamedTuple):
    """A source or a submodule, and the commits at which GOOD and BAD had it."""

    name: str
    root: str
    #: The path of `root` within the repository.
    inner: str
    commits: tuple[str, str]
    #: Folders in which its repository may be.
    origins: tuple[str, ...]


class Checkouts:
    def __init__(self, space: SearchSpace) -> None:
        self._by_root = {checkout.root: checkout for checkout in _checkouts(space)}
        self._roots = {*self._by_root, *(source.path for source in space.good.sources)}

    def holding(self, edited_parts: Iterable[SetupPart]) -> Checkout | None:
        """The one that has all these parts, if they are files and it has moved."""
        homes = {innermost(s.name, self._roots) if s.kind == "file" else None for s in edited_parts}
        checkout = self._by_root.get(homes.pop() or "") if len(homes) == 1 else None
        return checkout if checkout and checkout.commits[0] != checkout.commits[1] else None


def _checkouts(space: SearchSpace) -> Iterator[Checkout]:
    for a, b in paired_sources(*(attempt.setup for attempt in space.attempts)):
        if a and b and a.commit and b.commit:
            now = space.template.project_now if a.role == "project" else None
            origins = (b.path, a.path, *filter(None, [now]))
            yield Checkout(b.name, a.path, a.subdirectory or "", (a.commit, b.commit), origins)
            for inner in a.submodules.keys() & b.submodules.keys():
                commits = a.submodules[inner], b.submodules[inner]
                places = tuple(posixpath.join(origin, inner) for origin in origins)
                yield Checkout(f"{b.name}/{inner}", f"{a.path}/{inner}", "", commits, places)


def to_edits(
    narrowing: Narrowing,
    checkouts: Checkouts,
    checkout: Checkout,
    whole: Blame,
    held: Collection[SetupPart],
) -> list[Blame]:
    """`held` are the parts of the other causes, which never move."""
    space = narrowing.space

    def narrowed(edited_parts: Set[SetupPart]) -> list[Blame]:
        own = sorted(part for part in edited_parts if checkouts.holding([part]) == checkout)
        paths = {s: posixpath.join(checkout.inner, relative(s.name, checkout.root)) for s in own}
        name = whole.changes[0].name if len(own) == 1 else checkout.name
        timeline = FileTimeline(space, whole, name, repository, checkout.commits, paths)
        steps = narrowing.along(timeline, whole)
        while any(timeline.drop_if_taken_back(narrowing, *ends) for ends in steps):
            steps = narrowing.along(timeline, whole)
        moved = (path for ends in steps for path in _moved_from(repository, timeline, *ends))
        if earlier := parts_named(moved).difference(edited_parts, held):
            return narrowed(edited_parts | earlier)
        return [
            blame
            for (_, high), step in steps.items()
            for blame in _by_file(
                narrowing,
                timeline,
                with_subjects(step, repository, narrowing.space.redactor),
                timeline.entries[high - 1],
            )
        ]

    def parts_named(names: Iterable[str]) -> set[SetupPart]:
        inner = checkout.inner
        own = (name for name in names if not inner or name.startswith(f"{inner}/"))
        paths = (f"{checkout.root}/{relative(name, inner or '.')}" for name in own)
        return {SetupPart("file", p) for p in paths if not space.redactor.is_credential_file(p)}

    with open_scratch_clone(checkout.origins, checkout.commits) as repository:
        # The files that it needs move with it, since the fault may have come in one of those.
        moving = whole.after.edits.keys() - whole.before.edits.keys()
        found = narrowed(moving)
        if _candidates_left(
            found
        ):  # Its variants may need files that only the commits between them had.
            more = parts_named(repository.changed_paths(*checkout.commits, checkout.inner))
            with contextlib.suppress(ProbeError):
                if more := more.difference(moving, held):
                    found = min(found, narrowed(moving | more) or found, key=_candidates_left)
        return found


def _moved_from(
    repository: ScratchClone, timeline: FileTimeline, low: int, high: int
) -> Iterator[str]:
    """Other files whose lines the step brought in, as a rename does, after they had been edited."""

    def contents(*entries: TreeEntry | None) -> list[bytes]:
        return [repository.read_blob(entry) if entry else b"" for entry in entries]

    with contextlib.suppress(ProbeError):
        first = repository.read_tree(timeline.heads[0])
        if commit := timeline.entries[high - 1].commit:
            ends = (f"{commit.hash}^", commit.hash)[:: -1 if commit.undone else 1]
            old, new = (repository.read_tree([end]) for end in ends)
        else:  # Uncommitted edits may have emptied any file.
            old, new = repository.read_tree(timeline.heads[high]), {}
        targets = [contents(a, b) for _, a, b in differing(timeline.tree(low), timeline.tree(high))]
        for path, entry in old.items():
            if (
                entry not in (first.get(path), new.get(path))
                and path not in timeline.paths.values()
            ):
                source = contents(entry, new.get(path))
                if any(lines_moved(source, target) for target in targets):
                    yield path


def _candidates_left(found: Sequence[Blame]) -> int:
    return sum(len(blame.among) for blame in found)


def _by_file(
    narrowing: Narrowing, timeline: FileTimeline, step: Blame, timeline_entry: TimelineEntry
) -> Iterator[Blame]:
    old, new = (
        {s: timeline.value(end, s) for s in timeline.paths} for end in (step.before, step.after)
    )
    edited_parts = [part for part in timeline.paths if not are_alike(old[part], new[part])]

    def variant_with(applied: frozenset[SetupPart]) -> Variant:
        paths = ", ".join(timeline.paths[part] for part in sorted(applied))
        label = f"{step.after.label}, only {paths}"
        held = {part: old[part] for part in edited_parts if part not in applied}
        return timeline.labelled_variant({**step.after.edits, **held}, label)

    for block, blame in narrowing.within(step, edited_parts, variant_with).items():
        without = {**blame.after.edits, **{part: old[part] for part in block}}
        are_committed = bool(step.commit or step.among)
        changes = narrowing.changes("file", without, blame.after.edits, are_committed=are_committed)
        if timeline_entry == LOST and not step.among:
            changes = tuple(c._replace(detail="GOOD's uncommitted edit is gone") for c in changes)
        yield blame.on_changes(changes or blame.changes)
