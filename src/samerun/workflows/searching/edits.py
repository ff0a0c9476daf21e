"""Narrows files of a source to the commit, or to an uncommitted edit."""

import contextlib
import posixpath
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from ...analysis.changes.pair import paired_sources
from ...analysis.mixing.slots import Blend, Slot, essence
from ...analysis.sources import innermost
from ...model.manifest import File
from ...model.paths import relative
from ...probes.child import ProbeError
from .inquiry import Blame, Inquiry
from .lines import Line, Stop
from .repository import Entry, Repository, Tree, cloned, stops_of
from .subject import State, Subject

_GIT_MODES = {"file": "100644", "executable": "100755", "link": "120000"}
_LFS_POINTER = b"version https://git-lfs"
_UNCOMMITTED = Stop("uncommitted edits")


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
    def __init__(self, subject: Subject) -> None:
        self._by_root = {checkout.root: checkout for checkout in _checkouts(subject)}
        self._roots = {*self._by_root, *(source.path for source in subject.good.setup.sources)}

    def holding(self, slots: Iterable[Slot]) -> Checkout | None:
        """The one that has all these slots, if they are files and it has moved."""
        homes = {innermost(s.name, self._roots) if s.kind == "file" else None for s in slots}
        checkout = self._by_root.get(homes.pop() or "") if len(homes) == 1 else None
        return checkout if checkout and checkout.commits[0] != checkout.commits[1] else None


def _checkouts(subject: Subject) -> Iterator[Checkout]:
    for a, b in paired_sources(*(stored.run.last for stored in subject.records)):
        if a and b and a.commit and b.commit:
            now = subject.template.project_now if a.role == "project" else None
            origins = (b.path, a.path, *filter(None, [now]))
            yield Checkout(b.name, a.path, a.subdirectory or "", (a.commit, b.commit), origins)
            for inner in a.submodules.keys() & b.submodules.keys():
                commits = a.submodules[inner], b.submodules[inner]
                places = tuple(posixpath.join(origin, inner) for origin in origins)
                yield Checkout(f"{b.name}/{inner}", f"{a.path}/{inner}", "", commits, places)


class _Edits(Line):
    """Only some files move. GOOD's uncommitted edits to them stay for as long as they apply."""

    noun = "commits"

    def __init__(
        self,
        subject: Subject,
        whole: Blame,
        checkout: Checkout,
        repository: Repository,
        slots: Collection[Slot],
    ) -> None:
        self._repository, self._files = repository, dict[Entry, File]()
        self.paths = {
            slot: posixpath.join(checkout.inner, relative(slot.name, checkout.root))
            for slot in sorted(slots)
        }
        names = list(self.paths.values())
        self._steps = repository.steps(*checkout.commits, names)
        name = whole.changes[0].name if len(slots) == 1 else checkout.name
        super().__init__(subject, name, (whole.before, whole.after), stops_of(self._steps))
        self._base, committed = (repository.tree([commit], names) for commit in checkout.commits)
        self._own, last = self._tree_of(whole.before), self._tree_of(whole.after)
        if not self._steps or self._carried(committed) != last:
            self.stops.append(_UNCOMMITTED)

    def _tree_of(self, state: State) -> Tree:
        tree = {}
        for slot, path in self.paths.items():
            if (file := self.value(state, slot)) is not None:
                if (content := self._subject.contents.get(file.hash)) is None:
                    raise ProbeError(f"the content of {path} is not in the store")
                tree[path] = self._repository.entry(_GIT_MODES[file.kind], content)
                self._files[tree[path]] = file
        return tree

    def _carried(self, tree: Tree) -> Tree:
        return self._repository.merged(self._own, self._base, tree, favour_theirs=True)

    def _blend(self, index: int) -> Blend:
        heads = self._steps[index - 1].heads
        tree = self._carried(self._repository.tree(heads, list(self.paths.values())))
        files = {slot: self._file(path, tree.get(path)) for slot, path in self.paths.items()}
        return {**self._after.blend, **files}

    def _file(self, path: str, entry: Entry | None) -> File | None:
        if entry and entry not in self._files:
            if (content := self._repository.content(entry)).startswith(_LFS_POINTER):
                raise ProbeError(f"{path} is kept in Git LFS")
            mode = int(entry.mode, 8)
            mode |= 0o777 * stat.S_ISLNK(mode)
            self._files[entry] = File(mode, len(content), self._subject.contents.own.put(content))
        return entry and self._files[entry]


def to_edits(
    inquiry: Inquiry, checkouts: Checkouts, checkout: Checkout, whole: Blame, held: Collection[Slot]
) -> list[Blame]:
    """`held` are the slots of the other causes, which never move."""
    subject = inquiry.subject

    def narrowed(slots: Iterable[Slot]) -> list[Blame]:
        own = {slot for slot in slots if checkouts.holding([slot]) == checkout}
        line = _Edits(subject, whole, checkout, repository, own)
        steps = (repository.titled(step) for step in inquiry.along(line, whole).values())
        return [blame for step in steps for blame in _by_file(inquiry, line, step)]

    with cloned(checkout.origins, checkout.commits, subject.redactor) as repository:
        # The files that it needs move with it, since the fault may have come in one of those.
        moving = whole.after.blend.keys() - whole.before.blend.keys()
        found = narrowed(moving)
        if _doubt(found):  # Its states may need files that only the commits between them had.
            names = repository.touched(*checkout.commits, checkout.inner)
            paths = (f"{checkout.root}/{relative(name, checkout.inner or '.')}" for name in names)
            more = {Slot("file", p) for p in paths if not subject.redactor.is_credential_file(p)}
            with contextlib.suppress(ProbeError):
                if more := more.difference(moving, held):
                    found = min(found, narrowed(moving | more) or found, key=_doubt)
        return found


def _doubt(found: Sequence[Blame]) -> int:
    return sum(len(blame.among) for blame in found)


def _by_file(inquiry: Inquiry, line: _Edits, step: Blame) -> Iterator[Blame]:
    old, new = ({s: line.value(end, s) for s in line.paths} for end in (step.before, step.after))
    slots = [slot for slot in line.paths if essence(slot, old[slot]) != essence(slot, new[slot])]

    def state_with(applied: frozenset[Slot]) -> State:
        label = (
            f"{step.after.label}, only {', '.join(map(line.paths.__getitem__, sorted(applied)))}"
        )
        held = {slot: old[slot] for slot in slots if slot not in applied}
        return line.labelled({**step.after.blend, **held}, label)

    for block, blame in inquiry.within(step, slots, state_with).items():
        without = {**blame.after.blend, **{slot: old[slot] for slot in block}}
        are_committed = bool(step.commit or step.among)
        changes = inquiry.changes("file", without, blame.after.blend, are_committed=are_committed)
        yield blame.laid_on(changes or blame.changes)
