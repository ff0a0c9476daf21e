"""Noise that soon grows as large as the weights' movement, as that of a ResNet on a GPU does."""

import pytest

from samerun.analysis.results.noise.judge import NoiseTest
from samerun.model.result import ComparisonRules
from samerun.model.weights import SKETCH_LENGTH, Fingerprint, encode_sketches
from support.results import result

#: As a share of the movement, from step 0 on.
NOISE = [0, 0.0004, 0.02, 0.1, 0.2, 0.3, 0.4, 0.5, *[0.7] * 25]


def run(number, apart_at_first=0.0):
    """All runs move along the first axis, and each strays along one of its own."""

    def fingerprint(step):
        sketch = [float(step)] + [0.0] * (SKETCH_LENGTH - 1)
        sketch[number] = step * max(NOISE[step], apart_at_first)
        packed = encode_sketches([tuple(sketch)])
        checksum = f"{step * 100 + number if step else 0:016x}"
        return Fingerprint("optimizer 0", step, ("weight",), checksum, sketches=packed)

    return result({}, [fingerprint(step) for step in range(len(NOISE))])


@pytest.mark.parametrize(
    ("apart", "finding"), [(0, "within"), (0.005, "within"), (0.05, "unsettled")]
)
def test_a_run_that_begins_far_from_its_repeats_is_not_within_their_later_noise(apart, finding):
    test = NoiseTest(
        run(1, apart), run(2), ComparisonRules(), has_suspects=False, repeatable_sides=(1,)
    )
    repeats = map(run, range(3, SKETCH_LENGTH))
    assert test.settle(lambda _: [(1, next(repeats))]).finding == finding


@pytest.mark.parametrize(
    ("level", "spread", "finding"),
    [(0.067, 0.01, "beyond"), (0.045, 0.01, "within"), (0.031, 0.0003, "within")],
    ids=["doubled", "near-the-noise", "slightly-higher"],
)
def test_a_final_score_far_from_the_other_sides_is_no_noise(level, spread, finding):
    def scored(number, side):
        score = (level if side else 0.03) + spread * (number % 4 / 3 - 0.5)
        return result({"test_loss": [score]}, run(number).weights[0])

    test = NoiseTest(
        scored(1, 0), scored(2, 1), ComparisonRules(), has_suspects=True, repeatable_sides=(0, 1)
    )
    for number in range(3, 11):
        test.add(int(number > 6), scored(number, number > 6))
    assert test.settle().finding == finding
