"""Splits a command into its options, and puts one together from the options of two."""

import re
from collections.abc import Collection, Sequence

from ...model.named_tuple import NamedTuple
from ...model.paths import is_code
from ...model.setup import Setup

_RENDEZVOUS = re.compile(r"master_(addr|port)|rdzv_(id|endpoint)|main_process_(ip|port)|dist_url")
_TRUTH = re.compile(r"true|false|yes|no|on|off|[01]", re.IGNORECASE)


def is_rendezvous(name: str) -> bool:
    """Whether an option or config key says where the ranks of a job meet."""
    return _RENDEZVOUS.fullmatch(name.lstrip("-").replace("-", "_")) is not None


class Option(NamedTuple):
    """An option with its values, or a word that belongs to none."""

    name: str
    words: list[str]
    values: list[str]


def options_of(setup: Setup) -> list[Option]:
    """A script's grammar is unknown, so words count as the values of the option before them.

    Only where the config shows an option to be a switch does it take none but a truth value.
    """
    command = setup.command
    options = [Option("command", [word], [word]) for word in command[:1]]
    option: Option | None = None
    position = 0
    for word in command[1:]:
        name, equals, value = word.partition("=")
        if option and not option.values and not _TRUTH.fullmatch(word):
            key = option.name.lstrip("-").replace("-", "_")
            option = None if isinstance(setup.config.get(key), bool) else option
        awaits_value = option is not None and not option.values
        if re.fullmatch(r"--?[A-Za-z][\w.-]*", name):
            options.append(Option(name, [word], [value] if equals else []))
            option = None if equals else options[-1]
        elif equals and not awaits_value and re.fullmatch(r"[\w.+~/@-]+", name):
            options.append(Option(name, [word], [value]))
            option = None
        elif option is not None and not (is_code(word) and not position):
            option.words.append(word)
            option.values.append(word)
        else:
            option, position = None, position + 1
            options.append(Option(f"argument {position}", [word], [word]))
    return options


def merge_options(
    ours: Sequence[Option],
    theirs: Sequence[Option],
    taken: Collection[str],
    *,
    in_their_order: bool,
) -> list[Option]:
    """Ours, but for the names that are `taken` from theirs.

    An option that is new to the chosen order follows the one that it followed on its own side.
    """
    order, other = ([option.name for option in side] for side in (ours, theirs))
    if in_their_order:
        order, other = other, order
    place = 0
    for number, name in enumerate(other):
        if other[: number + 1].count(name) > order.count(name):
            order.insert(place, name)
        place = order.index(name, place) + 1 if name in order[place:] else place
    waiting = [option for option in ours if option.name not in taken]
    waiting += (option for option in theirs if option.name in taken)
    merged = []
    for name in order:
        if option := next((option for option in waiting if option.name == name), None):
            waiting.remove(option)
            merged.append(option)
    return merged
