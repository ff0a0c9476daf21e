"""Which program of one run is which of the other, if several ran side by side.

They are numbered by their commands. But Ray's actors all have the same command, and get their
work by chance. So their models and curves are paired by what they hold.
"""

import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TypeVar

from ...model.metrics import Series
from ...model.result import ChanceOrder, Result
from ...model.weights import Fingerprint
from ..metrics.folds import in_the_order_of_folds
from ..metrics.names import without_curve_number
from .optimizer_order import renumbered
from .points import are_equal, has_all_points_of

K = TypeVar("K")
V = TypeVar("V")

#: Of more pairs than this, only equal ones are looked for.
_MAX_PAIRS = 40_000
#: Two curves may be of one task if so many of their first points are this close, relatively.
_FIRST_POINTS, _CLOSE = 8, 1e-3


def in_the_order_of(a: Result, b: Result) -> Result:
    """B, with its programs, curves and optimizers under the numbers that they have in A."""
    chance = ChanceOrder(*map(operator.or_, a.chance_order, b.chance_order))
    metrics, weights = b.metrics, b.weights
    if chance.of_curves:
        metrics = _curves(a.metrics, metrics)
    if chance.of_programs:
        weights = {rank: _stages(a.weights.get(rank, ()), own) for rank, own in weights.items()}
    metrics = _reordered_curves(a.metrics, metrics, chance, b.ending.status == "running")
    return b._replace(metrics=metrics, weights=renumbered(a.weights, weights))


def _stages(a: Sequence[Fingerprint], b: Sequence[Fingerprint]) -> list[Fingerprint]:
    ours, theirs = (_grouped(side, lambda one: one.stage) for side in (a, b))
    stages = _paired(ours, theirs, _checksums, _distance_of_weights)
    moved = (one._replace(stage=stages[one.stage]) for one in b)
    return sorted(moved, key=lambda one: one.stage)


def _checksums(fingerprints: list[Fingerprint]) -> Hashable:
    return tuple(one.sums for one in fingerprints)


def _distance_of_weights(a: list[Fingerprint], b: list[Fingerprint]) -> float:
    """Programs that begin with the same weights are told apart by their first step."""
    if a[0].sums != b[0].sums:
        return math.inf
    stepped = ([one for one in side if one.of == side[0].of][:2][-1] for side in (a, b))
    return sum(map(math.dist, *(one.decoded_sketches() for one in stepped)))


def _curves(a: Mapping[str, Series], b: Mapping[str, Series]) -> dict[str, Series]:
    """Only `loss`, `loss#2` and so on can change places."""
    logged = ([name for name in side if side[name].evidence == "logged"] for side in (a, b))
    of_a, of_b = (_grouped(names, without_curve_number) for names in logged)
    names: dict[str, str] = {}
    for metric, siblings in of_b.items():
        ours, theirs = {n: a[n] for n in of_a.get(metric, ())}, {n: b[n] for n in siblings}
        if max(len(ours), len(theirs)) > 1:  # A Trial that is still running may have only one.
            names |= _paired(ours, theirs, Series.value_bytes, _distance_of_curves)
    return {names.get(name, name): series for name, series in b.items()}


def _reordered_curves(
    a: Mapping[str, Series], b: Mapping[str, Series], chance: ChanceOrder, is_running: bool
) -> dict[str, Series]:
    """B's, with A's in the place of those that differ only in the order of their points.

    Each task of a pool may have a writer, whose number depends on the worker that it fell to. So
    `loss`, `loss#2` and so on count together.
    """
    found = dict(b)
    of_a = _grouped(list(a), without_curve_number)
    for metric, names in _grouped(list(b), without_curve_number).items():
        ours, theirs = [a[name] for name in of_a.get(metric, ())], [b[name] for name in names]
        is_shared = any(one.writers > 1 for one in (*ours, *theirs))
        evidence = {one.evidence for one in (*ours, *theirs)}
        if not (is_shared or (chance.of_lines and evidence == {"printed"})) or len(evidence) > 1:
            continue
        if len(ours) == len(theirs) == 1 and are_equal(ours[0].first(len(theirs[0])), theirs[0]):
            continue
        if len(ours) == len(theirs) == 1 and ours[0].has_named_folds and theirs[0].has_named_folds:
            found[names[0]] = in_the_order_of_folds(ours[0], theirs[0])
        if sum(map(len, ours)) == sum(map(len, theirs)):
            if has_all_points_of(ours, theirs):
                for name in set(names).difference(a):
                    del found[name]
                found |= {name: a[name] for name in of_a[metric]}
        elif ours and _may_be_a_part(ours[0], is_running) and has_all_points_of(ours, theirs):
            found |= {name: a[name].first(len(b[name])) for name in names if name in a}
    return found


def _may_be_a_part(series: Series, is_running: bool) -> bool:
    """Whether fewer of a curve's points mean that its writers have not come as far."""
    if series.first_step is None:  # A few coarse values could be among them by chance.
        return series.writers > 1 or is_running
    return len(set(series.steps)) < len(series)  # Or else it is another logging interval.


def _distance_of_curves(a: Series, b: Series) -> float:
    points = list(zip(a.values[:_FIRST_POINTS], b.values[:_FIRST_POINTS], strict=False))
    is_close = all(math.isclose(x, y, rel_tol=_CLOSE) for x, y in points)
    return sum(abs(x - y) for x, y in points) if is_close else math.inf


def _paired(
    a: Mapping[K, V],
    b: Mapping[K, V],
    content: Callable[[V], Hashable],
    distance: Callable[[V, V], float],
) -> dict[K, K]:
    """A new key for each of B's: that of an equal one in A, else of the nearest, else a spare."""
    found: dict[K, K] = {}
    free = dict.fromkeys((*b, *a))

    def pair(pairs: Sequence[tuple[K, K]]) -> None:
        for ours, theirs in pairs:
            if theirs not in found and ours in free:
                found[theirs] = ours
                del free[ours]

    alike = _grouped(list(a), lambda key: content(a[key]))
    for same, keys in _grouped(list(b), lambda key: content(b[key])).items():
        in_place = set(keys).intersection(own := alike.get(same, []))
        pair([(key, key) for key in in_place])
        moved = ([key for key in side if key not in in_place] for side in (own, keys))
        pair(list(zip(*moved, strict=False)))
    left = [key for key in a if key in free], [key for key in b if key not in found]
    if len(left[0]) * len(left[1]) <= _MAX_PAIRS:
        apart = {(x, y): distance(a[x], b[y]) for x, y in itertools.product(*left)}
        near = (keys for keys in apart if math.isfinite(apart[keys]))
        pair(sorted(near, key=lambda keys: (apart[keys], keys[0] != keys[1])))
    pair([(key, key) for key in b])
    pair(list(zip(list(free), [key for key in b if key not in found], strict=False)))
    return found


def _grouped(items: Sequence[V], key: Callable[[V], K]) -> dict[K, list[V]]:
    groups = defaultdict[K, list[V]](list)
    for item in items:
        groups[key(item)].append(item)
    return groups
