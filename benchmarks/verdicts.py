"""How often `compare` raises a false alarm, and how often it catches a change, by simulation.

Every verdict is made by the code that `compare` uses. Exits with 1 if a target is missed.
"""

import math
import random
import sys
from collections.abc import Callable

from samerun.analysis.metrics.statistics import FALSE_ALARM_RATE, confidence_for
from samerun.config.suite import Criterion
from samerun.workflows.compare.verdict.metric import (
    MetricSummary,
    RunSummary,
    SeedPair,
    judge_metric,
)

COMPARISONS = 20_000
POWER = 0.9

Noise = Callable[[random.Random], float]
#: Each has a variance of 1. A loss is skewed where a run now and then goes badly.
NOISES: dict[str, Noise] = {
    "normal": lambda rng: rng.gauss(0, 1),
    "skewed": lambda rng: rng.expovariate(1),
}


def run_with(values: dict[str, float]) -> RunSummary:
    readings = {name: MetricSummary(value, value.hex().encode()) for name, value in values.items()}
    return RunSummary(readings, tuple(values), repr(values).encode())


def verdicts(rng: random.Random, noise: Noise, seeds: int, metrics: int, change: float) -> set[str]:
    """Of one comparison. `change` is in standard deviations of the paired difference."""
    criteria = [Criterion(f"loss {number}", "lower", tolerance=0) for number in range(metrics)]
    pairs = []
    for seed in range(seeds):
        shared = {criterion.metric: rng.gauss(100, 5) for criterion in criteria}
        sides = (
            run_with(
                {name: value + noise(rng) / math.sqrt(2) + shift for name, value in shared.items()}
            )
            for shift in (0, change)
        )
        pairs.append(SeedPair(seed, *sides))
    return {judge_metric("", one, pairs, confidence_for(metrics)).verdict for one in criteria}


def share(wanted: set[str], noise: Noise, seeds: int, metrics: int, change: float) -> float:
    rng = random.Random(f"{seeds} {metrics} {change}")
    found = (verdicts(rng, noise, seeds, metrics, change) & wanted for _ in range(COMPARISONS))
    return sum(map(bool, found)) / COMPARISONS


def main() -> int:
    error = 2 * math.sqrt(FALSE_ALARM_RATE * (1 - FALSE_ALARM_RATE) / COMPARISONS)
    titles = ("What", "Seeds", "Metrics", *(f"{name.title()} noise" for name in NOISES), "Target")
    print(f"| {' | '.join(titles)} |")
    print("|---|---|---|---|---|---|")
    is_missed = False
    for seeds, metrics, change in ((3, 10, 0), (5, 10, 0), (10, 10, 0), (5, 1, 3)):
        wanted = {"worse"} if change else {"better", "worse"}
        shares = [share(wanted, noise, seeds, metrics, change) for noise in NOISES.values()]
        holds = min(shares) >= POWER if change else max(shares) <= FALSE_ALARM_RATE + error
        what = f"A change of {change} deviations is caught" if change else "Any false alarm"
        target = f"≥ {POWER:.0%}" if change else f"≤ {FALSE_ALARM_RATE:.0%} ± {100 * error:.1f}"
        cells = (what, seeds, metrics, *(f"{one:.1%}" for one in shares), target)
        print(f"| {' | '.join(map(str, cells))}{'' if holds else ', **missed**'} |")
        is_missed |= not holds
    return is_missed


if __name__ == "__main__":
    sys.exit(main())
