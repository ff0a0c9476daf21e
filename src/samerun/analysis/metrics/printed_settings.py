"""Tells the settings that a script prints, such as `loss_alpha=0.5`, from its metrics."""

import re
from collections.abc import Iterable, Mapping

from ...model.metrics import Series
from .qualifiers import QUALIFIERS
from .scrape import EVERY_NAME, parse_rule

#: Such as `f1` or `test_acc`. A script's variable of that name can be in its config, as a result.
_PLAIN_NAME = re.compile(rf"(?:(?:{QUALIFIERS})_)*[^_]+")


def without_settings(
    printed: dict[str, Series], config: Mapping[str, object], rules: Iterable[str]
) -> dict[str, Series]:
    """Leave out what has no step and only repeats the flat config, unless a rule asks for it."""
    asked_for = {parse_rule(rule).name for rule in rules}
    settings = {
        (_last_part(key), value) for key, value in config.items() if isinstance(value, int | float)
    }

    def is_a_setting(name: str, series: Series) -> bool:
        key = _last_part(name)
        if series.first_step is not None or _PLAIN_NAME.fullmatch(key):
            return False
        return all((key, value) in settings for value in series.values)

    return {
        name: series
        for name, series in printed.items()
        if asked_for & {name, EVERY_NAME} or not is_a_setting(name, series)
    }


def _last_part(name: str) -> str:
    return name.rpartition(".")[2].lower().replace("-", "_")
