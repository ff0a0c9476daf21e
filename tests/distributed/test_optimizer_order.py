"""The order in which optimizers take turns, or hold their parameters, is no part of a result."""

import pytest

from support.environments import TESTS_OWN
from support.project import Project

#: It runs each variant in a fork, so as to import torch only once.
TRAIN = """
    import os, random, samerun, sys, torch, torch._dynamo

    def train(layers, order, *, lr=0.1, together=False):
        torch.manual_seed(0)
        model = torch.nn.Sequential(*(torch.nn.Linear(3, 3) for _ in range(layers)))
        loose = [torch.zeros(3, requires_grad=True) for _ in range(3)]
        parameters = [*model.parameters(), *loose]
        random.Random(order).shuffle(parameters)
        groups = [parameters] if together else [[one] for one in parameters]
        optimizers = [torch.optim.SGD(group, lr=0.1, momentum=0.5) for group in groups]
        for step in range(6):
            x = torch.randn(4, 3)
            (model(x) + loose[0] + x * loose[1] + x * x * loose[2] - 1).square().mean().backward()
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = lr if step > 2 else 0.1
                optimizer.step(), optimizer.zero_grad()
        if together:
            torch.save({"optimizer": optimizer.state_dict()}, os.devnull)

    def threads(*seeds):
        weights = [torch.full([2], float(seed), requires_grad=True) for seed in seeds]
        first, second = (torch.optim.SGD([one], lr=0.1) for one in weights)
        for optimizer in [first] * 5 + [second, first] * 5 + [second] * 5:
            optimizer.param_groups[0]["params"][0].square().sum().backward()
            optimizer.step()

    def many(fifth):
        for start in [1, 2, 3, 4, fifth, *range(10, 45)]:
            weight = torch.full([2], float(start), requires_grad=True)
            weight.sum().backward()
            torch.optim.SGD([weight], lr=0.1).step()

    def folds(*rates):
        for lr in rates:
            train(1, 0, lr=lr, together=True)

    for call in sys.argv[1:]:
        if not os.fork():
            with samerun.start(call):
                eval(call)
            os._exit(0)
        assert not os.wait()[1]
"""
SHAPES = {"few": "2, {}", "more-than-are-recorded": "24, {}", "one": "2, {}, together=True"}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    endings = [(0, ""), (1, ""), (2, ""), (1, ", lr=0.2")]
    calls = [f"train({shape.format(n)}{more})" for shape in SHAPES.values() for n, more in endings]
    with Project(tmp_path_factory.mktemp("order"), TESTS_OWN) as project:
        project.commit(files={"train.py": TRAIN})
        calls += "folds(0.1, 0.2)", "folds(0.2, 0.1)", "threads(1, 2)", "threads(2, 1)"
        project.call("python", "train.py", *calls, "many(5)", "many(6)")
        yield project


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("order", [1, 2])
def test_another_order_is_the_same_result(runs, shape, order):
    answer = runs.json("diff", *(f"train({SHAPES[shape].format(n)})" for n in (0, order)))
    final_model = None if shape == "more-than-are-recorded" else "identical"
    assert (answer["verdict"], answer["final_model"]) == ("identical", final_model)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_a_change_is_found_at_its_step_in_any_order(runs, shape):
    answer = runs.json("diff", f"train({shape.format(0)})", f"train({shape.format(1)}, lr=0.2)")
    assert [answer["divergence"][key] for key in ("first", "optimizer_step")] == [
        "hyperparameters",
        4,
    ]


def test_either_of_two_trainings_side_by_side_may_have_a_head_start(runs):
    assert runs.json("diff", "threads(1, 2)", "threads(2, 1)")["verdict"] == "identical"


def test_one_of_many_optimizers_in_the_same_order_is_not_passed_over(runs):
    assert runs.json("diff", "many(5)", "many(6)")["divergence"]["first"] == "initial-weights"


def test_trainings_that_follow_each_other_keep_their_order(runs):
    assert runs.json("diff", "folds(0.1, 0.2)", "folds(0.2, 0.1)")["verdict"] == "diverged"


def test_trace_blames_no_operation_for_being_in_another_place(project):
    script = """
        import sys, torch
        torch.manual_seed(0)
        model = torch.nn.Linear(3, 2)
        parameters = list(model.parameters())[:: int(sys.argv[1])]
        optimizers = [torch.optim.SGD([one], lr=float(sys.argv[2])) for one in parameters]
        for step in range(3):
            model(torch.ones(3)).square().sum().backward()
            for optimizer in optimizers:
                optimizer.step()
    """
    project.activate(TESTS_OWN)
    project.commit(files={"train.py": script})
    for name, *arguments in (("a", "1", "0.1"), ("b", "-1", "0.2")):
        project.samerun("run", "--name", name, "--", "python", "train.py", *arguments)
    traced = project.samerun("trace", "a", "b", "--current-env", code=3)
    assert "take turns in another order" in traced.stdout
