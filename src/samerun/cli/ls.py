import sys
import typing

import click

from ..model.errors import SamerunError
from ..model.run import Status
from ..record.core.status_line import status_line
from ..render.terminal.ls import listing_data, listing_text, write_csv
from ..render.terminal.widgets import show, width
from ..workflows.browse.ls import Query, list_runs, split_keys
from . import options
from .printing import print_json, print_warnings

_DEFAULT_LIMIT = 20


@click.command(short_help="List the recorded runs.")
@click.option(
    "--where",
    multiple=True,
    metavar="'KEY OP VALUE'",
    help="List only runs that meet this condition. OP is =, !=, <, <=, >, >=, ~ (contains) or !~. "
    "Repeat it to require several.",
)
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
    "--columns",
    multiple=True,
    metavar="KEY,KEY",
    callback=lambda _context, _option, given: split_keys(given),
    help="Show these keys; * is a wildcard.  [default: a metric, and the config keys that differ]",
)
@click.option(
    "--group-by",
    multiple=True,
    metavar="KEY",
    callback=lambda _context, _option, given: split_keys(given),
    help="List a group for each value of this key, with the mean and standard deviation of its "
    "metrics. Can be repeated.",
)
@click.option(
    "--sort",
    metavar="KEY",
    help="Sort by this metric or other key, lowest first.  [default: by start time, newest first]",
)
@click.option(
    "--reverse", is_flag=True, help="Reverse the order: oldest first, or highest first with --sort."
)
@click.option(
    "-n",
    "--limit",
    type=options.Number(click.IntRange(1, 10**9)),
    help=f"List at most N runs or groups.  [default: {_DEFAULT_LIMIT}; all with --json or --csv]",
)
@click.option(
    "--trials",
    is_flag=True,
    help="Also list trials: the runs that replay, bisect, floor and compare made.",
)
@click.option(
    "--all", "everything", is_flag=True, help="List every run that matches, with no limit."
)
@click.option(
    "--csv", "as_csv", is_flag=True, help="Print CSV, by default with every config key and metric."
)
@options.as_json
def command(
    limit: int | None, everything: bool, as_csv: bool, as_json: bool, **asked: typing.Any
) -> None:
    """List the recorded runs, with the config values that differ between them.

    \b
      samerun ls
      samerun ls --status failed
      samerun ls --tag sweep --sort val_accuracy --reverse
      samerun ls --where 'optim.lr < 0.01' --where 'started > 3 days ago'
      samerun ls --group-by optim.lr --columns 'val_*' --csv

    A KEY is a config key such as optim.lr, a metric (its last value), a package such as
    packages.torch, or one of: id, name, status, group, tags, note, started, ended, duration_s,
    commit, branch, dirty, command, host, user, exit_code, error, parent. If a name has several
    meanings, write config.NAME or metrics.NAME.

    A * after a commit means that the run had uncommitted changes.
    """
    if as_csv and as_json:
        raise SamerunError("give either --csv or --json")
    limit = limit or (None if everything or as_json or as_csv else _DEFAULT_LIMIT)
    with status_line() as progress:
        listing = list_runs(Query(**asked, limit=limit), progress)
    if as_json:
        print_json(listing_data(listing))
    elif as_csv:
        write_csv(listing, sys.stdout)
        print_warnings(listing.gaps)
    else:
        show(listing_text(listing, width()))
