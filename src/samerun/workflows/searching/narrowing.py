"""From the Changes that a search has found to the releases, commits and files to blame."""

import contextlib
import functools
import itertools
import posixpath
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from ...analysis.changes import find_changes
from ...analysis.changes.pair import differing, paired_sources
from ...analysis.mixing.slots import Difference, Installed, Slot, values_of
from ...analysis.search.halving import halvings, isolate, turning_points
from ...analysis.sources import innermost
from ...model.change import Change, Commit
from ...model.errors import SamerunError
from ...model.paths import is_within, relative
from ...model.run import Attempt
from ...model.setup import Gap, Package, canonical_name
from ...probes.distribution import path_of_url
from ...trials.releases import version_of
from ..history import masked_patch
from .bench import Bench, OutOfTrialsError
from .judges import Judge
from .lines import Commits, Edits, Line, Releases, Revisions, Stop, with_release
from .repository import Tree, cloned
from .subject import State, Subject

T = TypeVar("T")


class Blame(NamedTuple):
    """Two states that differ in their result, and in little else."""

    #: One, unless untestable states hide which it is.
    changes: tuple[Change, ...]
    before: State
    after: State
    #: What it cannot run without.
    needs: tuple[Change, ...] = ()
    commit: Commit | None = None
    #: Those of a git dependency that are to blame.
    files: tuple[str, ...] = ()
    #: The commits or releases of which it is one, where untestable states hide which.
    among: tuple[str, ...] = ()

    @property
    def is_certain(self) -> bool:
        return len(self.changes) == 1 and not self.among


class Checkout(NamedTuple):
    """Where some files of a source lie in a repository, and between which commits it moved."""

    name: str
    root: str
    #: The path of `root` within the repository.
    inner: str
    commits: tuple[str, str]
    origins: tuple[str, ...]


def checkouts(subject: Subject) -> list[Checkout]:
    """Of each source and submodule that both runs have at a commit."""
    found = []
    for a, b in paired_sources(*(stored.run.last for stored in subject.records)):
        if a and b and a.commit and b.commit:
            now = subject.template.project_now if a.role == "project" else None
            origins = (b.path, a.path, *filter(None, [now]))
            commits = a.commit, b.commit
            found.append(Checkout(b.name, a.path, a.subdirectory or "", commits, origins))
            for inner in a.submodules.keys() & b.submodules.keys():
                commits = a.submodules[inner], b.submodules[inner]
                places = tuple(posixpath.join(origin, inner) for origin in origins)
                found.append(
                    Checkout(f"{b.name}/{inner}", f"{a.path}/{inner}", "", commits, places)
                )
    return found


