"""What all ways of narrowing a cause have in common."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

from ....analysis.changes import find_changes
from ....analysis.changes.pair import SetupPair
from ....model.change import Change, Commit, Edits
from ....model.named_tuple import NamedTuple
from ....model.setup import Setup
from ...search.binary import T, halvings, isolate, turning_points
from ...search.criteria import Judge
from ...search.oracle import OutOfTrialsError, TrialOracle
from ...search.space import Variant
from .timeline import Timeline


class Blame(NamedTuple):
    """Two variants that differ in their result, and in little else."""

    #: One, unless untestable variants hide which it is.
    changes: tuple[Change, ...]
    before: Variant
    after: Variant
    #: What it cannot run without.
    needs: tuple[Change, ...] = ()
    commit: Commit | None = None
    #: Those of a git dependency that are to blame.
    files: tuple[str, ...] = ()
    #: The commits or releases of which it is one, where untestable variants hide which.
    among: tuple[str, ...] = ()
    #: Of those that are commits.
    subjects: Mapping[str, str] = {}

    @property
    def is_certain(self) -> bool:
        return len(self.changes) == 1 and not self.among

    def on_changes(self, changes: Sequence[Change]) -> "Blame":
        """They are proven, whatever spoke against them."""
        names = {change.name for change in changes}
        return self._replace(
            changes=tuple(change._replace(suspect=True, cleared=None) for change in changes),
            needs=tuple(change for change in self.needs if change.name not in names),
        )


class Narrowing:
    """Once the Trials are used up, what is left is untestable to it, and so becomes a range."""

    def __init__(self, oracle: TrialOracle, judge: Judge) -> None:
        self.oracle, self._judge = oracle, judge
        self.space, self.progress = oracle.space, oracle.progress

    def same(self, variant: Variant, reference: Variant) -> bool | None:
        try:
            return self._judge.same(self.oracle, variant, reference)
        except OutOfTrialsError:
            return None

    def along(self, timeline: Timeline, whole: Blame) -> dict[tuple[int, int], Blame]:
        """Each step that alters the result, by the numbers of the variants around it."""

        def on_progress(candidates: int) -> None:
            self.oracle.left = halvings(candidates) + 1

        def judge(variant: int, reference: int) -> bool | None:
            return self.same(timeline.variant(variant), timeline.variant(reference))

        def prefetch(numbers: Iterator[int]) -> None:
            self.oracle.prefetch((timeline.variant(number), 0) for number in numbers)

        if len(timeline.entries) > 1:
            self.progress.say(
                f"Narrowing {timeline.name} among {len(timeline.entries):,} {timeline.noun}"
            )
        return {
            (low, high): whole._replace(
                before=timeline.variant(low),
                after=timeline.variant(high),
                commit=timeline.entries[low].commit if high - low == 1 else None,
                among=tuple(
                    timeline_entry.name
                    for timeline_entry in timeline.entries[low:high]
                    if high - low > 1
                ),
            )
            for low, high in turning_points(len(timeline.entries), judge, on_progress, prefetch)
        }

    def within(
        self, step: Blame, parts: Sequence[T], variant_with: Callable[[frozenset[T]], Variant]
    ) -> dict[tuple[T, ...], Blame]:
        """Each of the parts of one step that alters the result."""
        found, done = {}, frozenset[T]()

        @functools.cache
        def variant(applied: frozenset[T]) -> Variant:
            if 0 < len(applied) < len(parts):
                return variant_with(applied)
            return step.after if applied else step.before

        def is_same(reference: frozenset[T], more: frozenset[T]) -> bool | None:
            return self.same(variant(reference | more), variant(reference))

        def prefetch(reference: frozenset[T], sets: Iterator[frozenset[T]]) -> None:
            self.oracle.prefetch((variant(reference | more), 0) for more in sets)

        while rest := [part for part in parts if part not in done]:
            if done and self.same(step.after, variant(done)):
                break
            self.oracle.left = halvings(len(rest)) + 1
            harmless, block = isolate(
                rest, functools.partial(is_same, done), prefetch=functools.partial(prefetch, done)
            )
            before, done = done | harmless, done.union(harmless, block)
            found[block] = step._replace(before=variant(before), after=variant(done))
        return found

    def changes(
        self, kind: str, before: Edits, after: Edits, *, are_committed: bool = False
    ) -> tuple[Change, ...]:
        a, b = map(self.space.setup, (before, after))
        a, b = map(_as_committed, (a, b)) if are_committed else (a, b)
        found = find_changes(SetupPair(a, b, read_text=self.space.read_text))
        return tuple(change for change in found if change.kind == kind)


def _as_committed(setup: Setup) -> Setup:
    return setup._replace(sources=tuple(s._replace(uncommitted=None) for s in setup.sources))
