"""Counts and plurals, for nouns whose plural ends in a plain "s"."""


def plural(number: int, noun: str) -> str:
    """The noun alone, in the form that suits the number: `seed` or `seeds`."""
    return noun if number == 1 else f"{noun}s"


def count(number: int, noun: str) -> str:
    """The number with its noun: `1 file`, `1,200 files`."""
    return f"{number:,} {plural(number, noun)}"
