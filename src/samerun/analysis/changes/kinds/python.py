"""Changes to the Python interpreter."""

from collections.abc import Iterator, Mapping

from ....model.change import Change, SetupPart, Suspicion
from ....model.setup import Python, Setup
from ..pair import SetupPair, change
from . import ChangeKind


def find(pair: SetupPair) -> Iterator[Change]:
    a, b = pair.a.python, pair.b.python
    if a is None or b is None:
        return
    edits = {SetupPart("python", "python"): pair.moved_to_a(b)}
    if (old := _release(a)) != (new := _release(b)):
        yield change("python", "python", old, new, suspicion=Suspicion.NUMERIC, edits=edits)
    elif a.build != b.build:
        yield change("python", "build", a.build, b.build, suspicion=Suspicion.UNKNOWN, edits=edits)
    if a.prefix != b.prefix:
        why = "its packages are compared themselves"
        yield change("python", "environment", a.prefix, b.prefix, why, suspicion=Suspicion.UNKNOWN)


def apply(setup: Setup, values: Mapping[str, Python]) -> Setup:
    return setup._replace(python=values["python"])


def _release(python: Python) -> str:
    is_cpython = python.implementation == "cpython"
    return python.version if is_cpython else f"{python.version} {python.implementation}"


KIND = ChangeKind("python", find, apply=apply, position=70)
