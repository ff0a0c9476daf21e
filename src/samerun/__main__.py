"""The entry point of `samerun` and of `python -m samerun`."""

import atexit
import gc
import os
import sys


def main() -> None:
    # PYTHONPATH and the working directory are meant for the training code. Their modules must not
    # stand in for the ones that samerun imports.
    try:
        theirs = set(
            map(os.path.abspath, ["", *os.environ.get("PYTHONPATH", "").split(os.pathsep)])
        )
    except FileNotFoundError:
        sys.exit("error: the working directory no longer exists")
    sys.path.sort(key=lambda entry: os.path.abspath(entry) in theirs)

    # A command makes many objects and next to no garbage, so looking for it is time lost.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    from .cli.main import main as command_line

    command_line()


if __name__ == "__main__":
    main()
