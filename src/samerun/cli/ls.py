import typing

import click

from ..model.codec import encode
from ..model.run import Status
from ..render.terminal.ls import listing_text
from ..render.terminal.widgets import show, width
from ..workflows.browse.ls import RunFilter, list_runs
from ..workflows.browse.show import abridged_data
from . import options
from .printing import print_json

_DEFAULT_LIMIT = 20


@click.command(short_help="List the recorded runs.")
@click.option(
    "--status",
    "statuses",
    multiple=True,
    type=click.Choice(typing.get_args(Status), case_sensitive=False),
    help="List only runs with this status. Repeat it to allow several.",
)
@click.option(
    "--tag",
    "tags",
    multiple=True,
    metavar="TAG",
    help="List only runs with this tag. Repeat it to require several.",
)
@click.option("--name", metavar="NAME", help="List only runs with this name; * is a wildcard.")
@click.option(
    "--commit",
    metavar="HASH",
    help="List only runs whose project, or another recorded repository, was at this commit.",
)
@click.option(
    "--sort",
    metavar="METRIC",
    help="Sort by the last value of this metric, lowest first.  [default: by start time, newest "
    "first]",
)
@click.option(
    "--reverse", is_flag=True, help="Reverse the order: oldest first, or highest first with --sort."
)
@click.option(
    "-n",
    "--limit",
    type=options.Number(click.IntRange(1, 10**9)),
    help=f"List at most N runs.  [default: {_DEFAULT_LIMIT}; all with --json]",
)
@click.option(
    "--trials",
    is_flag=True,
    help="Also list trials: the runs that replay, bisect, floor and compare made.",
)
@click.option(
    "--all", "everything", is_flag=True, help="List every run that matches, with no limit."
)
@options.as_json
def command(limit: int | None, everything: bool, as_json: bool, **filters: typing.Any) -> None:
    """List the recorded runs, with the config values that differ between them.

    \b
      samerun ls
      samerun ls --status failed
      samerun ls --tag sweep --sort val_accuracy --reverse

    A * after a commit means that the run had uncommitted changes.
    """
    run_filter = RunFilter(
        **filters, limit=limit or (None if everything or as_json else _DEFAULT_LIMIT)
    )
    listing = list_runs(run_filter)
    if as_json:
        runs = [abridged_data(run) for run in listing.runs]
        print_json({"runs": runs, "gaps": encode(listing.gaps)})
    else:
        show(listing_text(listing, run_filter.sort, width()))
