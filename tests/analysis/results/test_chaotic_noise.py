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
