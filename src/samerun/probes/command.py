"""Runs another program with a time limit, so that it cannot hold up a run."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence

from ..model.errors import SamerunError

DEFAULT_TIME_LIMIT_S = 10.0
_ERROR_WORDS = 120
#: Set, to the empty string, in a process that must not be recorded. See `LaunchContext`.
_NOT_RECORDED = {"SAMERUN_LAUNCH": ""}


class ProbeError(SamerunError):
    """A probe could not find its answer."""


class CommandTimeoutError(ProbeError):
    """A program did not end within its time limit."""


def time_limit_s() -> float:
    try:
        return float(os.environ["SAMERUN_PROBE_TIMEOUT"])
    except (KeyError, ValueError):
        return DEFAULT_TIME_LIMIT_S


def run_command(
    command: Sequence[str],
    *,
    cwd: str | None = None,
    variables: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    exit_codes: tuple[int, ...] = (0,),
    limit_s: float | None = None,
    stderr: int = subprocess.PIPE,
) -> bytes:
    """Returns the command's standard output. `limit_s` is by default a probe's time limit.

    Any exit code but `exit_codes` raises `ProbeError`, with the end of its standard error unless
    that goes to the descriptor `stderr`.
    """
    program, limit_s = os.path.basename(command[0]), limit_s or time_limit_s()
    try:
        child = subprocess.Popen(
            command,
            cwd=cwd,
            env={**(os.environ if variables is None else variables), **_NOT_RECORDED},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,
        )
    except OSError as error:
        raise ProbeError(f"{program} cannot be run: {error.strerror}") from None
    try:
        output, errors = child.communicate(stdin, limit_s)
    except subprocess.TimeoutExpired:
        raise CommandTimeoutError(f"{program} did not answer within {limit_s:g} s") from None
    finally:
        if child.returncode is None:
            _kill(child)
    if child.returncode not in exit_codes:
        message = last_words((errors or b"").decode(errors="replace"))
        raise ProbeError(message or f"{program} ended with code {child.returncode}")
    return output


def last_words(errors: str) -> str:
    return " ".join(errors.split()[-_ERROR_WORDS:])


def _kill(child: "subprocess.Popen[bytes]") -> None:
    """Waits only briefly, since a process that is stuck in a driver outlives even SIGKILL."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        os.killpg(child.pid, signal.SIGKILL)
        child.wait(1)
    for pipe in (child.stdin, child.stdout, child.stderr):
        if pipe is not None:
            with contextlib.suppress(OSError):
                pipe.close()
