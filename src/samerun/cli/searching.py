"""What the commands `bisect` and `floor` share."""

import functools
from collections.abc import Callable
from typing import Any

import click

from ..workflows.search.space import Options
from . import options

EXIT_CODES = {"found": 0, "same": 0, "flaky": 3, "not-reproduced": 3, "ambiguous": 3}


def trying(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options on how Trials are made. They arrive as `trying`."""

    @click.option("--max-trials", type=click.IntRange(min=1), help="Run no more Trials than this.")
    @click.option(
        "--timeout",
        "timeout_s",
        type=click.FloatRange(0, 10**9, min_open=True),
        metavar="SECONDS",
        help="A Trial that takes longer is stopped.",
    )
    @click.option("--fresh", is_flag=True, help="Use no Trial of an earlier search.")
    @options.inputs
    @options.secrets
    @options.writable
    @options.allow_network
    @options.ignore_metric
    @options.judge_metric
    @options.scrape
    @functools.wraps(command)
    def gathering(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in Options._fields if name in arguments}
        command(trying=Options(**given), **arguments)

    return gathering
