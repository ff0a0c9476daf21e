"""What `samerun run` does once it has its options. None of it needs click."""

import contextlib
import os
import shlex
from typing import NoReturn

from ..model.errors import SamerunError
from ..record.core.channel import print_notice
from ..record.launcher.launcher import LaunchOptions, LaunchOutcome, launch
from ..record.launcher.signals import exit_like
from ..text.ansi import printable


def options_if_plain(words: list[str]) -> LaunchOptions | None:
    """Those of a command line that only labels the run, and so has nothing to check."""
    options = LaunchOptions(command=())
    while True:
        match words:
            case ["--", *command] if command:
                return options._replace(command=tuple(command))
            case ["--name", name, *words]:
                options = options._replace(name=name)
            case ["--group", group, *words]:
                options = options._replace(group=group)
            case ["--tag", tag, *words]:
                options = options._replace(tags=(*options.tags, tag))
            case _:
                return None


def launch_and_exit(options: LaunchOptions) -> NoReturn:
    outcome = launch(options)
    if os.isatty(2):  # A pipe or file gets exactly what the command wrote.
        _report(outcome, options.name)
    exit_like(outcome.returncode)


def _report(outcome: LaunchOutcome, name: str | None) -> None:
    if group := outcome.sweep or outcome.jobs:
        where, job = shlex.quote(f"group = {group}"), "job" if outcome.sweep else "trial"
        print_notice(f"recorded each {job} as a run: samerun ls --where {where}")
    if outcome.sweep:
        return
    from ..workflows.browse.advice import advice_after

    print_notice(
        f"recorded run {os.path.basename(outcome.folder)}" + (f" ({name})" if name else "")
    )
    with contextlib.suppress(SamerunError, OSError):  # The command's exit code comes first.
        for advice in advice_after(outcome.folder):
            print_notice(printable(advice))
