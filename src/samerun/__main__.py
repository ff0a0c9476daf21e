"""The entry point of `samerun` and of `python -m samerun`."""

import atexit
import gc
import os
import sys

_BAD_INPUT = 2
#: `EX_SOFTWARE`. Python itself would exit with 1, which is a verdict on the user's runs.
_OWN_FAULT = 70
_OUT_OF_MEMORY = b"error: samerun ran out of memory, so there is no verdict; "
_REPORT = (
    b"please report it in the issue tracker of the repository that you installed samerun from "
    b"(SAMERUN_TRACEBACK=1 prints the details)\n"
)


def main() -> None:
    try:
        _run()
    except Exception as error:
        try:
            _report(error)
        finally:  # Even the report may find no memory.
            os._exit(_OWN_FAULT)


def _run() -> None:
    # PYTHONPATH and the working directory are meant for the training code. Their modules must not
    # stand in for the ones that samerun imports.
    try:
        theirs = set(
            map(os.path.abspath, ["", *os.environ.get("PYTHONPATH", "").split(os.pathsep)])
        )
    except FileNotFoundError:
        print("error: the working directory no longer exists", file=sys.stderr)
        sys.exit(_BAD_INPUT)
    sys.path.sort(key=lambda entry: os.path.abspath(entry) in theirs)

    # A command makes many objects and next to no garbage, so looking for it is time lost.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    from .cli.main import main as command_line

    command_line()


def _report(error: Exception) -> None:
    """The exception's own message is left out, since it may quote a secret."""
    if os.environ.get("SAMERUN_TRACEBACK"):
        sys.excepthook(type(error), error, error.__traceback__)
        sys.stderr.flush()
    if isinstance(error, MemoryError):
        os.write(2, _OUT_OF_MEMORY)
    else:
        kind = type(error).__name__
        os.write(2, f"error: samerun itself failed with {kind}, so there is no verdict; ".encode())
    os.write(2, _REPORT)


if __name__ == "__main__":
    main()
