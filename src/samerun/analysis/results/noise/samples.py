"""The places at which the distance between runs can be measured, and a run's values there."""

import decimal
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

from ....model.metrics import Series
from ....model.named_tuple import NamedTuple
from ....model.result import Result
from ....model.weights import SKETCH_LENGTH, Fingerprint, StepPart
from ..weights import last_step

Vector = Sequence[float]
#: The sketch of each tensor, or the one stretch of a curve. None if the run has none there.
Values = Sequence[Vector] | None

#: The spacing of float32 numbers, relative to their size.
_ULP = 2.0**-23
#: Weights count as having moved by at least this share of their size, as during a warm-up.
_LEAST_MOVEMENT = 1000 * _ULP
#: It stands for NaN and infinity, so that two of them are equal, and far from any number.
_NOT_FINITE = 1e100


class Sample(NamedTuple):
    """One fingerprint's sketches, or one stretch of a metric's curve."""

    #: Samples of one optimizer on one rank, or of one metric, share it.
    series: object
    #: For a metric it is an estimate, from the share of its points that have been logged by then.
    step: int
    part: StepPart
    metric: str | None
    #: For each vector: what a distance is a share of, and the least that its numbers can resolve.
    scales: Sequence[float]
    resolutions: Sequence[float]
    read: Callable[[Result], Values]


def weight_samples(a: Result) -> Iterator[Sample]:
    """Distances are a share of how far each tensor has moved since the start."""
    starts: dict[object, Sequence[Vector]] = {}
    for rank, fingerprints in a.weights.items():
        end = last_step(fingerprints) or 0
        for one in fingerprints:
            is_checkpoint = one.is_of_a_save and one.step < end  # A timer may have chosen its step.
            if is_checkpoint or not one.sketches or (rank and one.replicated):
                continue
            series, sketches = (rank, one.stage, one.of), _sketches(one)
            scales = sizes = [math.hypot(*sketch) for sketch in sketches]
            if start := starts.get((series, one.names)):
                moved = zip(map(math.dist, start, sketches), sizes, strict=True)
                scales = [max(distance, _LEAST_MOVEMENT * size) for distance, size in moved]
            if (
                starts.setdefault((series, one.names), sketches) == sketches
                and one.kind == "copies"
            ):
                continue  # A copy of the model that has not changed may never have been used.
            yield Sample(
                series,
                one.step,
                _part_of(one),
                None,
                scales,
                [_ULP * size for size in sizes],
                functools.partial(_read_sketches, rank, one),
            )


def _part_of(fingerprint: Fingerprint) -> StepPart:
    if fingerprint.kind in ("buffers", "frozen"):
        return "buffers"
    return "weights" if fingerprint.step else "initial-weights"


def _sketches(fingerprint: Fingerprint) -> list[Vector]:
    return list(map(_finite, fingerprint.decoded_sketches()))


def _read_sketches(rank: int, like: Fingerprint, result: Result) -> Values:
    """In the order of `like`. Tensors that have other names are paired by their order."""
    place = like.step, like.stage, like.of, like.late
    for one in result.weights.get(rank, ()):
        if (one.step, one.stage, one.of, one.late) == place and one.sketches:
            sketches = _sketches(one)
            if set(one.names) == set(like.names) and one.names != like.names:
                return list(
                    map(dict(zip(one.names, sketches, strict=True)).__getitem__, like.names)
                )
            return sketches if len(one.names) == len(like.names) else None
    return None


def metric_samples(a: Result, name: str, points: int, steps: int) -> Iterator[Sample]:
    """Stretches of the first `points` points that grow in length, each as a few means."""
    curve = a.metrics[name]
    for start, end in itertools.pairwise([0, *_stretch_ends(points)]):
        means = _means(curve, start, end)
        size = math.hypot(*means)
        rounding = _printed_rounding(curve.values[start:end]) if curve.evidence == "printed" else 0
        yield Sample(
            name,
            math.ceil(steps * end / len(curve)),
            "metrics",
            name,
            [size],
            [max(_ULP * size, rounding)],
            functools.partial(_read_stretch, name, start, end),
        )


def _stretch_ends(points: int) -> list[int]:
    """1, 2, 3, 4, 6, 8, 12, 16, 24, …, and the last point."""
    ends = {n << power for power in range(points.bit_length()) for n in (1, 3)}
    return sorted(end for end in {*ends, points} if end <= points)


def _read_stretch(name: str, start: int, end: int, result: Result) -> Values:
    curve = result.metrics.get(name)
    return [_means(curve, start, end)] if curve and len(curve) >= end else None


def _means(curve: Series, start: int, end: int) -> Vector:
    """Noise averages out in a mean, and a change does not."""
    edges = range(start, end, math.ceil((end - start) / SKETCH_LENGTH))
    blocks = (curve.values[low:high] for low, high in itertools.pairwise([*edges, end]))
    return _finite([sum(block) / len(block) for block in blocks])


def _printed_rounding(values: Sequence[float]) -> float:
    """One unit of the last decimal that was printed. Whole numbers are taken to be exact."""
    fractions = (v for v in values[:SKETCH_LENGTH] if math.isfinite(v) and v != int(v))
    places = [int(decimal.Decimal(repr(value)).as_tuple().exponent) for value in fractions]
    return 10.0 ** min(places) if places else 0


def _finite(vector: Vector) -> Vector:
    if math.isfinite(sum(vector)):
        return vector
    return [value if math.isfinite(value) else _NOT_FINITE for value in vector]
