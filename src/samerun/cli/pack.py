import click

from ..render.terminal.pack import pack_data, pack_text
from ..render.terminal.widgets import show
from ..runs.open import open_run
from ..workflows.share.pack import pack
from . import options


@click.command(short_help="Put a run into one file, for a colleague.")
@options.run_argument
@click.option("-o", "--output", required=True, metavar="FILE.zip", type=click.Path())
@click.option("--exclude", multiple=True, metavar="NAME", help="Leave a file out; * is a wildcard.")
@options.as_json
def command(run: str, output: str, exclude: tuple[str, ...], as_json: bool) -> None:
    """Put a run, its code and its small inputs into one zip file.

    Whoever has the file can show, diff and replay it. A run with a secret in it is refused.

    \b
      samerun pack baseline -o baseline.zip
      samerun pack -o run.zip --exclude 'tests/*'
    """
    with options.interruptible():
        packed = pack(open_run(run), output, exclude)
    if as_json:
        options.print_json(pack_data(packed))
    else:
        show(pack_text(packed))
