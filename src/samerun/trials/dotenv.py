"""A `.env` file with the settings that a run had. The store has none of the file itself."""

import os
from typing import NamedTuple

from ..model.dotenv import dotenv_fingerprint, parse_dotenv
from ..model.setup import Input
from ..record.inputs import dotenv_settings
from ..store.files import read_whole


class Dotenv(NamedTuple):
    settings: dict[str, str]
    #: Today's. They are passed on as variables, so that no copy of them is written anywhere.
    secrets: dict[str, str]
    is_as_recorded: bool
    #: Today's file will do as it is.
    is_unchanged: bool


def restored_dotenv(item: Input, place: str) -> Dotenv:
    """The values come from the run's variables, or else from today's file at `place`."""
    given = parse_dotenv(read_whole(place)) if os.path.isfile(place) else {}
    today = dotenv_settings(given)
    settings = {name: today[name] for name in item.settings if name in today}
    # A variable that the run was launched with may have overridden the file's.
    if dotenv_fingerprint(settings) != item.fingerprint:
        settings.update({name: value for name, value in item.settings.items() if value is not None})
    return Dotenv(
        settings,
        secrets={name: value for name, value in given.items() if name not in today},
        is_as_recorded=dotenv_fingerprint(settings) == item.fingerprint,
        is_unchanged=dotenv_fingerprint(today) == item.fingerprint,
    )
