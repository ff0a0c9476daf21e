import typing

import click

from ..model.codec import encode
from ..model.run import Status
from ..render.terminal.ls import listing_text
from ..render.terminal.widgets import show, width
from ..workflows.browse.ls import RunFilter, list_runs
from ..workflows.browse.show import abridged_data
from . import options

_SHOWN = 20


@click.command()
@click.option(
    "--status",
    "statuses",
    multiple=True,
    type=click.Choice(typing.get_args(Status), case_sensitive=False),
    help="Only runs with this status; may be repeated.",
)
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only runs with all these tags.")
@click.option("--name", help="Only runs with this name; * is a wildcard.")
@click.option("--commit", metavar="HASH", help="Only runs with a source at this commit.")
@click.option("--sort", metavar="METRIC", help="By this metric's last value, lowest first.")
@click.option("--reverse", is_flag=True, help="Highest first, or oldest first.")
@click.option(
    "-n", "--limit", type=click.IntRange(1, 10**9), help=f"How many; {_SHOWN} in a table."
)
@click.option("--trials", is_flag=True, help="Also list replays.")
@click.option("--all", "everything", is_flag=True, help="List every run that matches.")
@options.as_json
def command(limit: int | None, everything: bool, as_json: bool, **filters: typing.Any) -> None:
    """List runs, newest first, with the config values that differ.

    A * after a commit marks uncommitted changes.

    \b
      samerun ls --status failed
      samerun ls --tag sweep --sort val_accuracy --reverse
    """
    query = RunFilter(**filters, limit=limit or (None if everything or as_json else _SHOWN))
    listing = list_runs(query)
    if as_json:
        runs = [abridged_data(found) for found in listing.runs]
        options.print_json({"runs": runs, "gaps": encode(listing.gaps)})
    else:
        show(listing_text(listing, query.sort, width()))
