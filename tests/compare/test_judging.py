"""What `compare` does with all that differs beside the suite's own metrics."""

from support.searching import bisect, blamed
from support.suites import begin, compare, runs

FOLDS = """
    import sys, samerun
    from settings import SCALE
    fold, seed = map(int, sys.argv[1:])
    samerun.log({"loss": SCALE ** fold + seed / 1000, "recall": SCALE})
"""


def test_every_fold_is_judged_and_what_is_not_in_the_suite_is_named(api):
    command = "python train.py 0 {seed} && python train.py 1 {seed}"
    begin(api, {"train.py": FOLDS}, command=command)
    api.write({"settings.py": "SCALE = 20"})
    answer = compare(api, "--current-env", verdict="worse")
    verdicts = [(result["metric"], result["verdict"]) for result in answer["results"]]
    assert (verdicts, answer["confidence"]) == ([("loss", "identical"), ("loss#2", "worse")], 0.975)
    for form in ((), ("--markdown",)):
        text = api.samerun("compare", "--current-env", *form, code=1).stdout
        assert "recall (1 → 20)" in text.partition("Differs, and was not judged")[2].replace(
            "\\", ""
        )

    pair = runs(answer, "reference")[0], runs(answer, "candidate")[0]
    found = bisect(api, "--current-env", "--metric", "loss", runs=pair)
    assert blamed(found) == [("project/settings.py", None)]
