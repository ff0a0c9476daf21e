"""A script may end without Python's clean-up, in which the last weights get their fingerprint."""

from support.environments import TESTS_OWN
from support.project import gap_text

SCRIPT = """
    import os, sys, torch
    torch.manual_seed(0)
    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    model(torch.ones(1)).backward()
    for _ in range(int(sys.argv[1])):
        optimizer.step()
    {ending}
"""


def diff_of_two_lengths(project, ending):
    project.activate(TESTS_OWN)
    for steps in ("150", "190"):
        project.record(SCRIPT.format(ending=ending), steps)
    return project.json("diff")


def test_the_last_steps_before_os_exit_are_compared(project):
    answer = diff_of_two_lengths(project, "os._exit(os.EX_OK)")
    assert (answer["verdict"], answer["final_model"]) == ("diverged", "different")


def test_a_gap_says_that_the_final_weights_are_missing(project):
    answer = diff_of_two_lengths(project, "os.execlp('true', 'true')")
    assert "the final weights" in gap_text(answer)
