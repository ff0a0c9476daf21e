"""A comparison's page, as a browser shows it."""

from samerun.config.suite import Criterion
from samerun.model.change import Change, Commit, History
from samerun.model.gap import Gap
from samerun.render.html import page as html
from samerun.workflows.compare.verdict.records import (
    ComparedRef,
    Comparison,
    ExperimentResult,
    MetricVerdict,
    SeedRun,
)
from samerun.workflows.share.report import build_comparison_page, save
from support.pages import (
    AS_SHOWN,
    HOSTILE,
    figure,
    fits_its_window,
    has_no_foreign_element,
    texts,
    traces,
)

SCRIPT = """
    import sys
    for step in range(3):
        print(f"step {step} loss 1 score {int(sys.argv[1]) + step}")
"""


def written(comparison, folder):
    save(html(build_comparison_page(comparison)), str(folder / "report.html"))
    return folder / "report.html"


def test_the_verdict_comes_first_and_each_side_has_its_spread(project, browse):
    samples = tuple(
        SeedRun(role, seed, project.record(SCRIPT, start)["folder"], hardware=f"{role}'s GPU")
        for role, starts in (("reference", ("10", "12")), ("candidate", ("4", "8")))
        for seed, start in enumerate(starts)
    )
    pairs = (0, 12.0, 6.0), (1, 14.0, 10.0)
    result = MetricVerdict(
        "tiny", Criterion("score", "higher"), "worse", 13, 8, (-6.5, -1.3), pairs
    )
    sides = (
        ComparedRef("main", "a" * 40, "Begin", "b" * 64),
        ComparedRef(".", "c" * 40, "Try", "d" * 64, True),
    )
    finding = ExperimentResult("tiny", "python train.py", (result,), samples)
    page = browse(written(Comparison(*sides, (finding,), 0.95), project.outside))

    assert texts(page, "h1") == ["Worse: the working tree is worse than main on score in tiny"]
    assert texts(page, ".results td")[:5] == ["worse", "13", "8", "−38.5%", "−50% to −10%"]
    facts = ["Try", f"{'c' * 40} with edits", "ddddddd", "candidate's GPU"]
    assert texts(page, "dd") == ["Begin", "a" * 40, "bbbbbbb", "reference's GPU", *facts]
    assert texts(page, "figure h3") == ["score", "loss"]
    assert texts(page, ".more td.number") == ["12", "6", "14", "10"]
    score = figure(page, "score")
    band, *seeds, mean = (t["y"] for t in traces(score) if t["name"] == "candidate")
    assert (band, seeds, mean) == ([4, 5, 6, 10, 9, 8], [[4, 5, 6], [8, 9, 10]], [6, 7, 8])
    assert score.locator(".js-fill").count() == 2

    def colours():
        paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return paper, traces(score)[-1]["line"]["color"]

    light = colours()
    page.get_by_role("button", name="Light / dark").click()
    assert set(colours()).isdisjoint(light)


def test_failures_are_shown_and_all_their_words_stay_text(tmp_path, browse, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "s3cr3t-of-this-shell")
    text = f"{HOSTILE} s3cr3t-of-this-shell"
    side = ComparedRef(text, "a" * 40, text, "b" * 64, is_fork=True)
    samples = (
        SeedRun("reference", 0, str(tmp_path / "gone"), hardware=text),
        SeedRun("candidate", 0, problem=text, log=f"first\n{text}\n", has_failed=True),
    )
    result = MetricVerdict(text, Criterion(text, "lower"), "failed", note=text)
    changes = (
        Change("file", text, "1", "2", detail=text, patch=f"--- a\n+++ b\n@@\n-{text}\n+new\n"),
        Change("variable", text, None, text, suspect=False, cleared=text),
    )
    history = History(text, "a" * 40, "c" * 40, (Commit("c" * 40, text),))
    experiments = (ExperimentResult(text, text, (result,), samples),)
    comparison = Comparison(
        side, side, experiments, 0.95, changes, (history,), (Gap("other", text, text),)
    )
    path = written(comparison, tmp_path)
    assert "s3cr3t" not in path.read_text()

    page = browse(path, viewport={"width": 360, "height": 700}, color_scheme="dark")
    shown = f"{AS_SHOWN} <redacted>"
    assert page.title() == f"Failed: {shown} fails in {shown}"
    assert texts(page, ".failure p") == texts(page, ".note") == [shown]
    assert texts(page, ".failure .log")[0].startswith("first </script><img")
    assert texts(page, ".removed") == [f"-{shown}"]
    assert texts(page, ".commits li") == [f"ccccccc {shown}"]
    own, unread = texts(page, ".gaps li")
    assert own == f"{shown}: {shown}"
    assert unread.startswith(f"the reference's curves of {shown}, seed 0: ")
    assert has_no_foreign_element(page)
    assert fits_its_window(page)
