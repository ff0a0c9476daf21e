import sys

import click

from ..render.terminal.ranks import ranks_data, ranks_text
from ..render.terminal.widgets import show
from ..runs.open import open_run
from ..workflows.ranks.ranks import check_ranks
from . import options


@click.command(short_help="List a distributed run's ranks, and say what is wrong.")
@options.run_argument
@options.attempt
@click.option("--all", "everything", is_flag=True, help="Give each rank a line of its own.")
@click.option("--exit-code", is_flag=True, help="Exit with 1 if ranks differ or one is missing.")
@options.as_json
def command(
    run: str, attempt: int | None, everything: bool, exit_code: bool, as_json: bool
) -> None:
    """List a distributed run's nodes and ranks, and say what is wrong among them.

    That is a rank unlike the rest, a missing one, the one that failed first, and a straggler.

    \b
      samerun ranks
      samerun ranks baseline --attempt 1
    """
    health = check_ranks(open_run(run), attempt)
    if as_json:
        options.print_json(ranks_data(health))
    else:
        show(ranks_text(health, everything=everything))
    if exit_code and health.has_findings:
        sys.exit(1)