class Narrower:
    def __init__(self, bench: Bench, judge: Judge) -> None:
        self._bench, self._judge, self._subject = bench, judge, bench.subject
        self._checkouts = {checkout.root: checkout for checkout in checkouts(bench.subject)}
        self._sides = values_of(self._subject.good), values_of(self._subject.bad)
        self.gaps: list[Gap] = []
        self.is_out_of_trials = False

    def checkout_of(self, slots: Sequence[Slot]) -> Checkout | None:
        """The one that holds all these slots, if they are files and it has moved."""
        roots = {source.path for source in self._subject.good.setup.sources}
        roots.update(self._checkouts)
        homes = {innermost(slot.name, roots) if slot.kind == "file" else None for slot in slots}
        checkout = self._checkouts.get(homes.pop() or "") if len(homes) == 1 else None
        return checkout if checkout and checkout.commits[0] != checkout.commits[1] else None

    def narrowed(self, found: Sequence[Difference], whole: Blame) -> list[Blame]:
        """`whole` blames the Changes as they stand, which is the answer where nothing is closer."""
        slots = [slot for difference in found for slot in difference.blend]
        try:
            if checkout := self.checkout_of(slots):
                return self._to_edits(checkout, whole) or [whole]
            if all(slot.kind == "package" for slot in slots):
                return self._to_version(slots, whole) or [whole]
        except SamerunError as error:
            what = ", ".join(change.name for change in whole.changes)
            self.gaps.append(Gap(what, f"not narrowed: {self._subject.redactor.text(str(error))}"))
        return [whole]

    def _same(self, state: State, reference: State) -> bool | None:
        try:
            return self._judge.same(self._bench, state, reference)
        except OutOfTrialsError:  # What is left then is a range, as with untestable states.
            self.is_out_of_trials = True
            return None

    def _turns(self, line: Line, name: str, noun: str) -> list[tuple[int, int]]:
        def watch(candidates: int) -> None:
            self._bench.left = halvings(candidates) + 1

        def judge(state: int, reference: int) -> bool | None:
            return self._same(line.state(state), line.state(reference))

        if len(line.stops) > 1:
            self._bench.follower.tell(f"Narrowing {name} among {len(line.stops):,} {noun}")
        return turning_points(len(line.stops), judge, watch)

    def _at(self, line: Line, low: int, high: int, whole: Blame) -> Blame:
        stops: Sequence[Stop] = line.stops[low:high]
        is_one = len(stops) == 1
        return whole._replace(
            before=line.state(low),
            after=line.state(high),
            commit=line.commit_of(stops[0]) if is_one and isinstance(line, Commits) else None,
            among=() if is_one else tuple(stop.name for stop in stops),
        )

    def _split(
        self, blame: Blame, parts: Sequence[T], state_with: Callable[[frozenset[T]], State]
    ) -> list[tuple[Blame, tuple[T, ...]]]:
        """Each of the parts of one step that alters the result, with the states around it."""
        found, done = [], frozenset[T]()

        def state(applied: frozenset[T]) -> State:
            is_at_an_end = len(applied) in (0, len(parts))
            return (
                (blame.after if applied else blame.before) if is_at_an_end else state_with(applied)
            )

        def is_same(reference: frozenset[T], more: frozenset[T]) -> bool | None:
            return self._same(state(reference | more), state(reference))

        while rest := [part for part in parts if part not in done]:
            if done and self._same(blame.after, state(done)) is not False:
                break
            harmless, block = isolate(rest, functools.partial(is_same, done))
            before, done = done | harmless, done.union(harmless, block)
            found.append((blame._replace(before=state(before), after=state(done)), block))
        return found

    def _to_edits(self, checkout: Checkout, whole: Blame) -> list[Blame]:
        with cloned(checkout.origins, checkout.commits) as repository:
            name = whole.changes[0].name if len(whole.changes) == 1 else checkout.name
            line = Edits(self._subject, name, whole.before, whole.after, repository)
            # The files that it needs move with it, since the fault may have come in one of those.
            moving = line.moved(whole.before, whole.after, "file")
            paths = {
                slot: posixpath.join(checkout.inner, relative(slot.name, checkout.root))
                for slot in moving
                if self.checkout_of([slot]) == checkout
            }
            line.start(checkout.commits, paths)
            blames = (self._at(line, *turn, whole) for turn in self._turns(line, name, "steps"))
            return [one for blame in blames for one in self._by_file(line, blame, checkout)]

    def _by_file(self, line: Edits, blame: Blame, checkout: Checkout) -> Iterator[Blame]:
        moved = line.moved(blame.before, blame.after, "file")
        slots = [slot for slot in moved if is_within(slot.name, checkout.root)]

        def state_with(applied: frozenset[Slot]) -> State:
            held = {slot: line.value(blame.before, slot) for slot in slots if slot not in applied}
            label = ", ".join(relative(slot.name, checkout.root) for slot in sorted(applied))
            return line.labelled({**blame.after.blend, **held}, f"{blame.after.label}: {label}")

        for one, block in self._split(blame, slots, state_with):
            held = {slot: line.value(one.before, slot) for slot in block}
            sides = [
                self._subject.attempt(b) for b in ({**one.after.blend, **held}, one.after.blend)
            ]
            changes = self._changes(
                *map(_as_committed, sides) if one.commit or one.among else sides
            )
            changes = tuple(change for change in changes if change.kind == "file") or one.changes
            names = {change.name for change in changes}
            yield one._replace(
                changes=changes, needs=tuple(c for c in one.needs if c.name not in names)
            )

    def _changes(self, a: Attempt, b: Attempt) -> tuple[Change, ...]:
        """They are proven, whatever spoke against them."""
        found = find_changes(a, b, self._subject.read_text, diverged=True)
        return tuple(change._replace(suspect=True, cleared=None) for change in found)

    def _to_version(self, slots: list[Slot], whole: Blame) -> list[Blame]:
        """Of several packages that run only together, by the one that requires the others."""
        for slot in slots:
            old, new = (side.get(slot) for side in self._sides)
            if not (isinstance(old, Installed) and isinstance(new, Installed)):
                continue
            a, b = ends = old.package, new.package
            if a.commit and b.commit and a.commit != b.commit and len(slots) == 1:
                return self._to_revisions(ends, (a.commit, b.commit), whole)
            versions = {version_of(a.version), version_of(b.version)} - {None}
            are_releases = a.origin == b.origin == "index" and len(versions) == 2
            if are_releases and (len(slots) == 1 or self._requires(b, slots, whole)):
                return self._to_releases(ends, whole)
        return []

    def _requires(self, package: Package, slots: list[Slot], whole: Blame) -> bool:
        moved = with_release(self._subject, whole.before.blend, package.name, package.version)
        return moved.keys() >= set(slots)

    def _to_releases(self, ends: tuple[Package, Package], whole: Blame) -> list[Blame]:
        self._bench.follower.progress(f"Listing the releases of {ends[1].name}")
        line = Releases(self._subject, ends, whole.before, whole.after)
        found = []
        for turn in self._turns(line, ends[1].name, "releases"):
            blame = self._at(line, *turn, whole)
            step = self._package_changes(blame.before, blame.after)
            own = tuple(change for change in step if canonical_name(change.name) == line.slot.name)
            if len(step) > 1:  # It may be what the release drags along that does it.
                held = {**blame.after.blend, line.slot: line.value(blame.before, line.slot)}
                control = line.labelled(held, f"only what {blame.after.label} requires")
                own = step if self._same(control, blame.before) is False else own
            names = {change.name for change in own}
            required = self._package_changes(whole.before, blame.after)
            needs = [*(c for c in whole.needs if c.kind != "package"), *required]
            needs = [change for change in needs if change.name not in names]
            found.append(blame._replace(changes=own, needs=tuple(needs)))
        return found

    def _package_changes(self, before: State, after: State) -> tuple[Change, ...]:
        changes = self._changes(*(self._subject.attempt(state.blend) for state in (before, after)))
        return tuple(change for change in changes if change.kind == "package")

    def _to_revisions(
        self, ends: tuple[Package, Package], commits: tuple[str, str], whole: Blame
    ) -> list[Blame]:
        urls = [package.url for package in reversed(ends) if package.url]
        with cloned([*filter(None, map(path_of_url, urls)), *urls], commits) as repository:
            line = Revisions(self._subject, ends[1].name, whole.before, whole.after, repository)
            line.start(commits, ends[1])
            turns = self._turns(line, ends[1].name, "commits")
            return [self._within_commit(line, *turn, whole) for turn in turns]

    def _within_commit(self, line: Revisions, low: int, high: int, whole: Blame) -> Blame:
        blame, repository = self._at(line, low, high, whole), line.repository
        (change,), heads = whole.changes, (line.heads(low), line.heads(high))
        a, b = (
            f"{self._version_in(state, line.slot)} at {own[-1]}"
            for state, own in zip((blame.before, blame.after), heads, strict=True)
        )
        blame = blame._replace(changes=(change._replace(a=a, b=b),))
        if blame.among:
            return blame
        old, new = map(repository.tree, heads)

        def with_files(paths: frozenset[str]) -> str:
            return repository.commit(tree_with(paths), heads[0][-1])

        def tree_with(paths: frozenset[str]) -> Tree:
            kept = {path: entry for path, entry in old.items() if path not in paths}
            return {**kept, **{path: new[path] for path in paths if path in new}}

        def state_with(paths: frozenset[str]) -> State:
            label = f"{blame.after.label}: {', '.join(sorted(paths))}"
            return State(line.with_tree(tree_with(paths), heads[0][-1]), label)

        changed = [path for path, _, _ in differing(old, new)]
        blocks = (block for _, block in self._split(blame, changed, state_with))
        files = tuple(itertools.chain.from_iterable(blocks))
        patch = repository.patch(with_files(frozenset()), with_files(frozenset(files)), change.name)
        change = blame.changes[0]._replace(patch=masked_patch(patch, self._subject.redactor))
        return blame._replace(changes=(change,), files=files)

    def _version_in(self, state: State, slot: Slot) -> str:
        """A commit's version is known only once it has been built."""
        attempt = self._subject.attempt(state.blend)
        with contextlib.suppress(OutOfTrialsError):
            stored = self._bench.tried(state).stored
            attempt = stored.run.last if stored and stored.run.last.setup.packages else attempt
        return next(
            p.version for p in attempt.setup.packages if canonical_name(p.name) == slot.name
        )


def _as_committed(attempt: Attempt) -> Attempt:
    sources = tuple(source._replace(uncommitted=None) for source in attempt.setup.sources)
    return attempt._replace(setup=attempt.setup._replace(sources=sources))
