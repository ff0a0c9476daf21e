"""How often `within-noise` is wrong, with noise from a real change of summation order.

    python benchmarks/noise.py [--device cuda] [--seeds N] [--tuning]

It needs torch. The runs are recorded for real, and judged by the code that `replay` uses, which
chooses its own repeats. Only the building of Trials is left out.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import torch
from noisy_models import HELD_OUT, TUNED_ON, Settings, train

from samerun.analysis.results.compare import compare_results
from samerun.analysis.results.noise.judge import NoiseTest, Request
from samerun.model.result import ComparisonRules, Result
from samerun.runs.open import open_run
from samerun.runs.result import result_of

_STEPS, _SHORT_STEPS, _LATE_STEP = 128, 32, 70
#: So many comparisons share the runs of one seed. Each has another of them as the recorded run.
_ROTATIONS = 4
_CHANGES = {
    "learning rate +1%": {"lr": 3.03e-3},
    "Adam's eps 1e-8 → 1e-6": {"eps": 1e-6},
    "weight decay on biases and norms": {"decays_biases": True},
    "GELU's tanh approximation": {"gelu": "tanh"},
    "label smoothing 0.01": {"label_smoothing": 0.01},
    "another order of the data": {"data_order": 1},
}
_FALSE_ALARMS = "False alarms: a replay", "False alarms: a harmless edit"
_SIX = "Found: the six together"
_MOST_FALSE_ALARMS, _LEAST_FOUND = 0.01, (0.95, 0.90)


class Runs:
    """Whole runs of one Setup, made as they are needed. A short repeat is the start of one."""

    def __init__(self, settings: Settings, steps: int) -> None:
        self._settings, self._steps = settings, steps
        self._results: dict[int, Result] = {}

    def starting_with(self, first: int) -> Iterator[Result]:
        for number in (first, *(n for n in range(100) if n != first)):
            if number not in self._results:
                self._results[number] = result_of(open_run(train(self._settings, self._steps)))
            yield self._results[number]


def _first_steps(result: Result, steps: int | None) -> Result:
    if steps is None:
        return result
    return result._replace(
        metrics={name: curve.first(steps) for name, curve in result.metrics.items()},
        weights={0: [one for one in result.weights[0] if one.step <= steps]},
        is_partial=True,
    )


def _are_identical(a: Result, b: Result) -> bool:
    return compare_results(a, b, ComparisonRules()).verdict == "identical"


def is_called_real(
    sides: tuple[Iterator[Result], Iterator[Result]], *, has_suspects: bool
) -> tuple[bool, int]:
    """And how many steps its repeats took."""
    steps_run = 0

    def repeat(request: Request) -> Iterator[tuple[int, Result]]:
        nonlocal steps_run
        for side in request.sides[:1]:
            result = _first_steps(next(sides[side]), request.steps)
            steps_run += len(result.metrics["loss"])
            yield side, result

    a, b = map(next, sides)
    if _are_identical(a, b):
        return False, 0
    test = NoiseTest(
        a,
        b,
        ComparisonRules(),
        has_suspects=has_suspects,
        repeatable_sides=(1, 0) if has_suspects else (1,),
    )
    noise = test.settle(repeat) if test.could_be_noise else None
    return noise is None or noise.finding != "within", steps_run


def cases(settings: Settings) -> Iterator[tuple[str, bool, int]]:
    base = Runs(settings, _STEPS)
    runs = base.starting_with(0)
    yield "Sets whose first two runs are identical", _are_identical(next(runs), next(runs)), 0
    for first in range(_ROTATIONS):
        for name, has_suspects in zip(_FALSE_ALARMS, (False, True), strict=True):
            runs = base.starting_with(first)
            yield name, *is_called_real((runs, runs), has_suspects=has_suspects)
    for name, change in _CHANGES.items():
        changed = Runs(settings._replace(**change), _SHORT_STEPS).starting_with(0)
        short = (_first_steps(one, _SHORT_STEPS) for one in base.starting_with(0))
        found = is_called_real((short, changed), has_suspects=True)
        yield from ((f"Found: {name}", *found), (_SIX, *found))
    late = Runs(settings._replace(late_change=_LATE_STEP), _STEPS)
    for how, has_suspects in (("a recorded", True), ("an unrecorded", False)):
        sides = base.starting_with(0), late.starting_with(0)
        name = f"Found: {how} change that acts from step {_LATE_STEP}"
        yield name, *is_called_real(sides, has_suspects=has_suspects)


def outcomes_of(settings: Settings) -> list[tuple[str, bool, int]]:
    torch.set_num_threads(1)
    return list(cases(settings))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--seeds", type=int, default=4, help="for each model and precision")
    parser.add_argument("--tuning", action="store_true", help="use the models that were tuned on")
    parser.add_argument("--jobs", type=int, default=1, help="how many models train at once")
    options = parser.parse_args()
    models, first_seed = (TUNED_ON, 0) if options.tuning else (HELD_OUT, 100)
    all_settings = [
        Settings(model, seed, is_bf16, options.device)
        for seed in range(first_seed, first_seed + options.seeds)
        for model in models
        for is_bf16 in (False, True)
    ]
    counts: dict[str, list[Counter[str]]] = defaultdict(lambda: [Counter(), Counter()])
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.update(SAMERUN_DIR=f"{scratch}/store", SAMERUN_CACHE_DIR=f"{scratch}/cache")
        with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
            outcomes = list(pool.map(outcomes_of, all_settings))
    for settings, own in zip(all_settings, outcomes, strict=True):
        for name, is_real, steps in own:
            counts[name][settings.is_bf16].update(real=is_real, cases=1, steps=steps)
    print("| Case | fp32 | bf16 | Mean steps of all repeats |\n|---|---|---|---|")
    for name, both in counts.items():
        total = both[0] + both[1]
        shares = " | ".join(f"{one['real']} of {one['cases']}" for one in both)
        print(f"| {name} | {shares} | {total['steps'] / total['cases']:.0f} |")
    alarms = sum((one for name in _FALSE_ALARMS for one in counts[name]), Counter())
    is_found = (
        n["real"] >= least * n["cases"] for n, least in zip(counts[_SIX], _LEAST_FOUND, strict=True)
    )
    sys.exit(alarms["real"] > _MOST_FALSE_ALARMS * alarms["cases"] or not all(is_found))


if __name__ == "__main__":
    main()
