import click

from ..render.terminal.show import run_text
from ..render.terminal.widgets import show
from ..runs.open import open_run
from ..scanning.scanner import SecretScanner
from ..workflows.browse.show import full_data, overview
from . import options
from .printing import print_json


@click.command(short_help="Show what was recorded for one run.")
@options.run_argument
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="List every package, environment variable, file and metric. By default long lists are "
    "shortened.",
)
@options.scrape
@options.as_json
def command(run: str, everything: bool, scrape: tuple[str, ...], as_json: bool) -> None:
    """Show a run's command, code, packages, data, machine and metrics.

    \b
      samerun show
      samerun show baseline --all
      samerun show baseline --scrape kappa

    RUN is a run's name or id, last, last~1 (the one before last), or the path of a pack. The
    default is last.
    """
    run_overview = overview(open_run(run), scrape)
    if run_overview.cells:  # They are code, and so are masked as a patch is.
        run_overview = run_overview._replace(cells=SecretScanner().record(run_overview.cells))
    if as_json:
        print_json(full_data(run_overview))
    else:
        show(run_text(run_overview, everything=everything))
