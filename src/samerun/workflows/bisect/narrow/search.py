"""What all ways of narrowing a cause have in common."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ....analysis.changes import find_changes
from ....analysis.mixing.slots import Blend
from ....model.change import Change, Commit, Kind
from ....model.run import Attempt
from ...search.binary import T, halvings, isolate, turning_points
from ...search.criteria import Judge
from ...search.oracle import OutOfTrialsError, TrialOracle
from ...search.space import State
from .timeline import Line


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
    #: Of those that are commits.
    subjects: Mapping[str, str] = {}

    @property
    def is_certain(self) -> bool:
        return len(self.changes) == 1 and not self.among

    def laid_on(self, changes: Sequence[Change]) -> "Blame":
        """They are proven, whatever spoke against them."""
        names = {change.name for change in changes}
        return self._replace(
            changes=tuple(change._replace(suspect=True, cleared=None) for change in changes),
            needs=tuple(change for change in self.needs if change.name not in names),
        )


class Narrowing:
    """Once the Trials are used up, what is left is untestable to it, and so becomes a range."""

    def __init__(self, bench: TrialOracle, judge: Judge) -> None:
        self.bench, self._judge = bench, judge
        self.subject, self.follower = bench.subject, bench.follower

    def same(self, state: State, reference: State) -> bool | None:
        try:
            return self._judge.same(self.bench, state, reference)
        except OutOfTrialsError:
            return None

    def along(self, line: Line, whole: Blame) -> dict[tuple[int, int], Blame]:
        """Each step of the line that alters the result, by the numbers of the states around it."""

        def watch(candidates: int) -> None:
            self.bench.left = halvings(candidates) + 1

        def judge(state: int, reference: int) -> bool | None:
            return self.same(line.state(state), line.state(reference))

        if len(line.stops) > 1:
            self.follower.tell(f"Narrowing {line.name} among {len(line.stops):,} {line.noun}")
        return {
            (low, high): whole._replace(
                before=line.state(low),
                after=line.state(high),
                commit=line.stops[low].commit if high - low == 1 else None,
                among=tuple(stop.name for stop in line.stops[low:high]) * (high - low > 1),
            )
            for low, high in turning_points(len(line.stops), judge, watch)
        }

    def within(
        self, step: Blame, parts: Sequence[T], state_with: Callable[[frozenset[T]], State]
    ) -> dict[tuple[T, ...], Blame]:
        """Each of the parts of one step that alters the result."""
        found, done = {}, frozenset[T]()

        @functools.cache
        def state(applied: frozenset[T]) -> State:
            if 0 < len(applied) < len(parts):
                return state_with(applied)
            return step.after if applied else step.before

        def is_same(reference: frozenset[T], more: frozenset[T]) -> bool | None:
            return self.same(state(reference | more), state(reference))

        while rest := [part for part in parts if part not in done]:
            if done and self.same(step.after, state(done)):
                break
            self.bench.left = halvings(len(rest)) + 1
            harmless, block = isolate(rest, functools.partial(is_same, done))
            before, done = done | harmless, done.union(harmless, block)
            found[block] = step._replace(before=state(before), after=state(done))
        return found

    def changes(
        self, kind: Kind, before: Blend, after: Blend, *, are_committed: bool = False
    ) -> tuple[Change, ...]:
        a, b = map(self.subject.attempt, (before, after))
        a, b = map(_as_committed, (a, b)) if are_committed else (a, b)
        found = find_changes(a, b, self.subject.read_text)
        return tuple(change for change in found if change.kind == kind)


def _as_committed(attempt: Attempt) -> Attempt:
    sources = tuple(source._replace(uncommitted=None) for source in attempt.setup.sources)
    return attempt._replace(setup=attempt.setup._replace(sources=sources))
