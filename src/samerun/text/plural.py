"""Counts, plurals of nouns that take a plain "s", and lists that are cut short."""

from collections.abc import Sequence


def plural(number: int, noun: str) -> str:
    """The noun alone, in the form that suits the number: `seed` or `seeds`."""
    return noun if number == 1 else f"{noun}s"


def count(number: int, noun: str) -> str:
    """The number with its noun: `1 file`, `1,200 files`."""
    return f"{number:,} {plural(number, noun)}"


def abbreviated_list(items: Sequence[str], limit: int | None = 8) -> str:
    """Such as `a, b and 3 more`."""
    shown = items[:limit]
    if len(shown) < len(items):
        return f"{', '.join(shown)} and {len(items) - len(shown):,} more"
    return ", ".join(shown)
