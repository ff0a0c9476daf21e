"""A script may print its score under any name, beside numbers that are no result at all."""

import pytest

from support.project import unjudged

SCRIPT = """
    import argparse, os, time
    parser = argparse.ArgumentParser()
    parser.add_argument("--level", type=float)
    parser.add_argument("--every", type=int, default=1)
    options = parser.parse_args()
    for step in range(0, 4, options.every):
        print(f"INFO {{os.getpid()}} step={{step}} loss=2 {printed} lr=3 time={{os.getpid()}}")
"""
SCORE = "kappa={options.level / 2}"


def record_two(project, printed):
    for level in ("0.9", "0.3"):
        project.record(SCRIPT.format(printed=printed), "--level", level)


def test_a_score_that_differs_stops_the_verdict_from_passing(project):
    record_two(project, SCORE)
    answer = project.json("diff")
    assert (answer["verdict"], unjudged(answer)) == ("unverified", [("kappa", "printed")])
    assert "--scrape kappa" in answer["problem"]
    assert project.json("diff", "--scrape", "kappa")["verdict"] == "diverged"
    text = project.samerun("diff", "--ignore-metric", "kappa", "--exit-code", code=1).stdout
    assert text.startswith("Identical as printed")
    assert "kappa (0.45 → 0.15): printed" in text
    assert "\nSuspects, though they did not change the results" in text


@pytest.mark.parametrize(
    "printed",
    ["worker={os.getpid()}", "level={options.level}", "wait={time.time() % 1000}"],
    ids=["an-id", "a-setting", "from-a-clock"],
)
def test_a_number_that_is_no_score_is_only_listed(project, printed):
    record_two(project, printed)
    answer = project.json("diff")
    assert answer["verdict"] == "identical"
    assert unjudged(answer) == [(printed.partition("=")[0], "printed")]


@pytest.mark.parametrize(
    ("earlier", "verdict"),
    [
        ("[x]", "unverified"),
        ("[x] * int(10 * x)", "unverified"),
        ("[0.25] * int(10 * x)", "identical"),
    ],
    ids=["as-often", "more-often", "only-more-often"],
)
def test_a_later_score_of_the_same_name_does_not_hide_an_earlier_one(project, earlier, verdict):
    script = f"""
        import sys
        x = float(sys.argv[1])
        print("step 1 loss 2")
        for kappa in (*{earlier}, 0.5):
            print(f"kappa: {{kappa}}")
    """
    for level in ("0.9", "0.3"):
        project.record(script, level)
    assert project.json("diff")["verdict"] == verdict


def test_a_column_of_a_table_of_metrics_goes_by_its_title(project):
    script = """
        import sys
        print("loss  step  step_time  kappa")
        print(0.5, 1, float(sys.argv[1]) * 2, sys.argv[1], sep="  ")
    """
    for level in ("0.9", "0.3"):
        project.record(script, level)
    assert unjudged(project.json("diff")) == [("kappa", "printed")]


def test_another_logging_interval_is_no_other_score(project):
    for every in ("1", "2"):
        project.record(SCRIPT.format(printed="kappa={options.every / 4}"), "--every", every)
    assert "kappa" not in (project.json("diff")["problem"] or "")


def test_bisect_does_not_call_such_runs_the_same(project):
    record_two(project, SCORE)
    refused = project.samerun("bisect", "last~1", "last", "--current-env", code=2)
    assert "--scrape kappa" in refused.stderr
    found = project.json("bisect", "last~1", "last", "--current-env", "--scrape", "kappa")
    assert found["verdict"] == "found"


def test_a_number_that_differs_between_repeats_is_no_score(project):
    record_two(project, "fit={int(os.urandom(6).hex(), 16) / 2**48}")
    assert project.json("diff")["verdict"] == "unverified"
    assert project.json("replay", "last", "--current-env")["verdict"] == "identical"
    assert project.json("diff")["verdict"] == "identical"


def test_a_score_that_is_left_to_chance_fails_a_check(project):
    project.record(SCRIPT.format(printed="kappa={__import__('random').random()}"))
    assert project.json("check", "last", code=3)["verdict"] == "unverified"


