import click

from ..record.core.status_line import status_line
from ..render.terminal.pack import pack_data, pack_text
from ..render.terminal.widgets import show
from ..runs.open import open_run
from ..workflows.share.pack import pack
from . import options
from .interrupts import interruptible
from .printing import print_json


@click.command(short_help="Put a run into one zip file, to share it.")
@options.run_argument
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE.zip",
    type=click.Path(),
    help="The zip file to write.",
)
@click.option(
    "--exclude",
    multiple=True,
    metavar="NAME",
    help="Leave out the files with this name; * is a wildcard. Can be repeated.",
)
@options.as_json
def command(run: str, output: str, exclude: tuple[str, ...], as_json: bool) -> None:
    """Put a run, with its code and small input files, into one zip file called a pack.

    \b
      samerun pack baseline -o baseline.zip
      samerun pack -o run.zip --exclude 'tests/*'

    A colleague can give the pack's path to show, diff or replay in place of a run. If samerun
    finds a secret in the run, such as an API key, it names the file and writes no pack.

    RUN is a run's name or id, last, last~1 (the one before last), or the path of a pack. The
    default is last.
    """
    with interruptible(), status_line() as progress:
        packed = pack(open_run(run), output, exclude, progress)
    if as_json:
        print_json(pack_data(packed))
    else:
        show(pack_text(packed))
