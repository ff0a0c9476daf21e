"""Says what interpreter runs it. It must stay valid in every Python from 2.7 on.

It imports nothing that is not loaded already: that is quick, and no module can be hidden from it.
"""

import os
import sys

MARK = "samerun describes"


def describe():  # type: () -> list[str]
    """The fields of a `Python` in order, with the entries of its path as the rest."""
    version, _, build = sys.version.partition(" ")
    implementation = getattr(getattr(sys, "implementation", None), "name", "cpython")
    fields = [version, implementation, sys.executable, sys.prefix, " ".join(build.split())]
    return fields + [os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)]


if __name__ == "__main__":
    if sys.path[0] == "":  # That is the working directory, which only `-c` puts there.
        del sys.path[0]
    text = "\0".join([MARK] + describe() + [""])  # noqa: RUF005
    if sys.version_info >= (3,):
        os.write(1, os.fsencode(text))
    else:
        os.write(1, text)
