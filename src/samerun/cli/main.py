"""The entry point: it starts a command, and turns errors into messages and exit codes."""

import contextlib
import errno
import io
import sys

from ..model.errors import SamerunError, reason
from ..text.ansi import printable
from .interrupts import exit_like_a_signal

_BAD_INPUT = 2


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Printing "→" must not crash on ASCII.
            stream.reconfigure(errors="replace")
    try:
        with exit_like_a_signal():
            try:
                _start(sys.argv[1:])
            finally:
                if sys.stdout:
                    sys.stdout.flush()
    except (SamerunError, OSError) as error:
        if isinstance(error, OSError) and error.errno == errno.ENOMEM:
            raise MemoryError from error
        with contextlib.suppress(OSError):
            print(f"error: {printable(reason(error))}", file=sys.stderr)
        sys.exit(_BAD_INPUT)


def _start(words: list[str]) -> None:
    """The usual `samerun run` does without click, whose import would be a sixth of its cost."""
    if words[:1] == ["run"]:
        from .launching import launch_and_exit, options_if_plain

        if options := options_if_plain(words[1:]):
            launch_and_exit(options)
    from .group import samerun

    samerun(prog_name="samerun")
