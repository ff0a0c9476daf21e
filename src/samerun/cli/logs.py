import json
import os
import sys
from collections.abc import Iterable, Iterator

import click

from ..runs.logs import log_of
from ..runs.open import open_run
from ..text.ansi import strip_control_codes
from . import options
from .printing import print_long_json


@click.command(short_help="Print the output of a run.")
@options.run_argument
@click.option("-f", "--follow", is_flag=True, help="Keep printing new output until the run ends.")
@click.option(
    "-n",
    "--tail",
    type=options.Number(click.IntRange(0, 10**9)),
    help="Print only the last N lines.  [default: all lines]",
)
@click.option(
    "--rank",
    type=options.Number(click.IntRange(min=0)),
    metavar="RANK",
    help="Print only what this rank of a distributed run printed from Python.  [default: all "
    "output]",
)
@options.attempt
@options.as_json
def command(
    run: str, follow: bool, tail: int | None, rank: int | None, attempt: int | None, as_json: bool
) -> None:
    """Print what a run wrote to standard output and standard error.

    \b
      samerun logs baseline --tail 20
      samerun logs --follow

    RUN is a run's name or id, last, last~1 (the one before last), or the path of a pack. The
    default is last.
    """
    stored = open_run(run)
    chosen = stored.run.attempt(attempt)
    blocks = log_of(stored, chosen, follow=follow, tail=tail, rank=rank)
    if as_json:
        print_long_json("log", _as_json_string(blocks), chosen.gaps, indent=2)
        return
    colours = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for block in blocks:
        print(strip_control_codes(block, colours=colours), end="", flush=True)


def _as_json_string(blocks: Iterable[str]) -> Iterator[str]:
    yield '"'
    for block in blocks:
        yield json.dumps(strip_control_codes(block, colours=False))[1:-1]
    yield '"'
