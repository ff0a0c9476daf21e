"""Which of the changes between GOOD and BAD make the difference.

A mix is the set of changes that are applied to GOOD: none is GOOD itself, and all is BAD.
"""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..search.binary import Watch, isolate, splits

Mix = frozenset[int]
Judge = Callable[[Mix, Mix], bool | None]

GOOD = Mix()
#: Where commits can take over, only so many untestable splits of a source's files are tried.
_PATIENCE_WITH_HISTORY = 4


class Finding(NamedTuple):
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

    front: Mix
    back: Mix


class Clues(NamedTuple):
    """What speeds a search up. It rules nothing out."""

    suspects: Collection[int] = ()
    #: Changes that may well run only together, such as the files of one source.
    groups: Sequence[Collection[int]] = ()
    #: The groups whose commits are at hand.
    with_history: Sequence[Collection[int]] = ()


class Search:
    """GOOD and BAD must both be testable, and differ. Changes are numbered, the likeliest first.

    If the judge raises, `findings` and `undecided` say how far the search had come.
    """

    def __init__(
        self, count: int, judge: Judge, clues: Clues, watch: Watch = lambda _: None
    ) -> None:
        self._bad, self._judge, self._clues, self._watch = Mix(range(count)), judge, clues, watch
        self._obstacles: set[int] = set()
        self.findings: list[Finding] = []
        #: Changes among which there is, or may be, one more cause.
        self.undecided: tuple[int, ...] = tuple(range(count))
        self.confirmation = Confirmation(GOOD, self._bad)

    @property
    def causes(self) -> Mix:
        return _changes(self.findings)

    def run(self) -> None:
        """Go on until GOOD plus the causes is BAD, and BAD less the causes is GOOD."""
        while span := self._unexplained():
            self.findings.append(self._isolated(*span))
            self.undecided = ()
            self._watch(1)
        while self._prune():
            pass
        self.findings = sorted(map(self._plainest, self.findings))
        self.undecided = tuple(sorted(_untried(self.confirmation, self.causes)))

    def _unexplained(self) -> tuple[Mix, Mix] | None:
        """Two mixes that differ, though in none of the causes found so far."""
        causes = self.causes
        self.undecided = tuple(sorted(self._bad - causes))
        front = self._finishing(causes, self._bad)
        if not self._judge(self._bad, front):
            return front, self._bad
        back, is_good = self._judged(self._bad - causes, GOOD)
        self.confirmation = Confirmation(front, back)
        return None if is_good else (GOOD, back)

    def _isolated(self, low: Mix, high: Mix) -> Finding:
        def is_same(part: Mix) -> bool | None:
            if len(part) == 1:  # Should it differ, it is needed whole, so it is not stopped.
                self._judge(low | part, low | part)
            return self._judge(low | part, low)

        harmless, block = isolate(sorted(high - low), is_same, self._parts)
        return Finding(block, low | harmless, low.union(harmless, block))

    def _parts(self, block: Sequence[int]) -> Iterator[Mix]:
        self.undecided, suspects = tuple(block), _within(block, self._clues.suspects)
        self._watch(2 * len(suspects[0]) if suspects else len(block))
        yield from suspects
        has_history = any(set(block) <= set(group) for group in self._clues.with_history)
        patience = _PATIENCE_WITH_HISTORY if has_history else None
        yield from itertools.islice(splits(block, self._clues.groups), patience)

    def _finishing(self, mix: Mix, toward: Mix) -> Mix:
        """The mix or, if that is untestable, one that takes as little as it can from `toward`."""
        while mix != toward and self._judge(mix, mix) is None:
            mix ^= self._obstacle(mix, toward)
        return mix

    def _obstacle(self, mix: Mix, toward: Mix) -> Mix:
        def is_still_untestable(part: Mix) -> bool:
            return self._judge(mix ^ part, mix ^ part) is None

        def parts(block: Sequence[int]) -> list[Mix]:
            known = _within(block, self._obstacles)
            return [*known, *_within(block, self._clues.suspects), next(splits(block))]

        _, obstacle = isolate(sorted(mix ^ toward), is_still_untestable, parts)
        self._obstacles.update(obstacle)
        return Mix(obstacle)

    def _judged(self, mix: Mix, reference: Mix) -> tuple[Mix, bool]:
        if self._judge(mix, reference) is None:
            mix = self._finishing(mix, reference)
        return mix, bool(self._judge(mix, reference))

    def _prune(self) -> bool:
        """Changes can cancel out, or count only until a larger one is found. Drop such ones."""
        count, untried = len(self.findings), _untried(self.confirmation, self.causes)
        for size in sorted({1, count - 1}) if count > 1 else ():
            for kept in itertools.combinations(self.findings, size):
                causes = _changes(kept)
                if size == 1:  # Each is run to its end anyway, for its own effect.
                    self._finishing(causes, self._bad)
                front, is_bad = self._judged(causes, self._bad)
                back, is_good = self._judged(self._bad - causes, GOOD) if is_bad else (GOOD, False)
                if is_good and _untried(Confirmation(front, back), causes) <= untried:
                    self.findings, self.confirmation = list(kept), Confirmation(front, back)
                    return True
        return False

    def _plainest(self, finding: Finding) -> Finding:
        """Its effect on GOOD alone if it has one, or else beside the other causes."""
        causes, own = self.causes, Mix(finding.changes)
        for after in (self._finishing(own, self._bad), self.confirmation.front):
            before = (after & causes) - own
            for reference in (before, after - own):
                if self._judge(after, reference) is False:
                    return Finding(finding.changes, reference, after)
        return finding


def _within(block: Sequence[int], changes: Collection[int]) -> list[Mix]:
    """Those of a block as a part of it, unless they are none of it or all."""
    part = Mix(block).intersection(changes)
    return [part] if 0 < len(part) < len(block) else []


def _changes(findings: Iterable[Finding]) -> Mix:
    return GOOD.union(*(finding.changes for finding in findings))


def _untried(confirmation: Confirmation, causes: Mix) -> Mix:
    """What had to go with the causes at both ends, so that neither end rules it out."""
    return confirmation.front - confirmation.back - causes
