"""Starts a process of samerun's own without the cost of importing samerun again."""

import contextlib
import gc
import os
import signal
import sys
import tempfile
from collections.abc import Callable, Mapping
from typing import NoReturn


def in_place_of_command(
    main: Callable[[], object], name: str, variables: Mapping[str, str]
) -> Callable[[], NoReturn] | None:
    """A `preexec_fn` with which the child of `Popen` calls `main`, and never starts its command.

    The child is left as the command would find it: with these variables, no signal handlers, and
    no files but its standard streams. `top` shows it by `name`. It is a copy of this process, so
    this process must know no secret that the child may not.

    None where the command must be started after all: macOS's libraries do not survive a fork.
    """

    def start() -> None:
        _start_afresh(name, dict(variables))
        main()

    def run() -> NoReturn:
        # Dropping them would flush text of the parent's, or wait for a thread that is not here.
        code, _old_streams = 1, (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
        try:
            code = _exit_code_of(start)
        finally:  # Or the child would go on with its parent's work.
            os._exit(code)

    return run if sys.platform == "linux" and os.path.isdir("/proc/self/fd") else None


def _start_afresh(name: str, variables: Mapping[str, str]) -> None:
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    os.environ.clear()
    os.environ.update(variables)
    tempfile.tempdir = None
    with contextlib.suppress(OSError), open("/proc/self/comm", "w") as file:
        file.write(name)
    for descriptor, stream in ((1, "stdout"), (2, "stderr")):
        new = os.fdopen(descriptor, "w", buffering=1, errors="backslashreplace", closefd=False)
        vars(sys).update({stream: new, f"__{stream}__": new})
    gc.freeze()  # The parent's objects must never close files whose numbers are by then reused.
    gc.enable()
    # `Popen` waits for one of these to close, and then takes its command for started.
    os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)


def _exit_code_of(main: Callable[[], object]) -> int:
    """It reports what `main` raises as Python itself would."""
    try:
        main()
    except SystemExit as end:
        if end.code is None or isinstance(end.code, int):
            return end.code or 0
        print(end.code, file=sys.stderr)
        return 1
    except BaseException as error:
        sys.__excepthook__(type(error), error, error.__traceback__)
        return 1
    return 0
