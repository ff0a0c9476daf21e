import typing

import click

from ..model.codec import encode
from ..runs.open import open_run
from ..workflows.env.freeze import FreezeFormat, freeze
from . import options
from .printing import print_json, print_warnings


@click.command(short_help="Print the exact package versions of a run.")
@options.run_argument
@click.option(
    "--format",
    "form",
    type=click.Choice(typing.get_args(FreezeFormat), case_sensitive=False),
    default="requirements",
    show_default=True,
    help="The file format to print. pylock looks up URLs and hashes in your package indexes.",
)
@options.as_json
def command(run: str, form: FreezeFormat, as_json: bool) -> None:
    """Print the exact package versions of a run, in a format that an installer can read.

    \b
      samerun freeze baseline > requirements.txt
      samerun freeze --format pylock > pylock.toml
      samerun freeze --format conda > conda.txt

    RUN is a run's name or id, last, last~1 (the one before last), or the path of a pack. The
    default is last.
    """
    frozen = freeze(open_run(run), form)
    if as_json:
        print_json({"text": frozen.text, "gaps": encode(frozen.gaps)})
        return
    print(frozen.text, end="", flush=True)
    print_warnings(frozen.gaps)