@pytest.mark.parametrize(
    "line",
    [
        'print("loss {} | Test {:.4f} | Time {:.4f}".format(2, x, time.time()))',
        'print("loss %d | Test %.2f%% | Time %f" % (2, 100 * x, time.time()))',
        'logging.error("loss %d kappa %.4f time %f", 2, x, time.time())',
        'print(f"loss 2 kappa {max(x - 0.5, 0):.4f}")',
        'print("loss 2"), print(f"Test (%): {100 * x:.2f}")',
        'm = dict(folder=time.time(), x=x); print(f"loss 2 kappa {[*dict(m).values()][1]}")',
    ],
    ids=["format", "percent", "logging", "collapsed", "unit", "far-from-a-clock"],
)
def test_a_score_is_found_however_it_is_printed(project, line):
    for level in ("0.9", "0.3"):
        project.record(f"import logging, sys, time\nx = float(sys.argv[1])\n{line}", level)
    assert project.json("diff")["verdict"] == "unverified"


@pytest.mark.parametrize(
    ("before", "after", "name"),
    [
        ("", "Spearman: {x / 2}", "spearman"),
        ("", "kappa: {x if x > 0.5 else 0}", "kappa"),
        ("", "kappa: {x if x > 0.5 else float('nan')}", "kappa"),
        ("", "\\033[92mkappa: {x}\\033[0m", "kappa"),
        ("", "residual: {round(10 * x) / 1e6}", "residual"),
        ("", "kappa: {float('nan')}", None),
        ("", "Top-1 {50 * x + 0.5:.1f}%", "top-1"),
        ("CUDA {x + 12}", "", None),
        ("", "Saved {x} MB", None),
        ("", "Wrote {round(10 * x)} files", None),
        ("", "{'_'.join(['test', 'won'])}: {x / 2}", "test_won"),
    ],
)
def test_a_final_score_on_a_line_of_its_own_counts_too(project, before, after, name):
    script = f"""
        import sys, time
        x = float(sys.argv[1])
        print(f"{before}"), print("step 1 loss 2"), print(f"{after}")
    """
    project.record(script, "0.9"), project.record(script, "0.3")
    answer = project.json("diff")
    expected = ("unverified", [(name, "printed")]) if name else ("identical", [])
    assert (answer["verdict"], unjudged(answer)) == expected
    if name:
        assert project.json("diff", "--scrape", name)["verdict"] == "diverged"


COCO = "Average Precision  (AP) @[ IoU=0.50:0.95 | area=   all | maxDets=100 ] = {x:.3f}"


@pytest.mark.parametrize(
    ("printed", "name", "verdict"),
    [
        ("Got {int(1000 * x)} / 1000 correct ({100 * x:.2f}%)", "correct", "unverified"),
        ("Eval: 16_h1 -> {x:.4f}", "eval_16_h1", "unverified"),
        (COCO, "average_precision_ap_iou", "unverified"),
        ("{x}", "unnamed_number", "unverified"),
        ("| Dev | n |\\n| {x} | 0.5 |", "dev", "unverified"),
        ("{[0.5, x]}", "unnamed_number#2", "unverified"),
        ("Got {int(100 * x)}/100 correct", "got", "unverified"),
        ("准确率: {x}", "准确率", "unverified"),
        ("{time.time()}", "unnamed_number", "identical"),
        ("Evaluation done in {x}", None, "identical"),
        ("12:00:0{x} Test version 1.{x} saved to /runs/{x}", None, "identical"),
    ],
)
def test_a_final_score_needs_no_name_right_before_it(project, printed, name, verdict):
    script = f"""
        import sys, time
        x = float(sys.argv[1])
        print("step 1 loss 2"), print(f"{printed}")
    """
    project.record(script, "0.9"), project.record(script, "0.3")
    answer = project.json("diff")
    assert (answer["verdict"], unjudged(answer)) == (verdict, [(name, "printed")] if name else [])
    assert verdict == "identical" or f"{name}=REGEX" in answer["problem"]


@pytest.mark.parametrize(
    ("titles", "verdict"),
    [('["STS12", "SICK"]', "unverified"), ('os.environ["TITLES"].split()', "identical")],
    ids=["of the script", "from elsewhere"],
)
def test_a_score_in_a_table_counts_if_the_code_has_its_title(project, titles, verdict):
    script = f"""
        import os, sys
        print("step 1 loss 2")
        for row in ({titles}, [sys.argv[1], "70.25"]):
            print("|", " | ".join(row), "|")
    """
    for score in ("75.31", "31.75"):
        project.record(script, score, env={"TITLES": "STS12 SICK"})
    answer = project.json("diff")
    assert (answer["verdict"], unjudged(answer)) == (verdict, [("sts12", "printed")])
