import pytest

from samerun.model.rank import Rank
from samerun.model.run import Attempt, Ending
from samerun.model.setup import Gpu, Machine, Setup
from samerun.trials.resources import resources_of


@pytest.mark.parametrize(
    ("variables", "devices", "gpus_there", "cpus", "gpus"),
    [
        ({}, [], 0, 128, 0),
        ({"OMP_NUM_THREADS": "4"}, ["cpu", "cpu"], 8, 8, 0),
        ({"OMP_NUM_THREADS": "500"}, ["cuda:0"], 8, 128, 1),
        ({"OMP_NUM_THREADS": "1"}, ["cuda:0"] * 4, 8, 4, 4),
        ({"OMP_NUM_THREADS": "1"}, ["cuda:0"] * 4, 1, 4, 1),
        ({}, [], 8, 128, 1),
        ({"CUDA_VISIBLE_DEVICES": "2,3"}, [], 8, 128, 2),
        ({"CUDA_VISIBLE_DEVICES": ""}, [], 8, 128, 0),
    ],
)
def test_a_trial_asks_for_what_its_run_used(variables, devices, gpus_there, cpus, gpus):
    machine = Machine(cpu_affinity=128, gpus=(Gpu("H100"),) * gpus_there)
    ranks = tuple(Rank(n, "host", n, device=device) for n, device in enumerate(devices))
    setup = Setup(machine=machine, variables=variables)
    resources = resources_of(Attempt(1, 100.0, Ending("finished", time=3700.0), setup, ranks=ranks))
    assert resources == (cpus, gpus, None, 4.5 * 3600)


def test_a_run_that_left_no_ending_sets_no_time_limit():
    assert resources_of(Attempt(1, 100.0, Ending("crashed"), Setup())).time_limit_s is None
