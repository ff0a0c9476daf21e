import pytest

from samerun.analysis.results.step_limit import step_limit_of
from samerun.model.metrics import Series


def series(steps):
    made = Series("logged")
    for step in steps:
        made.add(step, 1.0)
    return made


@pytest.mark.parametrize(
    ("steps", "count"),
    [
        (range(100), 10),
        (range(1, 101), 10),
        (range(0, 100, 5), 2),
        (range(5, 100, 5), 2),
        (range(500, 5000, 500), 1),
        ([step // 2 for step in range(100)], 20),
        ([step % 4 for step in range(100)], 10),
        (range(3), 3),
    ],
)
def test_the_first_ten_steps_hold_so_many_points(steps, count):
    assert step_limit_of({"loss": series(steps)}, 10).counts == {"loss": count}


def test_a_metric_that_counts_epochs_does_not_hold_the_trial_up():
    limit = step_limit_of({"loss": series(range(1000)), "val_loss": series(range(10))}, 10)
    assert not limit.is_reached({"loss": series(range(10))})
    assert limit.is_reached({"loss": series(range(11))})
