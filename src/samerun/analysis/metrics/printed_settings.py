"""Tells the settings that a script prints, such as `loss_alpha=0.5`, from its metrics."""

import re
from collections.abc import Iterable
from typing import Any

from ...model.metrics import Series
from ...model.setup import flat_config
from .qualifiers import QUALIFIERS
from .scrape import EVERY_NAME, parse_rule

#: Such as `f1` or `test_acc`. A script's variable of that name can be in its config, as a result.
_PLAIN_NAME = re.compile(rf"(?:(?:{QUALIFIERS})_)*[^_]+")


def without_settings(
    printed: dict[str, Series], config: dict[str, Any], rules: Iterable[str]
) -> dict[str, Series]:
    """Leave out what has no step and only repeats the config, unless a rule asks for it."""
    asked_for = {parse_rule(rule).name for rule in rules}
    candidates = {
        name: series
        for name, series in printed.items()
        if name not in asked_for and series.first_step is None
        if not _PLAIN_NAME.fullmatch(_last_part(name))
    }
    if not candidates or EVERY_NAME in asked_for:
        return printed
    settings = settings_among(candidates, config)
    return {name: series for name, series in printed.items() if name not in settings}


def settings_among(printed: dict[str, Series], config: dict[str, Any]) -> set[str]:
    """The names whose every value is that of the config's key of that name."""
    numbers = {
        (_last_part(key), value)
        for key, value in flat_config(config).items()
        if isinstance(value, int | float)
    }
    return {
        name
        for name, series in printed.items()
        if all((_last_part(name), value) in numbers for value in series.values)
    }


def _last_part(name: str) -> str:
    return name.rpartition(".")[2].lower().replace("-", "_")
