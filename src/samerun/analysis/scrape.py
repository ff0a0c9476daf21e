"""Reads metrics from what a script printed.

It works on the saved log, whenever a run is looked at. So names can be added after the run, and
two runs are always read by the same rules.
"""

import collections
import functools
import itertools
import re
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from ..model.errors import SamerunError
from ..model.metrics import Series
from ..model.terminal import last_states, without_escapes
from .metric_names import RESULT_HINTS, is_result

#: Raise it with any change to what is found, since results are cached under it.
VERSION = 1
MAX_LINE_LENGTH = 10_000

_GROUPED = r"\d{1,3}(?:,\d{3}){1,4}(?!\d)"
_NUMBER = rf"[-+]?(?:{_GROUPED}(?:\.\d+)?|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_QUALIFIERS = "train(?:ing)?|val(?:id(?:ation)?)?|test|eval|dev|avg|average|mean|best|final|total"
_PAIR = re.compile(
    rf"""
    (?<![\w/.@-]) (?P<name> (?:(?:{_QUALIFIERS})\.?[ ]){{0,3}} [a-z][\w/.@-]{{0,80}} )
    ["']? (?: [ ]{{0,40}}[=:|] | [ ]is | [ ]of | (?=[ \t]) ) [ \t]{{0,40}}
    (?: ["'] | (?:tensor|array|(?:np\.)?float\d+)\(\[? )?
    (?P<value> {_NUMBER} ) (?: /(?P<total>[1-9]\d*) )?
    # Not part of a file's name or a date, a line of code in a traceback, or a span of training.
    (?! \.?\w | -\d | ,\d{{3}}\b | [ ]*\* | [ ](?:epochs|steps|iterations|times)\b(?![=:]) )
    """,
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
#: The finest clock on a line gives its step.
_CLOCKS = ("step", "iter", "iteration", "it", "update", "episode", "round", "epoch")
_STEP = re.compile(
    rf"""
    (?: (?<![a-z/]) | (?<=train/) ) (?<!per[ _])  # `time/step` and `s/it` are speeds.
    ({"|".join(_CLOCKS)}) ["']? [ ]{{0,9}} [=:#]? [ \["']{{0,20}}
    ( {_GROUPED} | \d{{1,15}} (?:\.\d+)? (?:e-\d+)? ) (?! [\d%a-z] | \.\d )
    """,
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
#: A bar is drawn when the clock says so. Only one that was left standing at its end is repeatable.
_UNFINISHED_BAR = re.compile(r"^.*?%\|[^|]*\| (?!([\d.]+[kMG]?)/\1 )[^\]]*\]")
_CURSOR_UP = "\x1b[A"


class Rule(NamedTuple):
    """One `--scrape`: a name to look for, or a pattern that finds its value."""

    name: str
    pattern: re.Pattern[str] | None


def parse_rule(text: str) -> Rule:
    name, equals, expression = text.partition("=")
    if not name.strip() or (equals and not expression):
        raise SamerunError(f"--scrape {text!r}: give NAME, or NAME=REGEX")
    try:
        return Rule(name.strip(), re.compile(expression) if equals else None)
    except (re.error, OverflowError) as error:
        raise SamerunError(f"--scrape {text!r}: not a regular expression: {error}") from None


def scrape(blocks: Iterable[bytes], rules: Iterable[Rule] = ()) -> dict[str, Series]:
    """The metrics in a log, which is given in blocks of whole lines."""
    rules = list(rules)
    names = {_key(rule.name): rule.name for rule in rules if rule.pattern is None}
    patterns = {rule.name: rule.pattern for rule in rules if rule.pattern is not None}
    hints = ("",) if patterns else (*RESULT_HINTS, *(name.rpartition("_")[2] for name in names))
    metric_of = functools.lru_cache(maxsize=4096)(functools.partial(_metric, names, patterns))
    series: dict[str, Series] = collections.defaultdict(lambda: Series("printed"))
    for line in _lines_with(hints, blocks):
        points: list[tuple[str, float, float | None]] = [
            (metric, float(value.replace(",", "")) / float(total or 1), None)
            for name, value, total in _PAIR.findall(line)
            if (metric := metric_of(name))
        ]
        for name, pattern in patterns.items():
            points += _matches(line, name, pattern)
        step = _step(line) if points else None
        for name, value, own_step in points:
            series[name].add(step if own_step is None else own_step, value)
    return dict(series)


def _lines_with(hints: tuple[str, ...], blocks: Iterable[bytes]) -> Iterator[str]:
    has_hint = re.compile("|".join(map(re.escape, hints))).search
    for block in blocks:
        text = last_states(block).decode("utf-8", "replace")
        lowered = text.lower()
        if not any(hint in lowered for hint in hints):
            continue
        for whole in itertools.compress(text.split("\n"), map(has_hint, lowered.split("\n"))):
            line = whole[:MAX_LINE_LENGTH]
            if "\x1b" in line:  # What comes before a move up is a frame of a nested bar.
                line = without_escapes(line.rpartition(_CURSOR_UP)[2])
            yield _UNFINISHED_BAR.sub("", line) if "%|" in line else line


def _key(name: str) -> str:
    return re.sub(r"\.? ", "_", name.lower())


def _metric(wanted: dict[str, str], by_pattern: Container[str], printed_name: str) -> str | None:
    """The metric that a name in the output stands for, if any."""
    key, bare = _key(printed_name), _key(printed_name.rpartition(" ")[2])
    is_metric = key in wanted or bare in wanted or is_result(key)
    return wanted.get(key, key) if is_metric and key not in by_pattern else None


def _matches(
    line: str, name: str, pattern: re.Pattern[str]
) -> Iterator[tuple[str, float, float | None]]:
    """The value is the group `value`, else the first that is not `step`, else the whole match."""
    others = (n for n in range(1, pattern.groups + 1) if n != pattern.groupindex.get("step"))
    group = pattern.groupindex.get("value") or next(others, 0)
    for match in pattern.finditer(line):
        try:
            step = match.groupdict().get("step")
            yield name, float(match[group]), None if step is None else int(step)
        except (TypeError, ValueError):
            continue


def _step(line: str) -> float | None:
    clocks = {
        clock.lower(): float(number.replace(",", ""))
        for clock, number in reversed(_STEP.findall(line))
        if "." not in number or clock.lower() == "epoch"  # Only epochs come in fractions.
    }
    return next((clocks[clock] for clock in _CLOCKS if clock in clocks), None)
