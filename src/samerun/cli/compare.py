import contextlib
import sys
from typing import Any

import click

from ..model.errors import SamerunError, reason
from ..model.gap import Gap
from ..render.html import page
from ..render.terminal.compare import compare_data, compare_markdown, compare_text
from ..render.terminal.compare_plan import fork_question, plan_data, plan_text
from ..render.terminal.compare_progress import board_display
from ..render.terminal.widgets import show
from ..scanning.scanner import SecretScanner
from ..workflows.compare.compare import Request, contest
from ..workflows.share.report import build_comparison_page, check_report_path, save
from . import options

_EXIT_CODES = {"failed": 1, "worse": 1, "inconclusive": 3}


@click.command(short_help="Say whether a branch makes training worse.")
@click.argument("ref", default=".")
@click.option("--against", metavar="REF", help="The reference.  [default: the default branch]")
@click.option("--only", multiple=True, metavar="NAME_OR_TAG", help="Only these experiments.")
@click.option("--fresh", is_flag=True, help="Take no run from the store.")
@click.option("--plan", is_flag=True, help="Only say what would run, and why.")
@click.option("--current-env", is_flag=True, help="Install nothing: use the active environment.")
@click.option(
    "--pass-env", "passed", multiple=True, metavar="NAME", help="Give a fork this secret variable."
)
@options.allow_network
@options.placing
@click.option("-o", "--output", metavar="FILE.html", help="Write the report there.")
@click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
@click.option("--all", "everything", is_flag=True, help="Cut no list short.")
@options.yes
@options.as_json
def command(
    plan: bool,
    output: str | None,
    markdown: bool,
    everything: bool,
    yes: bool,
    as_json: bool,
    **fields: Any,
) -> None:
    """Run the project's suite, from samerun.toml, on REF and on the reference, and judge REF.

    REF is a branch, tag or commit, REMOTE:BRANCH, a fork as OWNER/REPO:BRANCH, or . for the
    working tree, which is the default. Runs that the store has already are not made again.

    Exits with 0 if it is identical, the same or better, 1 if it is worse or failed, 3 if that is
    not known.

    \b
      samerun compare
      samerun compare my-branch --only tiny
      samerun compare someone/project:fix --markdown
      samerun compare v2.0 --against v1.0 --executor slurm
    """
    if markdown and (as_json or plan):
        raise SamerunError(f"--markdown does not go with --{'json' if as_json else 'plan'}")
    if output:
        check_report_path(output)
    request = Request(**fields)
    with options.interruptible(), contextlib.ExitStack() as stack:
        with board_display() as board:
            ready = stack.enter_context(contest(request, board, saves=not plan))
            planned = ready.plan(board, is_confirmed=yes) if plan else None
        if planned:
            options.print_json(plan_data(planned)) if as_json else show(plan_text(planned))
            return
        if ready.forks and not yes:
            show(fork_question(ready.forks, request.passed), stderr=True)
            if not options.confirmed("run"):
                raise SamerunError("nothing was run")
        with board_display() as board:
            comparison = ready.run(board)
    try:
        report = ready.place_report(output)
        save(page(build_comparison_page(comparison)), report)
    except OSError as error:  # The verdict has taken hours, and must not be lost over this.
        gaps = (Gap("other", "the report", f"not written: {reason(error)}"), *comparison.gaps)
        report, comparison = None, comparison._replace(gaps=gaps)
    comparison = SecretScanner().record(comparison)
    if as_json:
        options.print_json(compare_data(comparison, report))
    elif markdown:
        print(compare_markdown(comparison))
    else:
        show(compare_text(comparison, report, everything=everything))
    sys.exit(_EXIT_CODES.get(comparison.verdict, 0))
