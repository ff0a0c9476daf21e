"""Which of the changes between GOOD and BAD make the difference.

A mix is the set of changes that are applied to GOOD: none is GOOD itself, and all is BAD.
"""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from ...model.named_tuple import NamedTuple
from ..search.binary import OnProgress, Prefetch, isolate, splits

Mix = frozenset[int]
IsSame = Callable[[Mix, Mix], bool | None]

GOOD = Mix()
#: Where commits can take over, only so many untestable splits of a source's files are tried.
_PATIENCE_WITH_HISTORY = 4


class Proof(NamedTuple):
    """The proof that some changes matter: two mixes whose results differ.

    There is one change, unless untestable mixes hide which of them it is. `after` is `before` with
    those changes, and with any others that they cannot run without.
    """

    changes: tuple[int, ...]
    before: Mix
    after: Mix

    @property
    def needs(self) -> Mix:
        return self.after.difference(self.before, self.changes)


class Confirmation(NamedTuple):
    """The testable mixes that are nearest to GOOD plus some causes, and to BAD less them."""

    from_good: Mix
    from_bad: Mix


class SearchHints(NamedTuple):
    """What speeds a search up. It rules nothing out."""

    suspects: Collection[int] = ()
    #: Changes that may well run only together, such as the files of one source.
    groups: Sequence[Collection[int]] = ()
    #: The groups whose commits are at hand.
    with_history: Sequence[Collection[int]] = ()


class CauseSearch:
    """GOOD and BAD must both be testable, and differ. Changes are numbered, the likeliest first.

    If the judge raises, `findings` and `undecided` say how far the search had come.
    """

    def __init__(
        self,
        count: int,
        judge: IsSame,
        hints: SearchHints,
        on_progress: OnProgress = lambda _: None,
        prefetch: Prefetch[Mix] = lambda _: None,
    ) -> None:
        self._bad, self._judge, self._hints, self._on_progress = (
            Mix(range(count)),
            judge,
            hints,
            on_progress,
        )
        self._prefetch = prefetch
        self._known_needs: set[int] = set()
        self.proofs: list[Proof] = []
        #: Changes among which there is, or may be, one more cause.
        self.undecided: tuple[int, ...] = tuple(range(count))
        self.confirmation = Confirmation(GOOD, self._bad)

    @property
    def causes(self) -> Mix:
        return _changes(self.proofs)

    def run(self) -> None:
        """Go on until GOOD plus the causes is BAD, and BAD less the causes is GOOD."""
        while span := self._unexplained():
            self.proofs.append(self._isolated(*span))
            self.undecided = ()
            self._on_progress(1)
        while self._prune():
            pass
        self.proofs = sorted(map(self._simplest, self.proofs))
        self.undecided = tuple(sorted(_untried(self.confirmation, self.causes)))

    def _unexplained(self) -> tuple[Mix, Mix] | None:
        """Two mixes that differ, though in none of the causes found so far."""
        causes = self.causes
        self.undecided = tuple(sorted(self._bad - causes))
        self._prefetch(iter((causes, self._bad - causes)))
        from_good = self._nearest_testable(causes, self._bad)
        if not self._judge(self._bad, from_good):
            return from_good, self._bad
        from_bad, is_good = self._judged(self._bad - causes, GOOD)
        self.confirmation = Confirmation(from_good, from_bad)
        return None if is_good else (GOOD, from_bad)

    def _isolated(self, low: Mix, high: Mix) -> Proof:
        def is_same(part: Mix) -> bool | None:
            if len(part) == 1:  # Should it differ, it is needed whole, so it is not stopped.
                self._judge(low | part, low | part)
            return self._judge(low | part, low)

        def prefetch(parts: Iterator[Mix]) -> None:
            self._prefetch(low | part for part in parts)

        harmless, block = isolate(sorted(high - low), is_same, self._parts, prefetch)
        return Proof(block, low | harmless, low.union(harmless, block))

    def _parts(self, block: Sequence[int]) -> Iterator[Mix]:
        self.undecided, suspects = tuple(block), _within(block, self._hints.suspects)
        self._on_progress(2 * len(suspects[0]) if suspects else len(block))
        yield from suspects
        has_history = any(set(block) <= set(group) for group in self._hints.with_history)
        patience = _PATIENCE_WITH_HISTORY if has_history else None
        yield from itertools.islice(splits(block, self._hints.groups), patience)

    def _nearest_testable(self, mix: Mix, toward: Mix) -> Mix:
        """The mix or, if that is untestable, one that takes as little as it can from `toward`."""
        while mix != toward and self._judge(mix, mix) is None:
            mix ^= self._needed_to_run(mix, toward)
        return mix

    def _needed_to_run(self, mix: Mix, toward: Mix) -> Mix:
        def is_still_untestable(part: Mix) -> bool:
            return self._judge(mix ^ part, mix ^ part) is None

        def parts(block: Sequence[int]) -> list[Mix]:
            known = _within(block, self._known_needs)
            return [*known, *_within(block, self._hints.suspects), next(splits(block))]

        _, obstacle = isolate(sorted(mix ^ toward), is_still_untestable, parts)
        self._known_needs.update(obstacle)
        return Mix(obstacle)

    def _judged(self, mix: Mix, reference: Mix) -> tuple[Mix, bool]:
        if self._judge(mix, reference) is None:
            mix = self._nearest_testable(mix, reference)
        return mix, bool(self._judge(mix, reference))

    def _prune(self) -> bool:
        """Changes can cancel out, or count only until a larger one is found. Drop such ones."""
        count, untried = len(self.proofs), _untried(self.confirmation, self.causes)
        for size in sorted({1, count - 1}) if count > 1 else ():
            for kept in itertools.combinations(self.proofs, size):
                causes = _changes(kept)
                if size == 1:  # Each is run to its end anyway, for its own effect.
                    self._nearest_testable(causes, self._bad)
                from_good, is_bad = self._judged(causes, self._bad)
                from_bad, is_good = (
                    self._judged(self._bad - causes, GOOD) if is_bad else (GOOD, False)
                )
                if is_good and _untried(Confirmation(from_good, from_bad), causes) <= untried:
                    self.proofs, self.confirmation = list(kept), Confirmation(from_good, from_bad)
                    return True
        return False

    def _simplest(self, proof: Proof) -> Proof:
        """Its effect on GOOD alone if it has one, or else beside the other causes."""
        causes, own = self.causes, Mix(proof.changes)
        for after in (self._nearest_testable(own, self._bad), self.confirmation.from_good):
            before = (after & causes) - own
            for reference in (before, after - own):
                if self._judge(after, reference) is False:
                    return Proof(proof.changes, reference, after)
        return proof


def _within(block: Sequence[int], changes: Collection[int]) -> list[Mix]:
    """Those of a block as a part of it, unless they are none of it or all."""
    part = Mix(block).intersection(changes)
    return [part] if 0 < len(part) < len(block) else []


def _changes(proofs: Iterable[Proof]) -> Mix:
    return GOOD.union(*(proof.changes for proof in proofs))


def _untried(confirmation: Confirmation, causes: Mix) -> Mix:
    """What had to go with the causes at both ends, so that neither end rules it out."""
    return confirmation.from_good - confirmation.from_bad - causes
