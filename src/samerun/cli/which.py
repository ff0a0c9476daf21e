import click

from ..record.core.status_line import status_line
from ..render.terminal.which import which_data, which_text
from ..render.terminal.widgets import show
from ..workflows.browse.which import which
from . import options
from .printing import print_json


@click.command(short_help="Name the runs that wrote or read a file.")
@click.argument("file", type=click.Path())
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="List every run, with replays and other trials. By default the list is shortened, and "
    "has trials only if no other run has the content.",
)
@options.as_json
def command(file: str, everything: bool, as_json: bool) -> None:
    """Name the runs that wrote FILE, and those that read it.

    \b
      samerun which model.pt
      samerun which ~/Downloads/final-v2.pt

    A file is known by its content, so it may have been renamed or copied since. FILE can be a
    folder too.
    """
    with status_line() as progress:
        answer = which(file, progress, trials=everything)
    if as_json:
        print_json(which_data(answer))
    else:
        show(which_text(answer, everything=everything))
