"""An empty or ignored folder of the project that was there when only one of the runs started."""

import posixpath
from collections.abc import Iterator, Mapping

from ....model.change import Change, SetupPart, Suspicion
from ....model.paths import is_within, path_and_parents, relative
from ....model.setup import Setup
from ..pair import SetupPair, change
from . import ChangeKind


def find(pair: SetupPair) -> Iterator[Change]:
    if pair.is_now or not (lone := one_sided_folders(pair.a, pair.b)):
        return
    written = [
        relative(side.absolute(o.path), side.absolute("."))
        for side in pair.sides
        for o in side.outputs
    ]
    for name in lone:
        cleared = None
        if any(is_within(path, name) for path in written):
            cleared = "it holds outputs"
        elif not any(code.has_literal(posixpath.basename(name)) for code in pair.code):
            cleared = "the code of neither run names it"
        # The edit makes the folder, and each of B's that lies in it.
        theirs = (*pair.b.folders, *pair.b.output_folders)
        inner = {folder for folder in theirs if is_within(folder, pair.b.absolute(name))}
        edits = {SetupPart("folder", pair.a.absolute(name)): pair.moved_to_a(sorted(inner))}
        a, b = ("absent", "present") if inner else ("present", "absent")
        yield change("folder", name, a, b, cleared, suspicion=Suspicion.UNKNOWN, edits=edits)


def apply(setup: Setup, values: Mapping[str, list[str]]) -> Setup:
    def untouched(folders: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(f for f in folders if values.keys().isdisjoint(path_and_parents(f)))

    added = (folder for inner in values.values() for folder in inner)
    folders = tuple(sorted((*untouched(setup.folders), *added)))
    return setup._replace(folders=folders, output_folders=untouched(setup.output_folders))


def one_sided_folders(a: Setup, b: Setup) -> list[str]:
    """Their paths within the project. A Trial's record does not list its folders."""
    if any(side.sandbox_variables or not side.project for side in (a, b)):
        return []
    ours, theirs = _unsaved_folders(a), _unsaved_folders(b)
    # Only the root, and the unsaved folders directly in it, are sure to have been listed.
    listed = {"", *(name for name in ours & theirs if "/" not in name)}
    everything = [{relative(f, side.absolute(".")) for f in side.folders} for side in (a, b)]
    lone = (ours - everything[1]) | (theirs - everything[0])
    return sorted(name for name in lone if posixpath.dirname(name) in listed)


def _unsaved_folders(setup: Setup) -> set[str]:
    """A folder that holds code or an input comes and goes with the Changes of those."""
    root = setup.absolute(".")
    files = (*setup.manifests.get(root, ()), *(item.path for item in setup.inputs))
    holding = {folder for name in files for folder in path_and_parents(name)}
    names = {relative(folder, root) for folder in setup.folders if is_within(folder, root)}
    return {name for name in names - holding if posixpath.basename(name) != "__pycache__"}


KIND = ChangeKind("folder", find, apply=apply, position=55)
