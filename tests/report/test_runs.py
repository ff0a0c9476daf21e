"""`samerun report`, as a browser shows it."""

import pytest

from support.pages import (
    AS_SHOWN,
    HOSTILE,
    figure,
    fits_its_window,
    has_no_foreign_element,
    hover_text,
    texts,
    traces,
)
from support.project import SAMERUN, wait_for

SCRIPT = """
    import samerun
    with samerun.start(config={"rate": RATE, "layers": 2}) as run:
        for step in range(5):
            run.log({"Perf/time": 1, "norm": 1, "loss": 1 + RATE * step}, step=step)
"""


def report(project, *runs, **options):
    project.samerun("report", *runs, "-o", "../report.html", **options)
    return project.outside / "report.html"


def test_a_run_is_set_against_the_first_even_if_that_is_a_pack(api, browse):
    api.record(SCRIPT.replace("RATE", "0.5"), flags=["--name", "old"])
    api.samerun("pack", "-o", "../old.zip")
    api.samerun("rm", "old", "--yes")
    new = api.record(SCRIPT.replace("RATE", "0.25"), flags=["--name", "new"])
    answer = api.json("report", "../old.zip", "new", "last", "-o", "../report.html")
    path = api.outside / "report.html"
    assert (answer["report"], answer["runs"][1:], answer["gaps"]) == (str(path), [new["id"]], [])

    page = browse(path)
    assert texts(page, "h1") == ["loss diverged at step 1: 1.5 → 1.25"]
    assert texts(page, "figure h3") == ["loss", "norm", "Perf/time"]
    loss = figure(page, "loss")
    assert [(trace["name"], trace["y"]) for trace in traces(loss)] == [
        ("old", [1, 1.5, 2, 2.5, 3]),
        ("new", [1, 1.25, 1.5, 1.75, 2]),
    ]
    assert loss.locator(".js-line").first.bounding_box()["width"] > 200
    assert texts(page, "tbody tr")[-1] == "rate config0.50.25"
    assert "1 + 0.25 * step" in texts(page, ".patch .added")[-1]
    assert page.get_by_text(new["sources"][0]["commit"]).count() == 2

    page.get_by_role("button", name="old").click()
    assert [trace["name"] for trace in traces(loss)] == ["new"]
    loss.get_by_role("button", name="log").click()
    assert loss.locator(".plot").evaluate("plot => plot.layout.yaxis.type") == "log"


def test_hostile_names_stay_text_and_secrets_stay_out(api, browse):
    script = f"""
        import samerun
        name = {HOSTILE!r}
        with samerun.start(name=name, config={{name: name}}) as run:
            for step in range(3):
                run.log({{name: step, "once": 1}} if step else {{name: step, "loss": 1}})
            print(name, "s3cr3t-known-only-later")
            raise ValueError(name)
    """
    api.commit(HOSTILE.replace("\x1b", ""), {"train.py": "import samerun; samerun.start()"})
    api.call("python", "train.py")
    api.write({"train.py": script})
    api.run(code=1)
    path = report(api, "last~1", "last", env={"HF_TOKEN": "s3cr3t-known-only-later"})
    assert "s3cr3t" not in path.read_text()

    page = browse(path, viewport={"width": 360, "height": 700})
    assert hover_text(figure(page, AS_SHOWN)).startswith(AS_SHOWN)
    assert AS_SHOWN in texts(figure(page, "loss"), ".xtick")
    assert f"ValueError: {AS_SHOWN}".removesuffix(" \\x1b[1m") in texts(page, "dd")
    assert "<redacted>" in texts(page, ".log")[0]
    assert has_no_foreign_element(page)
    assert fits_its_window(page)


def test_spikes_and_what_is_not_finite_are_seen_in_a_long_curve(api, browse):
    api.record("""
        import samerun
        odd = {777: 50.0, 9000: float("nan"), 9001: float("nan"), 15_000: -float("inf")}
        with samerun.start() as run:
            for step in range(20_000):
                run.log({"loss": odd.get(step, 1.0)})
            for value in (1e308, 1e308, -1e308):
                run.log({"huge": value, "lost": float("nan")})
    """)
    page = browse(report(api, "last"))
    loss = figure(page, "loss")
    line, marks = traces(loss)
    assert len(line["x"]) < 1300
    assert line["y"][line["x"].index(777)] == 50
    assert (marks["x"], marks["text"]) == ([9000, 15_000], ["NaN", "-Infinity"])
    assert "NaN at step 9000, and 2 more points not finite" in loss.inner_text()
    assert figure(page, "lost").locator(".point").count() == 3
    assert traces(figure(page, "huge"))[0]["y"] == [1e308, 1e308, -1e308]


def test_any_of_thousands_of_metrics_can_be_found(api, browse):
    api.record("""
        import samerun
        with samerun.start() as run:
            for step in range(3):
                run.log({f"layer {n}": n + step for n in range(2000)})
    """)
    page = browse(report(api, "last"))
    assert texts(page, "summary") == ["1,994 more metrics"]
    page.locator("summary").click()
    page.locator("input").fill("LAYER 1234")
    assert traces(figure(page, "layer 1234"))[0]["y"] == [1234, 1235, 1236]
    assert page.locator(".plot .plot-container").count() < 40


def test_a_running_run_with_no_metrics_gives_a_small_page(project, browse):
    project.write({"train.py": "open('../ready', 'w'); input()"})
    project.start(SAMERUN, "run", "--", "python", "train.py", stdin=-1)
    wait_for((project.outside / "ready").exists)
    path = report(project, "last")
    assert path.stat().st_size < 50_000
    page = browse(path)
    assert texts(page, "header .badge") == ["running"]
    assert page.get_by_text("No metric was logged or printed.").is_visible()


@pytest.mark.parametrize(
    ("output", "error"),
    [
        ("README.md", "README.md exists, and is not an HTML file"),
        (".git", ".git exists, and is not an HTML file"),
        ("nowhere/report.html", "there is no folder nowhere"),
    ],
)
def test_a_wrong_place_is_refused(project, output, error):
    assert error in project.samerun("report", "last", "-o", output, code=2).stderr
    assert project.git("status", "--short") == ""


def test_a_report_in_the_project_is_no_change_to_its_code(project):
    project.variables["PYTHONHASHSEED"] = "0"
    project.record("print('loss=1')")
    project.samerun("report", "last", "-o", "report.html")
    project.record()
    assert project.json("diff")["changes"] == []
