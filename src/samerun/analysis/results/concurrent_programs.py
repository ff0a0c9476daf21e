"""Which program of one run is which of the other, if several ran side by side.

They are numbered by their commands. But Ray's actors all have the same command, and get their
work by chance. So their models and curves are paired by what they hold.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import TypeVar

from ...model.metrics import Series
from ...model.result import Result
from ...model.weights import Fingerprint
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
    if a.is_concurrent or b.is_concurrent:
        b = b._replace(metrics=_curves(a.metrics, b.metrics))
    b = b._replace(metrics={**b.metrics, **dict(_reordered_curves(a, b))})
    if a.has_concurrent_programs or b.has_concurrent_programs:
        weights = {rank: _stages(a.weights.get(rank, ()), own) for rank, own in b.weights.items()}
        b = b._replace(weights=weights)
    return b._replace(weights=renumbered(a.weights, b.weights))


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


def _reordered_curves(a: Result, b: Result) -> Iterator[tuple[str, Series]]:
    """Those of B that are A's so far, but for the order in which their points came."""
    for name, theirs in b.metrics.items():
        if not (ours := a.metrics.get(name)) or ours.evidence != theirs.evidence:
            continue
        if not (ours.is_interleaved or (ours.evidence == "printed" and a.is_concurrent)):
            continue
        if ours.first_step is None:  # A few coarse values could be among A's by chance.
            may_be_a_part = ours.is_interleaved or b.ending.status == "running"
        else:  # With one point for each step, a part is what another interval gives.
            may_be_a_part = len(set(ours.steps)) < len(ours)
        if len(theirs) == len(ours) or may_be_a_part:
            beginning = ours.first(len(theirs))
            if not are_equal(beginning, theirs) and has_all_points_of(ours, theirs):
                yield name, beginning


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
    equal = [(ours, theirs) for theirs in b for ours in alike.get(content(b[theirs]), ())]
    pair(sorted(equal, key=lambda keys: keys[0] != keys[1]))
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
