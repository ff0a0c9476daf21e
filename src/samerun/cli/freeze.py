import typing

import click

from ..model.codec import encode
from ..record.core.channel import print_notice
from ..runs.open import open_run
from ..workflows.env.freeze import FreezeFormat, freeze
from . import options


@click.command()
@options.run_argument
@click.option(
    "--format",
    "form",
    type=click.Choice(typing.get_args(FreezeFormat), case_sensitive=False),
    default="requirements",
    show_default=True,
    help="pylock asks your package indexes for addresses and hashes.",
)
@options.as_json
def command(run: str, form: FreezeFormat, as_json: bool) -> None:
    """Print a run's exact packages for an installer.

    \b
      samerun freeze baseline > requirements.txt
      samerun freeze --format pylock > pylock.toml
      samerun freeze --format conda > conda.txt
    """
    frozen = freeze(open_run(run), form)
    if as_json:
        options.print_json({"text": frozen.text, "gaps": encode(frozen.gaps)})
        return
    print(frozen.text, end="", flush=True)
    for gap in frozen.gaps:
        print_notice(f"warning: {gap.what}: {gap.why}")
