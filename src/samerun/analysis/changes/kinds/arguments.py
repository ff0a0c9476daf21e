"""Changes to the command line, option by option."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ....model.change import Change
from ....model.paths import is_code, is_python, relative
from ....model.run import PRESENT
from ....model.setup import Setup
from ..pair import LAUNCHERS, OUTPUT_PATH, Pair, Ranked, Suspicion, change, differing

#: The names of two Changes that are of no one option.
ORDER, WORKING_DIRECTORY = "order", "working directory"
_RENDEZVOUS = re.compile(r"master_(addr|port)|rdzv_(id|endpoint)|main_process_(ip|port)|dist_url")
_TRUTH = re.compile(r"true|false|yes|no|on|off|[01]", re.IGNORECASE)


def is_rendezvous(name: str) -> bool:
    """Whether an option or config key says where the ranks of a job meet."""
    return _RENDEZVOUS.fullmatch(name.lstrip("-").replace("-", "_")) is not None


def changes(pair: Pair) -> Iterator[Ranked]:
    """Of the command that was launched."""
    return _between(pair, pair.a.setup, pair.b.setup)


def own_changes(pair: Pair) -> Iterator[Change]:
    """Of the commands with which that command, a shell script say, started Python."""
    seen = [(found.a, found.b) for _, found in changes(pair)]
    for processes in zip(pair.a.processes, pair.b.processes, strict=False):
        # Programs that libraries start have paths and ports of the moment in their commands.
        if pair.b.number == PRESENT or not all(process.runs_own_code for process in processes):
            continue
        if processes[0].rank != processes[1].rank:
            break
        a = pair.a.setup._replace(command=processes[0].command)
        b = pair.b.setup._replace(command=processes[1].command)
        for _, found in _between(pair, a, b):
            if (found.a, found.b) not in seen and found.name != ORDER:
                seen.append((found.a, found.b))
                yield found._replace(detail="given by the command itself")


def _between(pair: Pair, a: Setup, b: Setup) -> Iterator[Ranked]:
    old, new = _parse(a), _parse(b)
    for name, x, y in differing(old, new):
        cleared = None
        if name == "command" and is_python(str(x)) and is_python(str(y)):
            cleared = "the interpreters are compared themselves"
        elif name == "-u" and any(side.command[1:2] == ("-u",) for side in (a, b)):
            cleared = "it only switches Python's buffering off"
        elif is_rendezvous(name) and any(side.ranks for side in pair.sides):
            cleared = LAUNCHERS
        elif pair.are_output_paths(x, y):
            cleared = OUTPUT_PATH
        yield Suspicion.USED, change("argument", name, x, y, cleared)
    if old == new and list(old) != list(new):
        cleared = (
            "both were parsed to the same config" if a.config and a.config == b.config else None
        )
        yield Suspicion.UNKNOWN, change("argument", ORDER, " ".join(old), " ".join(new), cleared)


class Part(NamedTuple):
    """An option with its values, or a word that belongs to none."""

    name: str
    words: list[str]
    values: list[str]


def parts_of(setup: Setup) -> list[Part]:
    """A script's grammar is unknown, so words count as the values of the option before them.

    Only where the config shows an option to be a switch does it take none but a truth value.
    """
    command = setup.command
    parts = [Part("command", [word], [word]) for word in command[:1]]
    option: Part | None = None
    position = 0
    for word in command[1:]:
        name, equals, value = word.partition("=")
        if option and not option.values and not _TRUTH.fullmatch(word):
            key = option.name.lstrip("-").replace("-", "_")
            option = None if isinstance(setup.config.get(key), bool) else option
        awaits_value = option is not None and not option.values
        if re.fullmatch(r"--?[A-Za-z][\w.-]*", name):
            parts.append(Part(name, [word], [value] if equals else []))
            option = None if equals else parts[-1]
        elif equals and not awaits_value and re.fullmatch(r"[\w.+~/@-]+", name):
            parts.append(Part(name, [word], [value]))
            option = None
        elif option is not None and not (is_code(word) and not position):
            option.words.append(word)
            option.values.append(word)
        else:
            option, position = None, position + 1
            parts.append(Part(f"argument {position}", [word], [word]))
    return parts


def _parse(setup: Setup) -> dict[str, Any]:
    """Each option's text, True for a flag, or a list where it has several values."""
    root = setup.project.path if setup.project else "\0"
    values: dict[str, list[str]] = {}
    for part in parts_of(setup):
        values.setdefault(part.name, []).extend(relative(value, root) for value in part.values)
    if setup.cwd:
        values[WORKING_DIRECTORY] = [relative(setup.cwd, root)]
    return {name: found[0] if len(found) == 1 else found or True for name, found in values.items()}
