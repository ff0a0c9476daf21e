"""Scripts that log every so many seconds, and so at other steps in every run."""

import pytest

from support.environments import TESTS_OWN

#: The file `PACE` stands for the speed of the machine: so many steps take one interval. Like a clock,
#: its size leaves no record.
TRAIN = """
    import os, sys, time, torch, samerun
    pace, scale = os.stat(os.environ["PACE"]).st_size, float(sys.argv[1])
    torch.manual_seed(0)
    model, losses = torch.nn.Linear(3, 1), []
    optimizer = torch.optim.SGD(model.parameters(), lr=float(sys.argv[2]))
    for step in range(1, 121):
        loss = model(torch.randn(4, 3)).square().mean()
        optimizer.zero_grad(), loss.backward(), optimizer.step()
        losses.append(loss.item())
        if step == 1 or step % pace == 0:
            samerun.log({"loss": scale * losses[-1]}, step)
        if step % pace == 0 or step == 120:
            samerun.log({"mean_loss": sum(losses) / len(losses)}, step)
            losses = losses[-1:]
    time.sleep(1 if pace == 2 else 0)
"""


@pytest.fixture
def record(project):
    project.activate(TESTS_OWN)
    project.variables["PACE"] = project.outside / "pace"

    def record(name, pace, scale="1", lr="0.1"):
        project.outside.write({"pace": "." * pace})
        return project.record(TRAIN, scale, lr, flags=["--name", name])

    return record


def reasons(answer):
    return {one["metric"]: one["why"] for one in answer["unjudged"]}


def test_a_replay_on_a_much_slower_machine_is_identical(project, record):
    record("fast", 17)
    project.outside.write({"pace": ".."})
    assert reasons(project.replay("fast", "--current-env")) == {
        "loss": "timer",
        "mean_loss": "timer",
    }
    assert reasons(project.replay("fast", "--current-env", "--steps", "64"))["loss"] == "timer"


def test_only_a_repeat_shows_a_timer_and_it_excuses_nothing_else(project, record):
    record("good", 17), record("harmless", 23, scale="1.0")
    arguments = ("diff", "good", "harmless", "--ignore-metric", "mean_loss")
    assert project.json(*arguments)["verdict"] == "unverified"
    record("again", 19)
    assert project.json(*arguments)["verdict"] == "identical"

    record("scaled", 23, scale="2"), record("slower", 23, lr="0.05")
    assert project.json("diff", "good", "scaled")["divergence"]["metric"] == "loss"
    assert project.json("diff", "good", "slower")["final_model"] == "different"
    assert project.json("diff", "good", "slower")["verdict"] == "diverged"
