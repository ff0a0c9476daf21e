"""Which optimizer of one run is which of the other, if they take turns in another order.

Optimizers are numbered as they take their first steps. Pyro makes one for each parameter, and goes
through them in the order of their addresses, which is another in every run. Threads race too.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence

from ...model.result import Weights
from ...model.weights import MAX_OPTIMIZERS, Fingerprint

#: A stage, and an optimizer's label.
_Key = tuple[int, str]
#: The fingerprints of one optimizer's own weights.
_History = list[Fingerprint]


def renumbered(a: Weights, b: Weights) -> Weights:
    """B's fingerprints, with each optimizer under the number that it has in A."""
    return {rank: _renumbered(a.get(rank, ()), own) for rank, own in b.items()}


def _renumbered(a: Sequence[Fingerprint], b: Sequence[Fingerprint]) -> Sequence[Fingerprint]:
    of_a, of_b = _histories(a), _histories(b)
    labels: dict[_Key, str] = {}
    for group in _taking_turns(a, of_a):
        ours, theirs = ({key: side[key] for key in group if key in side} for side in (of_a, of_b))
        matches = _matches(ours, theirs)
        if any(matches.get(key) != key for key in theirs):
            for spare, key in enumerate(theirs, start=MAX_OPTIMIZERS):
                labels[key] = matches[key][1] if key in matches else f"optimizer {spare}"
    if not labels:
        return b
    # A parameter passes for frozen until its optimizer has had a turn, or for good if that is none
    # of the recorded ones.
    unsettled_through = math.inf if len(labels) >= MAX_OPTIMIZERS else 1
    kept = []
    for one in b:
        if (label := labels.get((one.stage, one.optimizer))) is None:
            kept.append(one)
        elif one.kind not in ("frozen", "copies") or one.step > unsettled_through:
            kept.append(one._replace(of=label.replace("optimizer", one.kind)))
    return kept


def _histories(fingerprints: Sequence[Fingerprint]) -> dict[_Key, _History]:
    histories: dict[_Key, _History] = {}
    for one in fingerprints:
        if one.is_of_an_optimizer:
            histories.setdefault((one.stage, one.of), []).append(one)
    return histories


def _taking_turns(
    fingerprints: Sequence[Fingerprint], histories: dict[_Key, _History]
) -> Iterator[list[_Key]]:
    """Groups in which each began while an earlier one was still at work, unlike folds or phases."""
    group: list[_Key] = []
    at_work: set[_Key] = set()
    for one in fingerprints if len(histories) > 1 else ():
        history = histories.get(key := (one.stage, one.of), [])
        if history and one is history[0]:
            if group and (not at_work or one.stage != group[0][0]):
                yield group
                group, at_work = [], set()
            group.append(key)
            at_work.add(key)
        elif len(history) > 3 and one is history[-2]:  # Its last may be from the script's exit.
            at_work.discard(key)
    yield group


def _matches(a: dict[_Key, _History], b: dict[_Key, _History]) -> dict[_Key, _Key]:
    """For each of B's, the one of A's that is most like it."""
    in_place = {key: key for key in b}
    if len(a) < 2:
        return in_place
    if len(a) < MAX_OPTIMIZERS:
        return _most_alike(a, b, list(itertools.product(a, b)))
    # There may be more than were recorded, and then each run may have others among its first.
    starts = Counter(history[0].sums for side in (a, b) for history in side.values())
    sure = [(x, y) for x in a for y in b if _is_surely_the_same(a[x], b[y], starts)]
    matches = _most_alike(a, b, sure)
    has_one_order = len(matches) > len(b) / 2 and matches.items() <= in_place.items()
    return in_place if has_one_order else matches


def _most_alike(
    a: dict[_Key, _History], b: dict[_Key, _History], pairs: list[tuple[_Key, _Key]]
) -> dict[_Key, _Key]:
    pairs.sort(key=lambda pair: (*_likeness(a[pair[0]], b[pair[1]]), pair[0] == pair[1]))
    matches: dict[_Key, _Key] = {}
    for ours, theirs in reversed(pairs):
        if theirs not in matches and ours not in matches.values():
            matches[theirs] = ours
    return matches


def _likeness(a: _History, b: _History) -> tuple[int, bool, float]:
    """Tensors that begin alike, such as zeros, are told apart by where their first step led."""
    shared = len({one.sums for one in a} & {one.sums for one in b})
    distance = 0.0
    if shared and len(a) > 1 and len(b) > 1:
        distance = sum(map(math.dist, a[1].decoded_sketches(), b[1].decoded_sketches()))
    return shared, a[0].names == b[0].names, -distance if math.isfinite(distance) else -math.inf


def _is_surely_the_same(a: _History, b: _History, starts: Counter[str]) -> bool:
    """Either no other begins as these two do, or they never differ."""
    if (a[0].names, a[0].sums) != (b[0].names, b[0].sums):
        return False
    later = {one.step: one.sums for one in b}
    is_unique = starts[a[0].sums] == 2 and any(map(any, a[0].decoded_sketches()))
    return is_unique or all(later.get(one.step, one.sums) == one.sums for one in a)
