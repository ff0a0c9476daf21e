"""The entry point, and the one place where errors become messages and exit codes."""

import contextlib
import importlib
import io
import os
import signal
import sys

import click

from .. import __version__
from ..model.errors import SamerunError, reason
from ..model.terminal import printable
from ..record.signals import exit_like

_COMMANDS = (
    "run",
    "diff",
    "replay",
    "bisect",
    "floor",
    "compare",
    "report",
    "ls",
    "show",
    "logs",
    "metrics",
    "ranks",
    "env",
    "freeze",
    "pack",
    "export",
    "rm",
    "prune",
    "completion",
)
_BAD_INPUT = 2


class _Commands(click.Group):
    """Imports a command only when it is called, so that `run` pays for none of the others."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__package__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # Or click exits with 1, which is a verdict.
            exit_like(-signal.SIGINT)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="samerun %(version)s")
def samerun() -> None:
    """Record a training run whole, and find out why today's run differs.

    \b
      samerun run --name baseline -- python train.py
      samerun run -- python train.py
      samerun diff baseline last
      samerun replay baseline

    RUN is an id or the start of one, a name, last, last~1, or the path of a run's folder or pack.
    """


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # An arrow must not fail an ASCII terminal.
            stream.reconfigure(errors="replace")
    try:
        try:
            samerun(prog_name="samerun")
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except BrokenPipeError:
        with contextlib.suppress(OSError):  # Or Python complains as it flushes again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    except (SamerunError, OSError) as error:
        print(f"error: {printable(reason(error))}", file=sys.stderr)
        sys.exit(_BAD_INPUT)
