"""A `.env` file with the settings that a run had. The store has none of the file itself."""

import os
from collections.abc import Iterator

from ...model.dotenv import Template, dotenv_fingerprint, parse_dotenv
from ...model.named_tuple import NamedTuple
from ...model.setup import Input
from ...snapshot.data import dotenv_settings
from ...store.files import read_whole


class Dotenv(NamedTuple):
    settings: dict[str, str]
    #: Today's. They are passed on as variables, so that no copy of them is written anywhere.
    secrets: dict[str, str]
    is_as_recorded: bool
    #: Today's file will do as it is.
    is_unchanged: bool

    @property
    def must_be_written(self) -> bool:
        return bool(self.settings) and not self.is_unchanged


def restored_dotenv(item: Input, place: str) -> Dotenv:
    """The values come from the run's variables, or else from today's file at `place`."""
    given = parse_dotenv(read_whole(place)) if os.path.isfile(place) else {}
    today = dotenv_settings(given)
    candidates = list(_candidates(item, today))
    fitting = (one for one in candidates if dotenv_fingerprint(one) == item.fingerprint)
    settings = next(fitting, candidates[-1])
    return Dotenv(
        settings,
        secrets={name: value for name, value in given.items() if name not in today},
        is_as_recorded=dotenv_fingerprint(settings) == item.fingerprint,
        is_unchanged=dotenv_fingerprint(today) == item.fingerprint,
    )


def _candidates(item: Input, today: dict[str, str]) -> Iterator[dict[str, str]]:
    """What the file may have said, in today's order. The last has all the run's own values.

    A variable need not be as the file spelled it: the run may have been launched with another
    value, and `${BASE}` has been filled in.
    """
    had = {name: value for name, value in item.settings.items() if value is not None}
    kept = {name: value for name, value in today.items() if name in item.settings}
    templates = {n: Template(v) for n, v in kept.items() if "$" in v and had.get(n, v) != v}
    yield {**kept, **templates}
    # One that today's file lacks comes first, since a template may name it.
    gone = {name: value for name, value in had.items() if name not in kept}
    yield {**gone, **kept, **had, **templates}
    for name in templates:  # It may have been a plain value then.
        yield {**gone, **kept, **had, **templates, name: had[name]}
    yield {**kept, **had}
