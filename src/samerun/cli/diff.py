import sys

import click

from ..model.gap import of_kind
from ..model.result import ComparisonRules
from ..record.core.status_line import status_line
from ..render.terminal.diff import diff_data, diff_text, next_step
from ..render.terminal.widgets import show
from ..workflows.diff.diff import NOW, diff
from . import options
from .printing import print_json

_COULD_NOT_TELL = 3


@click.command(short_help="Show how two runs differ, in results and in setup.")
@click.argument("a", default="last~1", shell_complete=options.complete_diff_side)
@click.argument("b", required=False, shell_complete=options.complete_diff_side)
@click.option(
    "--patch", is_flag=True, help="Also show the changed lines of code and of small input files."
)
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="List every change, with the reason why each one that is not a suspect was ruled out.",
)
@click.option(
    "--exit-code",
    is_flag=True,
    help="Exit with 1 if the results diverged or there is a suspect, and with 3 if the runs could "
    "not be compared. By default the exit code is 0 in both cases.",
)
@options.verdict_options
@options.scrape
@options.as_json
def command(
    a: str,
    b: str | None,
    patch: bool,
    everything: bool,
    exit_code: bool,
    rules: ComparisonRules,
    scrape: tuple[str, ...],
    as_json: bool,
) -> None:
    """Show whether the results of runs A and B differ, and what changed between them.

    \b
      samerun diff                         the last two runs
      samerun diff baseline last --patch   with the changed lines
      samerun diff baseline now            what has changed since that run
      samerun diff theirs.json now         another machine against this one

    The answer starts with the verdict on the metrics and weights. Then come the suspects: the
    changes to code, packages, data, arguments or environment that could affect the result,
    likeliest first. Last come the gaps: what samerun could not record or check.

    A defaults to last~1 (the run before last), and B to last. B can be `now`, which stands for
    the code, packages and data as they are at this moment. Either can be a file saved from
    `samerun env --json`.
    """
    if b is None:
        a, b = ("last", NOW) if a == NOW else (a, "last")
    with status_line() as progress:
        result = diff(a, b, patches=patch, scrape=scrape, rules=rules, progress=progress)
    if as_json:
        print_json(diff_data(result))
    else:
        show([*diff_text(result, everything=everything), *next_step(result, (a, b))])
    if exit_code and result.has_findings and not of_kind(result.judgement.gaps, "damaged"):
        sys.exit(1)
    if exit_code and result.judgement.problem:
        sys.exit(_COULD_NOT_TELL)
