"""The manual's examples run, and its links lead somewhere."""

import re
import shutil

import pytest

from samerun.config.suite_file import parse_suite
from support.environments import CHECKOUT, TESTS_OWN
from support.suites import begin
from support.trackers import Offline

PAGES = ("recording", "diff", "replay", "pack", "everyday", "environment", "metrics", "report")


def examples_of(page):
    blocks = re.findall(
        r"(?ms)^```(sh|python)\n(.*?)^```", (CHECKOUT / f"docs/{page}.md").read_text()
    )
    return [
        ("sh", "-ec", text) if kind == "sh" else ("python", "-c", text) for kind, text in blocks
    ]


def test_the_examples_run_on_the_example_project(project):
    shutil.copytree(CHECKOUT / "examples/digits", project.path, dirs_exist_ok=True)
    project.commit()
    project.activate(TESTS_OWN)
    project.variables["PYTHONPATH"] = shutil.copytree(
        CHECKOUT / "examples/digitprep", project.outside / "prep"
    )
    commands = [command for page in PAGES for command in examples_of(page)]
    assert len(commands) > 10
    for command in commands:
        project.call(*command)
    assert project.json("ls", "--tag", "digits")["runs"][0]["metrics"]["val_accuracy"]["last"] > 0.9


def test_the_examples_of_comparing_run(project):
    begin(project, seeds=[0], own='tags = ["tiny"]')
    for command in examples_of("compare"):
        project.call(*command, env={"PATH": f"{project.variables['PATH']}:{TESTS_OWN.bin}"})
    assert len(project.json("ls", "--trials")["runs"]) == 1
    for page in ("compare", "clusters"):
        (text,) = re.findall(
            r"(?ms)^```toml\n(.*?)^```", (CHECKOUT / f"docs/{page}.md").read_text()
        )
        suite = parse_suite(text.encode(), "samerun.toml")
        assert suite.experiments or suite.engines["slurm"]


def test_the_examples_with_trackers_run(project):
    offline = Offline(project)
    offline.python((CHECKOUT / "examples/integrations/with_step_logger.py").read_text())
    for command in examples_of("integrations"):
        offline.call(*command)
    runs = offline.stored_by("tensorboard", "tensorboard")
    assert {name for run in runs for name in run["metrics"]} > {"loss", "Perf/ModelTFLOPsAvg"}


@pytest.mark.parametrize(
    "page",
    [*sorted(CHECKOUT.glob("*.md")), *sorted(CHECKOUT.glob("docs/*.md"))],
    ids=lambda page: page.name,
)
def test_links_lead_to_a_page_and_a_heading(page):
    for file, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
        text = (page.parent / file).read_text(errors="replace")
        headings = re.findall(r"(?m)^#+ (.*)", text)
        assert anchor in [
            "",
            *(re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings),
        ]


def test_the_reference_lists_every_key_of_every_answer(project):
    begin(project, {"train.py": "print('loss 1')"}, seeds=[0])
    project.record()
    project.record()
    reference = (CHECKOUT / "docs/reference.md").read_text()
    rows = dict(re.findall(r"(?m)^\| `(\w+)` \| (.*) \|$", reference))
    rows["show"] += rows["ls"]
    for command in (
        "ls",
        "show",
        "diff",
        "replay",
        "bisect last~1 last",
        "compare",
        "compare --plan",
        "report last -o ../report.html",
        "pack -o ../run.zip",
        "metrics",
        "ranks",
        "logs",
        "env",
        "freeze",
        "export last --to tensorboard",
        "rm last --dry-run",
        "prune",
    ):
        listed = re.findall(r"`(\w+)`", rows[command.split()[0]])
        assert set(project.json(*command.split())) <= {*listed, "gaps"}
