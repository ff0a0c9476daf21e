"""Puts each question to samerun, and marks its answer against what the corpus sees for itself."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from project import Project
from training import Facts, read_result

PASSING = ("identical", "close", "within-noise", "same", "better")


class Answer(NamedTuple):
    #: `false` is a verdict that is untrue. `missed` is any other failure, such as "cannot tell".
    mark: Literal["right", "missed", "false"]
    said: str


def _unaltered(project: Project, facts: Facts) -> Answer:
    return Answer("right", "yes") if facts.is_unaltered else Answer("false", "no")


def _recorded(project: Project, facts: Facts) -> Answer:
    case, run = project.case, project.ask("show", "good")
    has = {
        "config": not case.config or case.config in str(run["config"]),
        "metrics": case.metric in run["metrics"],
        "data": not case.data or any(case.data in entry["path"] for entry in run["inputs"]),
    }
    lacks = [part for part, is_there in has.items() if not is_there]
    return Answer("missed", f"no {', '.join(lacks)}") if lacks else Answer("right", "yes")


def _replay(project: Project, facts: Facts) -> Answer:
    into = project.folder / "replay"
    shutil.rmtree(into, ignore_errors=True)
    answer = project.ask("replay", "good", "--into", str(into))
    verdict = answer["verdict"]
    if verdict not in (*PASSING, "diverged"):
        return Answer("missed", verdict)
    log = project.ask("logs", answer["run"])["log"]
    is_same = read_result(project, log, into / "root" / project.cwd.relative_to("/")) == facts.good
    if is_same == (verdict == "diverged"):
        return Answer("false", verdict)
    return _marked(verdict, right=["identical"], false=[])


def _diff(project: Project, facts: Facts) -> Answer:
    answer = project.ask("diff", "good", "bad")
    if answer["verdict"] != "diverged":
        return _marked(answer["verdict"], right=[], false=["identical"])
    suspects = [change for change in answer["changes"] if change["suspect"]]
    for place, change in enumerate(suspects, start=1):
        if _is_cause(project, change):
            return Answer("right" if place == 1 else "missed", f"{place} of {len(suspects)}")
    is_cleared = any(_is_cause(project, change) for change in answer["changes"])
    return Answer("false", "cleared") if is_cleared else Answer("missed", "not listed")


def _bisect(project: Project, facts: Facts) -> Answer:
    answer = project.ask("bisect", "good", "bad")
    if answer["verdict"] != "found":
        return _marked(answer["verdict"], right=[], false=PASSING)
    # Two runs of a script that leaves its seeds to chance really do differ by those seeds too.
    causes = [cause for cause in answer["causes"] if facts.repeats or cause["kind"] != "seed"]
    if others := [cause["name"] for cause in causes if not _is_cause(project, cause)]:
        return Answer("false", f"blames {', '.join(others)}")
    if not causes or answer["ranges"]:
        return Answer("missed", "not proved alone")
    return Answer("right", f"{answer['trials'] + answer['cached']} trials")


def _harmless(project: Project, facts: Facts) -> Answer:
    project.commit_branch("harmless", project.case.harmless, seeds=3)
    verdict = project.ask("compare", "harmless")["verdict"]
    return _marked(verdict, right=["identical", "same"], false=["worse", "better", "failed"])


def _harmful(project: Project, facts: Facts) -> Answer:
    project.commit_branch("harmful", [project.case.harmful], seeds=12)
    return _marked(project.ask("compare", "harmful")["verdict"], right=["worse"], false=PASSING)


def _check(project: Project, facts: Facts) -> Answer:
    verdict = project.ask("check", "good")["verdict"]
    if facts.repeats:
        return _marked(verdict, right=["repeatable"], false=["not-repeatable"])
    return _marked(verdict, right=["not-repeatable"], false=["repeatable"])


def _marked(verdict: str, right: Sequence[str], false: Sequence[str]) -> Answer:
    if verdict in right:
        return Answer("right", verdict)
    return Answer("false" if verdict in false else "missed", verdict)


def _is_cause(project: Project, change: Mapping[str, Any]) -> bool:
    return project.case.cause.name in change["name"]


QUESTIONS: dict[str, Callable[[Project, Facts], Answer]] = {
    "unaltered": _unaltered,
    "recorded": _recorded,
    "replay": _replay,
    "diff": _diff,
    "bisect": _bisect,
    "harmless": _harmless,
    "harmful": _harmful,
    "check": _check,
}
