"""The logic of `bisect`, with a fake runner."""

import itertools

import pytest

from samerun.model.progress import Progress
from samerun.workflows.bisect.bisect import bisect, plan_bisection
from samerun.workflows.diff.diff import diff
from samerun.workflows.search.space import SearchOptions
from support.fake_runner import MACHINE

NAMES = "abcdef"


def record_both(runner, train):
    """GOOD has a 1 in each of six modules, an argument and a variable, and BAD has a 2."""

    def with_numbers(files, setup):
        numbers = {name: int(files[f"{name}.py"][-1]) for name in NAMES}
        return train({**numbers, "lr": int(setup.command[-1]), "V": int(setup.variables["V"])})

    runner.train = with_numbers
    return [
        runner.record(name, {f"{m}.py": f"x = {n}" for m in NAMES}, "--lr", n, variables={"V": n})
        for name, n in (("good", "1"), ("bad", "2"))
    ]


def bisected(runner, runs, **options):
    plan = plan_bisection(*runs, SearchOptions(**options), None, None)
    return bisect(plan, runner, Progress())


def causes(answer):
    return {change.name for cause in answer.causes for change in cause.blame.changes}


def test_bisect_searches_the_changes_that_diff_shows(runner):
    runs = record_both(runner, lambda n: n["c"])
    plan = plan_bisection(*runs, SearchOptions(), None, None)
    shown = diff("good", "bad", patches=True).changes
    assert len(shown) == len(NAMES) + 2
    assert plan.changes == shown


@pytest.mark.parametrize(
    ("train", "expected"),
    [
        (lambda n: n["e"], {"project/e.py"}),
        (lambda n: n["lr"], {"--lr"}),
        (lambda n: n["V"] + 10 * n["b"], {"V", "project/b.py"}),
        (lambda n: min(n["lr"], n["f"]), {"--lr", "project/f.py"}),
    ],
)
def test_all_causes_are_found_and_nothing_else(runner, train, expected):
    answer = bisected(runner, record_both(runner, train))
    assert (answer.outcome.verdict, causes(answer)) == ("found", expected)
    assert answer.outcome.trials == len(runner.trials)


def test_changes_that_run_only_together_are_not_told_apart(runner):
    def train(n):
        if n["a"] != n["b"]:
            raise RuntimeError("mismatch")
        return n["a"]

    answer = bisected(runner, record_both(runner, train))
    assert (answer.outcome.verdict, causes(answer)) == (
        "ambiguous",
        {"project/a.py", "project/b.py"},
    )


def test_equal_results_need_no_trial(runner):
    assert bisected(runner, record_both(runner, lambda _: 1)).outcome.verdict == "same"
    assert runner.trials == []


def test_a_run_that_never_repeats_is_flaky_and_nothing_is_blamed(runner):
    losses = itertools.count()
    answer = bisected(runner, record_both(runner, lambda _: next(losses)))
    assert (answer.outcome.verdict, answer.causes) == ("flaky", ())


def test_a_second_search_takes_all_its_trials_from_the_cache(runner):
    runs = record_both(runner, lambda n: n["c"])
    first, second = bisected(runner, runs), bisected(runner, runs)
    assert (second.outcome.trials, second.outcome.cached) == (0, first.outcome.trials)
    assert causes(second) == {"project/c.py"}
    assert bisected(runner, runs, fresh=True).outcome.cached == 0


def test_a_search_that_runs_out_of_trials_names_no_cause_and_can_go_on(runner):
    runs = record_both(runner, lambda n: n["f"])
    answer = bisected(runner, runs, max_trials=3)
    assert (answer.outcome.verdict, answer.causes, len(runner.trials)) == ("ambiguous", (), 3)
    assert "project/f.py" in {change.name for change in answer.undecided}
    assert causes(bisected(runner, runs)) == {"project/f.py"}


def test_a_trial_that_differs_on_other_hardware_is_run_again(runner):
    runs = record_both(runner, lambda n: n["c"])
    runner.machines = [MACHINE, MACHINE._replace(cpu="CPU 2")]
    answer = bisected(runner, runs)
    assert [trial.name for trial in runner.trials[:3]] == ["GOOD", "BAD", "BAD, again"]
    assert any("CPU 2" in gap.why for gap in answer.outcome.gaps)
    assert causes(answer) == {"project/c.py"}
