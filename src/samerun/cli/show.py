import click

from ..render.terminal.show import run_text
from ..render.terminal.widgets import show
from ..runs.open import open_run
from ..workflows.browse.show import full_data, overview
from . import options


@click.command()
@options.run_argument
@click.option("--all", "everything", is_flag=True, help="List every package, variable and file.")
@options.scrape
@options.as_json
def command(run: str, everything: bool, scrape: tuple[str, ...], as_json: bool) -> None:
    """Show what ran, and what came of it.

    \b
      samerun show
      samerun show baseline --scrape f1
    """
    found = overview(open_run(run), scrape)
    if as_json:
        options.print_json(full_data(found))
    else:
        show(run_text(found, everything=everything))
