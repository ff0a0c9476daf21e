"""Tries the samerun on PATH on public training projects, and prints one table."""

import argparse
import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from case import CASES, Case, load_case
from project import BrokenCaseError, Project
from questions import QUESTIONS, Answer
from training import Facts, train_all


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/corpus", description=__doc__)
    parser.add_argument("clones", type=Path, help="a folder of clones, named as their repositories")
    parser.add_argument("cases", nargs="*", help="names in corpus/cases, or files; by default all")
    parser.add_argument("--work", type=Path, default=Path(".corpus"), help="where the cases run")
    parser.add_argument("--resume", action="store_true", help="keep the runs and answers in --work")
    parser.add_argument(
        "--ask", action="append", choices=QUESTIONS, help="ask only this, even if it has an answer"
    )
    options = parser.parse_intermixed_args()
    known = {path.stem: path for path in sorted(CASES.glob("*.toml"))}
    try:
        cases = [load_case(known.get(name, Path(name))) for name in options.cases or known]
    except (OSError, ValueError, TypeError, KeyError) as error:
        parser.error(f"cannot read a case: {error}; the cases are {', '.join(known)}")
    clones = {case.name: options.clones.resolve() / case.repository.split("/")[1] for case in cases}
    if missing := {case.repository for case in cases if not clones[case.name].exists()}:
        parser.error(f"clone these into {options.clones}: {', '.join(sorted(missing))}")

    answers = {}
    for number, case in enumerate(cases, start=1):
        print(f"{case.name} ({number} of {len(cases)})", file=sys.stderr)
        project = Project(case, options.work.resolve() / case.name)
        try:
            facts = _facts(project, clones[case.name], resume=options.resume)
            answers[case.name] = _answers(project, facts, options.ask)
        except BrokenCaseError as error:
            print(f"  the case is broken: {error}", file=sys.stderr)
    print(table(cases, answers))
    marks = {answer.mark for given in answers.values() for answer in given.values()}
    return 0 if len(answers) == len(cases) and marks == {"right"} else 1


def _facts(project: Project, clone: Path, *, resume: bool) -> Facts:
    saved = project.folder / "facts.json"
    if not (resume and saved.exists()):
        project.set_up(clone)
        saved.write_text(json.dumps(train_all(project)))
    return Facts(*json.loads(saved.read_text()))


def _answers(project: Project, facts: Facts, asked: Sequence[str] | None) -> dict[str, Answer]:
    saved = project.folder / "answers.json"
    earlier = json.loads(saved.read_text()) if saved.exists() else {}
    answers = {question: Answer(*fields) for question, fields in earlier.items()}
    for question in asked or [question for question in QUESTIONS if question not in answers]:
        answers[question] = QUESTIONS[question](project, facts)
        print(f"  {question}: {_cell(answers[question])}", file=sys.stderr)
        saved.write_text(json.dumps(answers))
    return answers


def table(cases: Sequence[Case], answers: Mapping[str, Mapping[str, Answer]]) -> str:
    rows = [["Project", "Cause", *QUESTIONS], ["---"] * (len(QUESTIONS) + 2)]
    for case in cases:
        given = answers.get(case.name, {})
        cells = (_cell(given[key]) if key in given else "not run" for key in QUESTIONS)
        rows.append([f"{case.repository}: {case.about}", case.cause.kind, *cells])
    right = [key for given in answers.values() for key in given if given[key].mark == "right"]
    rows.append([f"Right, of {len(cases)}", "", *(str(right.count(key)) for key in QUESTIONS)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(answer: Answer) -> str:
    return answer.said if answer.mark == "right" else f"**{answer.mark}: {answer.said}**"


if __name__ == "__main__":
    sys.exit(main())
