import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from samerun.analysis.metrics import statistics


@pytest.mark.parametrize("degrees", [1, 2, 3, 4, 9, 30, 999])
@pytest.mark.parametrize("confidence", [0.5, 0.95, 0.995, 1 - 0.05 / 10_000])
def test_the_critical_value_is_scipys(degrees, confidence):
    expected = stats.t.ppf((1 + confidence) / 2, degrees)
    assert statistics.critical_t(confidence, degrees) == pytest.approx(expected, rel=1e-7)


@given(st.integers(0, 2**32), st.integers(2, 12), st.integers(1, 50))
def test_the_interval_is_that_of_scipys_paired_test(seed, count, verdicts):
    rng, confidence = random.Random(seed), statistics.confidence_for(verdicts)
    before = [rng.gauss(2, 1) for _ in range(count)]
    after = [value + rng.gauss(0.1, 0.2) for value in before]
    expected = stats.ttest_rel(after, before).confidence_interval(1 - 0.05 / verdicts)
    differences = [new - old for old, new in zip(before, after, strict=True)]
    assert statistics.interval(differences, confidence) == pytest.approx(tuple(expected), abs=1e-8)


@given(st.floats(allow_nan=False, allow_infinity=False), st.integers(1, 9))
def test_the_mean_of_equal_values_is_their_value(value, count):
    assert statistics.mean([value] * count) == value


def test_the_seeds_that_would_settle_it_give_about_four_chances_in_five():
    differences = [0.5, -0.6, 1.4, 0.9, -0.2]
    count = statistics.seeds_to_settle(differences, 0, 0.95)
    effect = statistics.mean(differences) / stats.tstd(differences)
    power = stats.nct.sf(stats.t.ppf(0.975, count - 1), count - 1, effect * math.sqrt(count))
    assert 0.78 < power < 0.84


def test_no_number_of_seeds_shows_that_a_change_is_exactly_zero():
    assert statistics.seeds_to_settle([-1, 0, 1], 0, 0.95) is None
