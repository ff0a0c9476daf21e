"""The group that lists the commands."""

import importlib

import click

from .. import __version__
from .interrupts import exit_like_a_signal

_COMMANDS = (
    "check",
    "run",
    "diff",
    "replay",
    "bisect",
    "trace",
    "floor",
    "compare",
    "report",
    "ls",
    "ui",
    "show",
    "which",
    "logs",
    "metrics",
    "ranks",
    "env",
    "freeze",
    "pack",
    "export",
    "rename",
    "tag",
    "note",
    "rm",
    "prune",
    "completion",
)


class _LazyGroup(click.Group):
    """Imports a command only when it is called, so that `run` pays for none of the others."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__package__}.{cmd_name}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with exit_like_a_signal():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with exit_like_a_signal():
            return super().invoke(ctx)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="samerun %(version)s")
def samerun() -> None:
    """Record training runs, and find out why two of them give different results.

    \b
      samerun check -- python train.py                  see whether it repeats
      samerun run --name baseline -- python train.py    record a run
      samerun run --name today -- python train.py       record another
      samerun diff baseline today                       list what changed
      samerun bisect baseline today                     find the cause
      samerun replay baseline                           run the old one again

    Where a command takes a run, give its name, its id or the start of the id, last, last~1 (the
    one before last), or the path of its folder or of a pack.

    Runs are kept in the store: .git/samerun, or .samerun outside a git repository, or
    $SAMERUN_DIR if that is set.

    Use `samerun COMMAND --help` for a command's examples and options.
    """
