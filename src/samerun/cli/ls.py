import click

from ..model.codec import encode
from ..render.runs import listing_text
from ..render.terminal import show
from ..workflows.show import abridged_data, list_runs
from . import options

_SHOWN = 20


@click.command()
@click.option("--all", "everything", is_flag=True, help=f"List more than the latest {_SHOWN}.")
@options.as_json
def command(everything: bool, as_json: bool) -> None:
    """List the runs, newest first. A * marks a commit with uncommitted changes."""
    listing = list_runs(None if everything or as_json else _SHOWN)
    if as_json:
        runs = [abridged_data(found) for found in listing.runs]
        options.print_json({"runs": runs, "gaps": encode(listing.gaps)})
    else:
        show(listing_text(listing))
