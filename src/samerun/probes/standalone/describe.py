"""Says what interpreter runs it. It must stay valid in every Python from 2.7 on."""

import os
import sys


def describe():  # type: () -> dict[str, object]
    return {
        "version": sys.version.split()[0],
        "implementation": getattr(getattr(sys, "implementation", None), "name", "cpython"),
        "executable": sys.executable,
        "prefix": sys.prefix,
        "build": " ".join(sys.version.split()[1:]),
        "path": [os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)],
    }


if __name__ == "__main__":
    if sys.path[0] == "":  # That is the working directory, which might have a json.py.
        del sys.path[0]
    import json

    sys.stdout.write("\n" + json.dumps(describe()) + "\n")
