"""Options that several commands share."""

import json
from typing import Any

import click


def _checked_rules(
    _context: click.Context, _option: click.Parameter, rules: tuple[str, ...]
) -> Any:
    if rules:
        from ..analysis.scrape import parse_rule

        for rule in rules:
            parse_rule(rule)
    return rules


scrape = click.option(
    "--scrape",
    multiple=True,
    metavar="NAME[=REGEX]",
    callback=_checked_rules,
    help="Also read this metric from what the run prints.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def print_json(data: dict[str, Any]) -> None:
    print(json.dumps(data, indent=2, allow_nan=False))
