"""Changes to the command line, option by option, and to where the command is started."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ....model.change import Change, SetupPart, Suspicion
from ....model.paths import is_python, relative
from ....model.setup import Setup
from ..command_line import Option, is_rendezvous, merge_options, options_of
from ..pair import LAUNCHERS, OUTPUT_PATH, SetupPair, change, differing
from ..relocation import environment_prefix
from . import ChangeKind

#: The names of the Changes that are of no one option, and the Setup's fields for two of them.
ORDER, WORKING_DIRECTORY, STDIN = "order", "working directory", "standard input"
_FIELDS = {WORKING_DIRECTORY: "cwd", STDIN: "stdin"}


def find(pair: SetupPair) -> Iterator[Change]:
    """An option's edit holds all the options of B, which say where in the command it goes."""
    ours, theirs = options_of(pair.a), pair.moved_to_a(options_of(pair.b))
    taken = []
    for found in _between(pair, pair.a, pair.b):
        if field := _FIELDS.get(found.name):
            value = pair.moved_to_a(getattr(pair.b, field))
            is_same = value == getattr(pair.a, field)
        else:
            value = theirs
            is_same = _values_by_name(ours).get(found.name) == _values_by_name(theirs).get(
                found.name
            )
            taken.append(found.name)
        yield found._replace(edits={} if is_same else {SetupPart("argument", found.name): value})
    merged = merge_options(ours, theirs, taken, in_their_order=False)
    if [option.name for option in merged] != [option.name for option in theirs]:
        cleared = None
        if pair.a.config and pair.a.config == pair.b.config:
            cleared = "both were parsed to the same config"
        elif taken:
            cleared = "the options themselves differ too, and their order seldom matters"
        old, new = (" ".join(option.name for option in side) for side in (ours, theirs))
        edits = {SetupPart("argument", ORDER): theirs}
        yield change("argument", ORDER, old, new, cleared, suspicion=Suspicion.UNKNOWN, edits=edits)


def find_effects(pair: SetupPair) -> Iterator[Change]:
    """Of the commands with which the command, a shell script say, started Python."""
    seen = [(found.a, found.b) for found in _between(pair, pair.a, pair.b)]
    for old, new in () if pair.is_now else zip(pair.a.programs, pair.b.programs, strict=False):
        # Programs that libraries start have paths and ports of the moment in their commands.
        if not (old.runs_own_code and new.runs_own_code):
            continue
        if old.rank != new.rank:
            break
        a, b = _as_started(pair.a, old.command), _as_started(pair.b, new.command)
        for found in _between(pair, a, b):
            if (found.a, found.b) not in seen:
                seen.append((found.a, found.b))
                yield found._replace(detail="given by the command itself")


def _as_started(setup: Setup, command: tuple[str, ...]) -> Setup:
    """An environment's console script is the same wherever that lies, however PATH spells it."""
    script, prefix = posixpath.normpath("".join(command[1:2])), environment_prefix(setup)
    if prefix and posixpath.dirname(script) == f"{prefix}/bin":
        command = (command[0], posixpath.basename(script), *command[2:])
    return setup._replace(command=command)


def apply(setup: Setup, values: Mapping[str, Any]) -> Setup:
    setup = setup._replace(**{_FIELDS[name]: values[name] for name in _FIELDS if name in values})
    if not (taken := [name for name in values if name not in _FIELDS]):
        return setup
    merged = merge_options(
        options_of(setup), values[taken[0]], taken, in_their_order=ORDER in taken
    )
    return setup._replace(command=tuple(word for option in merged for word in option.words))


def _between(pair: SetupPair, a: Setup, b: Setup) -> Iterator[Change]:
    for name, old, new in differing(_arguments(a), _arguments(b)):
        x, y = _as_shown(old), _as_shown(new)
        if old and new and x == y:  # As with `-v` and `-v -v`.
            x, y = (" ".join(" ".join((name, *use)) for use in uses) for uses in (old, new))
        cleared = None
        if name == "command" and is_python(str(x)) and is_python(str(y)):
            cleared = "the interpreters are compared themselves"
        elif name == "-u" and any(side.command[1:2] == ("-u",) for side in (a, b)):
            cleared = "it only switches Python's buffering off"
        elif is_rendezvous(name) and pair.has_ranks:
            cleared = LAUNCHERS
        elif pair.are_output_paths(x, y):
            cleared = OUTPUT_PATH
        yield change("argument", name, x, y, cleared)


def _values_by_name(options: Sequence[Option]) -> dict[str, list[list[str]]]:
    """For each option, its values on each of its uses."""
    found: dict[str, list[list[str]]] = {}
    for option in options:
        found.setdefault(option.name, []).append(option.values)
    return found


def _arguments(setup: Setup) -> dict[str, list[list[str]]]:
    """Paths within the project are made relative to it."""
    found = _values_by_name(options_of(setup))
    found.update({name: [[v]] for name, field in _FIELDS.items() if (v := getattr(setup, field))})
    root = setup.project.path if setup.project else "\0"
    return {
        name: [[relative(value, root) for value in use] for use in uses]
        for name, uses in found.items()
    }


def _as_shown(uses: list[list[str]] | None) -> Any:
    """An option's text, True for a flag, or a list where it has several values."""
    if uses is None:
        return None
    values = [value for use in uses for value in use]
    return values[0] if len(values) == 1 else values or True


KIND = ChangeKind("argument", find, find_effects, apply, position=10)
