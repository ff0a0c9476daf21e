import os
import sys

import click

from ..model.codec import encode
from ..runs.logs import log_of
from ..runs.open import open_run
from ..text.ansi import strip_control_codes
from . import options


@click.command()
@options.run_argument
@click.option("-f", "--follow", is_flag=True, help="Go on printing until the run ends.")
@click.option(
    "-n", "--tail", type=click.IntRange(0, 10**9), help="Begin with only the last N lines."
)
@click.option("--rank", type=click.IntRange(min=0), help="Only what this rank printed from Python.")
@options.attempt
@options.as_json
def command(
    run: str, follow: bool, tail: int | None, rank: int | None, attempt: int | None, as_json: bool
) -> None:
    """Print what a run printed.

    \b
      samerun logs baseline --tail 20
      samerun logs --follow
    """
    stored = open_run(run)
    chosen = stored.run.attempt(attempt)
    blocks = log_of(stored, chosen, follow=follow, tail=tail, rank=rank)
    if as_json:
        text = "".join(strip_control_codes(block, colours=False) for block in blocks)
        options.print_json({"log": text, "gaps": encode(chosen.gaps)})
        return
    colours = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for block in blocks:
        print(strip_control_codes(block, colours=colours), end="", flush=True)
