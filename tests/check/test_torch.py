"""`check` on PyTorch: an unseeded model, and an operation that does not repeat."""

import json

import pytest

from support.environments import TESTS_OWN
from support.project import SAMERUN

#: The operator adds its terms in another order each time, as threads that race would.
SCRIPT = """import random, torch
@torch.library.custom_op("demo::racy_sum", mutates_args=())
def racy_sum(x: torch.Tensor) -> torch.Tensor:
    return x[random.SystemRandom().sample(range(len(x)), len(x))].sum(0)
model = torch.nn.Linear(64, 64)
optimizer = torch.optim.SGD(model.parameters(), 0.001)
rows = torch.arange(64 * 64.0).view(64, 64).sin()
for step in range(10_000):
    loss = (model(racy_sum(rows)) - 1).square().mean()
    optimizer.zero_grad(); loss.backward(); optimizer.step()
"""


def check(project):
    done = project.start(SAMERUN, "check", "--json", "--", "python", "train.py")
    stdout, stderr = done.communicate(timeout=1200)
    assert done.returncode == 1, stdout + stderr
    return json.loads(stdout)


def test_an_unseeded_model_and_an_operation_that_does_not_repeat_are_both_named(project):
    project.activate(TESTS_OWN)
    project.write({"train.py": SCRIPT})
    answer = check(project)
    unseeded, operation = answer["sources"]
    assert (unseeded["kind"], unseeded["location"]) == ("unseeded", "train.py:5")
    assert "torch.manual_seed" in unseeded["fix"]
    assert (operation["kind"], operation["location"]) == ("operation", "train.py:9")
    assert "demo.racy_sum" in operation["what"]
    assert (answer["steps"], answer["noise"]["through_step"]) == (32, 32)
    assert 0 < answer["noise"]["size"] < 1e-3


LOADING = """import time, numpy as np, torch
class Noise(torch.utils.data.Dataset):
    def __len__(self): return 8
    def __getitem__(self, _): return np.random.rand(4).astype("float32")
def by_the_clock(_): np.random.seed(time.time_ns() % 2**32)
if __name__ == "__main__":
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    loader = torch.utils.data.DataLoader(Noise(), 2, num_workers=2, worker_init_fn=by_the_clock)
    for batch in (*loader, *loader):
        optimizer.zero_grad(); model(batch).square().mean().backward(); optimizer.step()
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_seed_that_a_loaders_worker_takes_from_the_clock_explains_a_replay(project, method):
    project.activate(TESTS_OWN)
    project.record(
        LOADING.replace("num_workers", f"multiprocessing_context={method!r}, num_workers")
    )
    (seed,) = project.replay("--current-env", verdict="diverged")["unrestored"]
    assert seed["name"] == "numpy.random.seed"
    assert seed["detail"].endswith("train.py:5, in a loader's worker")


def test_check_points_to_that_seed(project):
    project.activate(TESTS_OWN)
    project.write({"train.py": LOADING})
    (source,) = check(project)["sources"]
    assert (source["kind"], source["location"]) == ("unknown", "train.py:5")
    assert "torch.initial_seed() % 2**32" in source["fix"]
