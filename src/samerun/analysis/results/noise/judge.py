"""Decides from the repeats at hand whether two Results differ by noise, or asks for more repeats.

Noise grows in jumps: one ReLU that rounding tips over sets a run apart from all its repeats. So a
difference that stands out from the noise counts in only three cases:

- It does so from its very first sample, even beside the noise of later steps.
- Both sides have been repeated, and all the runs of one lie away from all the runs of the other.
- A side cannot be repeated, twice as many repeats of the other were run, and none of them became
  as noisy in twice as many steps.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from ....model.named_tuple import NamedTuple
from ....model.result import ComparisonRules, Noise, Result
from ....model.weights import StepPart
from ..concurrent_programs import in_the_order_of
from ..differences import ResultDifferences
from ..step_limit import FIRST_STEPS, steps_of, steps_past
from ..weights import compare_weights
from .distances import Distances, Group, distances_at
from .exact_parts import first_differing_steps
from .samples import Sample, Values, metric_samples, weight_samples
from .thresholds import (
    begins_far_apart,
    is_jump,
    is_left_to_chance,
    limits_of,
    ratio_to_later_noise,
    stands_out,
)

DEFAULT_REPEATS = 3


class Request(NamedTuple):
    """Repeats that would help: the side of each, the most useful first. None means all steps."""

    sides: tuple[int, ...]
    steps: int | None


#: It runs the first or more of the repeats, and gives the side and Result of each that counts.
Repeat = Callable[[Request], Iterable[tuple[int, Result]]]


class _Run:
    """A Result, with its values at each sample."""

    def __init__(self, result: Result, samples: Sequence[Sample]) -> None:
        self.result = result
        self.values: list[Values] = [sample.read(result) for sample in samples]


class NoiseTest:
    """Two Results that differ, each with the repeats of its Setup.

    `has_suspects` says that their Setups differ in something that could begin to act at any step.
    The first steps then settle only that the difference is real, and never that it is noise.
    """

    def __init__(
        self,
        a: Result,
        b: Result,
        rules: ComparisonRules,
        *,
        has_suspects: bool,
        repeatable_sides: Sequence[int] = (),
        repeats: int = DEFAULT_REPEATS,
    ) -> None:
        b = in_the_order_of(a, b)
        self._rules, self._has_suspects = rules, has_suspects
        self._repeatable, self._repeats = tuple(repeatable_sides), repeats
        self._differences = differences = ResultDifferences(a, b, rules)
        self._end = min(map(steps_of, (a, b)))
        self._samples = [one for one in self._samples_of(differences) if one.read(b) is not None]
        self._samples.sort(key=lambda sample: (sample.part == "metrics", sample.step))
        self._sides = [_Run(a, self._samples)], [_Run(b, self._samples)]
        self._others: list[list[_Run]] = []
        self._alone = self._measure()
        self._first = min(
            (row for row in self._alone if row.difference),
            key=lambda row: row.step,
            default=None,
        )
        self._exact_parts = first_differing_steps(differences, self._end)

    def _samples_of(self, differences: ResultDifferences) -> Iterator[Sample]:
        a, b = differences.a, differences.b
        yield from weight_samples(a)
        unjudged = {one.metric for one in differences.unjudged}
        for name in differences.compared_metrics:
            if name not in unjudged:
                points = min(len(a.metrics[name]), len(b.metrics[name]))
                yield from metric_samples(a, name, points, steps_of(a))

    @property
    def is_comparable(self) -> bool:
        """Whether the runs have the same tensors, metrics and ending, and something to measure."""
        differences = self._differences
        has_same_metrics = not (differences.only_in_a or differences.only_in_b)
        a, b = (_tensor_counts(side[0].result) for side in self._sides)
        has_same_tensors = all(b.get(key, count) == count for key, count in a.items())
        is_alike = has_same_metrics and has_same_tensors and differences.have_same_ending
        has_sketches = any(sample.part == "weights" for sample in self._samples)
        is_measurable = self._first or (self._samples and not has_sketches)
        return bool(is_measurable) and is_alike and not differences.is_running

    @property
    def could_be_noise(self) -> bool:
        """Whether the difference begins as small as a rounding error does."""
        first = self._first
        return self.is_comparable and (not first or first.difference <= limits_of(first).rounding)

    def add(self, side: int | None, repeat: Result) -> None:
        """A repeat of both joins the nearer, since the two may differ in what is not on record."""
        repeat = in_the_order_of(self._differences.a, repeat)
        self._sides[self._nearer_side(repeat) if side is None else side].append(
            _Run(repeat, self._samples)
        )

    def _nearer_side(self, repeat: Result) -> int:
        index = self._alone.index(self._first) if self._first else 0
        own = self._samples[index].read(repeat)

        def distance(side: int) -> float:
            groups = _group(self._sides[side][:1], index), [own or ()]
            return distances_at(self._samples[index], groups, ()).difference if own else 0

        return min((1, 0), key=distance)

    def add_other_setup(self, repeats: Iterable[Result]) -> None:
        """Their noise can show that a difference is no larger, and never that it is."""
        results = (in_the_order_of(self._differences.a, repeat) for repeat in repeats)
        self._others.append([_Run(result, self._samples) for result in results])

    def settle(self, repeat: Repeat | None = None) -> Noise:
        """Asks for repeats until the answer is known, or until one of them fails."""
        asked: dict[tuple[int, ...], int] = {}
        while True:
            rows = self._measure()
            noise, request = self._decide(rows)
            if request is None or repeat is None or not request.sides:
                return noise
            # A metric may be logged later than its share of the points suggests.
            coverage = tuple(sum(row.runs) for row in rows if row.step >= (noise.step or 0))
            tries = asked[coverage] = asked.get(coverage, -1) + 1
            steps = request.steps and request.steps << tries
            if steps is None or steps >= self._end:
                steps = None
            found = list(repeat(request._replace(steps=steps)))
            for side, result in found:
                self.add(side, result)
            if not found or (steps is None and tries >= 2 * self._repeats):
                return self._decide(self._measure())[0]

    def is_unlike_its_repeats(self, side: int, repeat: Repeat) -> bool:
        """Whether a recorded run had something that its repeats lack, which passed for noise."""
        record, *repeats = (run.result for run in self._sides[side])
        if not repeats:
            return False
        longest, *rest = sorted(repeats, key=steps_of, reverse=True)
        test = NoiseTest(
            record,
            longest,
            self._rules,
            has_suspects=False,
            repeatable_sides=(1,),
            repeats=self._repeats,
        )
        for result in rest:
            test.add(1, result)
        test.add_other_setup(run.result for run in self._sides[1 - side][1:])

        def again(request: Request) -> Iterator[tuple[int, Result]]:
            asked = Request((side,) * len(request.sides), request.steps or steps_of(longest))
            return ((1, result) for _, result in repeat(asked))

        return bool(test._samples) and test.settle(again).finding not in ("within", "exact")

    def _measure(self) -> list[Distances]:
        return [
            distances_at(
                sample,
                (_group(self._sides[0], index), _group(self._sides[1], index)),
                [_group(runs, index) for runs in self._others],
            )
            for index, sample in enumerate(self._samples)
        ]

    def _decide(self, rows: list[Distances]) -> tuple[Noise, Request | None]:
        count = sum(map(len, self._sides)) - 2
        noise = Noise("unsettled", count, last_step=self._end)
        if last := _last_measured(rows):
            noise = noise._replace(through_step=last.step, size=last.noise)
            noise = noise._replace(is_size_of_a_metric=last.sample.part == "metrics")
        first = rows[self._alone.index(self._first)] if self._first else rows[0]
        missing = max(self._repeats - (sum(first.runs) - 2), 1)
        start = (
            noise._replace(step=first.step),
            Request(self._repeatable[:1] * missing, steps_past(first.step)),
        )
        if not first.is_measured:
            return start
        lacks_repeats = (
            not any(self._others) and sum(first.runs) - 2 < self._repeats and self._repeatable
        )
        if not self._is_noisy(rows):
            # A race may show in only some pairs, unless a change explains the difference anyway.
            is_enough = self._has_suspects or not lacks_repeats
            return (noise._replace(finding="exact"), None) if is_enough else start
        if is_left_to_chance(rows):
            return noise._replace(finding="chance"), None
        if lacks_repeats:
            return start
        open_questions = []
        for place, request in (
            *self._outliers(rows, first, noise),
            *self._unshared_parts(rows, noise),
        ):
            if request is None:
                return place._replace(finding="beyond"), None
            open_questions.append((place, request))
        if open_questions:
            return min(open_questions, key=lambda question: question[0].step or 0)
        if unmeasured := self._next_to_measure(rows):
            row, steps = unmeasured
            return noise._replace(step=row.step), self._request(row, steps, 1)
        measured = [row for row in rows if row.is_measured]
        measured = [row for row in measured if row.sample.part == "weights"] or measured
        places = (_at(noise, row, self._ratio(row, rows)) for row in measured)
        return max(places, key=lambda one: one.ratio or 0)._replace(finding="within"), None

    def _is_noisy(self, rows: list[Distances]) -> bool:
        """Printed metrics may agree where the checksums of an old record do not."""
        return any(row.noise for row in rows) or any(
            compare_weights(a, b).divergence for a, b in self._pairs_of_repeats()
        )

    def _pairs_of_repeats(self) -> Iterator[tuple[Result, Result]]:
        for runs in (*self._sides, *self._others):
            yield from itertools.pairwise(run.result for run in runs)

    def _ratio(self, row: Distances, rows: list[Distances]) -> float:
        return row.ratio if self._has_suspects else ratio_to_later_noise(row, rows)

    def _outliers(
        self, rows: list[Distances], first: Distances, noise: Noise
    ) -> Iterator[tuple[Noise, Request | None]]:
        """Each sample that stands out, and the repeats that could yet explain it."""
        for row in (row for row in rows if row.is_measured):
            is_far = ratio_to_later_noise(row, rows) > limits_of(row).later_steps
            if self._has_suspects:
                is_outlier = stands_out(row, rows)
            else:
                is_outlier = is_far or begins_far_apart(row, rows)
            if not is_outlier:
                continue
            is_first = row.sample.series == first.sample.series and row.step <= first.step
            has_all_repeats = sum(row.runs) - 2 >= 2 * self._repeats and not self._is_two_sided
            is_real = min(row.runs) > self._repeats or (
                is_far and ((is_first and row.own_noise > 0) or has_all_repeats)
            )
            request = self._request(row, self._steps_for(row), 2 * self._repeats)
            yield _at(noise, row, row.ratio), None if is_real else request

    @property
    def _is_two_sided(self) -> bool:
        """With no suspect, both sides have one Setup, and a repeat of either is one of both."""
        return self._has_suspects and len(self._repeatable) == 2

    def _steps_for(self, row: Distances) -> int:
        return steps_past(row.step) if self._is_two_sided else max(2 * row.step, FIRST_STEPS)

    def _unshared_parts(
        self, rows: list[Distances], noise: Noise
    ) -> Iterator[tuple[Noise, Request | None]]:
        """Each exact part in which the two runs differ, and no two repeats do."""
        parts: dict[StepPart, int] = dict(self._exact_parts)
        for a, b in self._pairs_of_repeats() if parts else ():
            for part in first_differing_steps(ResultDifferences(a, b, self._rules), self._end):
                if parts.get(part, 0) > 1:  # No rounding can have reached the first step's.
                    del parts[part]
        for part, step in parts.items():
            row = min(rows, key=lambda row: (row.step < step, abs(row.step - step)))
            is_settled = sum(row.runs) - 2 >= self._repeats or step <= 1
            request = self._request(row, steps_past(step), self._repeats)
            ratio = row.ratio if row.is_measured else None
            yield noise._replace(ratio=ratio, step=step, part=part), None if is_settled else request

    def _next_to_measure(self, rows: list[Distances]) -> tuple[Distances, int | None] | None:
        """A sample past the repeats that must be measured before the difference counts as noise."""
        reached = {row.sample.series: row.step for row in rows if row.is_measured}
        unmeasured = [
            n
            for n, row in enumerate(rows)
            if row.difference and row.step > reached.get(row.sample.series, -1)
        ]
        if jumps := [rows[n] for n in unmeasured if is_jump(self._alone, n)]:
            jump = min(jumps, key=lambda row: row.step)
            return jump, self._steps_for(jump)
        if self._has_suspects and unmeasured:
            return max((rows[n] for n in unmeasured), key=lambda row: row.step), None
        return None

    def _request(self, row: Distances, steps: int | None, repeats: int) -> Request:
        """What it takes for a sample to have so many repeats, shared evenly between the sides."""
        runs, sides = list(row.runs), []
        per_side = 1 + -(-repeats // max(len(self._repeatable), 1))
        for _ in range(repeats if self._repeatable else 0):
            side = min(self._repeatable, key=runs.__getitem__)
            if sum(runs) - 2 < repeats or (self._is_two_sided and runs[side] < per_side):
                runs[side] += 1
                sides.append(side)
        return Request(tuple(sides), steps)


def _group(runs: Sequence[_Run], index: int) -> Group:
    return [values for run in runs if (values := run.values[index]) is not None]


def _last_measured(rows: list[Distances]) -> Distances | None:
    """Of the first optimizer, or else of the metric that is logged most often."""
    series = [row.sample.series for row in rows]
    of_weights = (row.sample.series for row in rows if row.sample.part == "weights")
    lead = next(of_weights, None) or max(series, key=series.count)
    return next((r for r in reversed(rows) if r.sample.series == lead and r.is_measured), None)


def _tensor_counts(result: Result) -> dict[object, int]:
    fingerprints = (one for one in result.weights.get(0, ()) if one.is_of_an_optimizer)
    return {(one.stage, one.of, one.step): len(one.names) for one in fingerprints}


def _at(noise: Noise, row: Distances, ratio: float) -> Noise:
    sample = row.sample
    return noise._replace(ratio=ratio, step=sample.step, part=sample.part, metric=sample.metric)
