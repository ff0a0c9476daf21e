"""What the commands `bisect` and `floor` share."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import click

from ..model.errors import SamerunError
from ..render.replay import question
from ..render.terminal import show
from ..store.pack import is_unpacked
from ..workflows.runs import Stored
from ..workflows.searching.subject import Options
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
    @click.option("--input", "inputs", multiple=True, metavar="PATH[=PLACE]", help="As for replay.")
    @click.option(
        "--secret",
        "secrets",
        multiple=True,
        metavar="OPTION=VALUE",
        callback=options.settings,
        help="As for replay.",
    )
    @click.option(
        "--allow-write",
        "writable",
        multiple=True,
        metavar="PATH",
        type=click.Path(),
        help="As for replay.",
    )
    @options.ignore_metric
    @options.scrape
    @functools.wraps(command)
    def gathering(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in Options._fields if name in arguments}
        command(trying=Options(**given), **arguments)

    return gathering


def ask_about_packs(runs: Iterable[Stored]) -> None:
    if packs := [stored for stored in runs if is_unpacked(stored.folder)]:
        show((part for one in packs for part in question(one, one.run.last)), stderr=True)
        if not options.confirmed("run"):
            raise SamerunError("nothing was run")
