import sys

import click

from ..render.terminal.ranks import ranks_data, ranks_text
from ..render.terminal.widgets import show
from ..runs.open import open_run
from ..workflows.ranks.ranks import check_ranks
from . import options
from .printing import print_json


@click.command(short_help="Check the ranks of a distributed run for problems.")
@options.run_argument
@options.attempt
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="Give each rank its own line, and show long lists in full. By default, more than 16 ranks"
    " are grouped.",
)
@click.option(
    "--exit-code",
    is_flag=True,
    help="Exit with 1 if the ranks differ or one is missing. By default the exit code is 0 in both"
    " cases.",
)
@options.as_json
def command(
    run: str, attempt: int | None, everything: bool, exit_code: bool, as_json: bool
) -> None:
    """List the nodes and ranks of a distributed run, and report problems among them.

    \b
      samerun ranks
      samerun ranks baseline --attempt 1

    It reports ranks whose code, packages, settings or weights differ from the others', ranks that
    left no record, the rank that failed first, and a slow rank that the others wait for.

    RUN is a run's name or id, last, last~1 (the one before last), or the path of a pack. The
    default is last.
    """
    report = check_ranks(open_run(run), attempt)
    if as_json:
        print_json(ranks_data(report))
    else:
        show(ranks_text(report, everything=everything))
    if exit_code and report.has_findings:
        sys.exit(1)
