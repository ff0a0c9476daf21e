"""Reads metrics from what a script printed.

It works on the saved log, whenever a run is looked at. So names can be added after the run, and
two runs are always read by the same rules.
"""

import functools
import itertools
import operator
import re
import sys
from collections.abc import Callable, Container, Iterable, Iterator

from ...model.errors import SamerunError
from ...model.metrics import Series
from ...model.named_tuple import NamedTuple
from ...text.ansi import drop_redraws, without_escapes
from . import profiles
from .line_layout import Layout, find_layout, metric_name, shape_of
from .names import RESULT_HINTS, SCORE_HINTS, STEP_WORDS, has_result_word, is_score
from .qualifiers import is_used_elsewhere, qualified_names
from .tables import table_under

#: Raise it with any change to what is found, since results are cached under it.
VERSION = 20
#: Ray shows one of its workers' lines that differ only in their numbers, and counts the others.
_LEFT_OUT_BY_RAY = "x across cluster]"
#: This comes before the name of a metric on such a line, whose points are then a chance sample.
DEDUPLICATED = "deduplicated: "
#: This comes before the name of a curve that has the fold of each point whose line names one.
FOLDS = "folds: "
MAX_LINE_LENGTH = 10_000
#: A `--scrape` rule that reads every named number on a line with a step or a result.
EVERY_NAME = "*"
#: A float holds integers of `_FLOAT_DIGITS` digits exactly, and overflows beyond `_MAX_DIGITS`.
_FLOAT_DIGITS, _MAX_DIGITS = sys.float_info.dig, sys.float_info.max_10_exp

#: Words before a number that name a step, belong to a sentence or a date, or identify the run.
NOT_A_METRIC = re.compile(
    rf"(.*[_/])?({'|'.join(STEP_WORDS)})s?|in|at|of|to|for|after|info|debug|warning|[iwe]\d{{4}}|"
    r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|v_num|pid"
)
#: A progress bar is redrawn on a timer, so only its final frame is the same from run to run.
_UNFINISHED_BAR = re.compile(r"^.*?%\|[^|]*\| (?!([\d.]+[kMG]?)/\1 )[^\]]*\]")
_CURSOR_UP = "\x1b[A"
_STEP_HINTS = ("step", "iter", "epoch", "episode", "update", "round")
_HINTS = (*RESULT_HINTS, *SCORE_HINTS, *_STEP_HINTS, *profiles.PROFILE_HINTS)


class ScrapeRule(NamedTuple):
    """One `--scrape`: a name to look for, or a pattern that finds its value."""

    name: str
    pattern: re.Pattern[str] | None


def parse_rule(text: str) -> ScrapeRule:
    name, equals, expression = text.partition("=")
    if not name.strip() or (equals and not expression):
        raise SamerunError(f"--scrape {text!r}: give NAME, or NAME=REGEX")
    try:
        return ScrapeRule(name.strip(), re.compile(expression) if equals else None)
    except (re.error, OverflowError) as error:
        raise SamerunError(f"--scrape {text!r}: not a regular expression: {error}") from None


def scrape(
    blocks: Iterable[bytes],
    rules: Iterable[ScrapeRule] = (),
    series: dict[str, Series] | None = None,
    context: dict[str, str] | None = None,
) -> dict[str, Series]:
    """Read the metrics from a log, given in blocks of whole lines, and append them to `series`.

    It keeps in `context` what it must know to go on with the log's later lines.
    """
    rules, series = list(rules), {} if series is None else series
    context = {} if context is None else context
    table = table_under(context.get("header", ""))
    names = {metric_name(rule.name): rule.name for rule in rules if rule.pattern is None}
    patterns = {rule.name: rule.pattern for rule in rules if rule.pattern is not None}
    own_hints = (name.rpartition("_")[2] for name in names)
    hints = ("",) if patterns else (*_HINTS, *own_hints)
    metric_of = functools.lru_cache(maxsize=4096)(functools.partial(_metric, names, patterns))
    layout_of = functools.lru_cache(maxsize=4096)(functools.partial(find_layout, metric_of))

    def add(metric: str, step: float | None, value: float) -> None:
        if _LEFT_OUT_BY_RAY in line:
            series.setdefault(DEDUPLICATED + metric, Series("printed")).add(step, value)
        if metric not in series:
            series[metric] = Series("printed")
        series[metric].add(step, value)
        if layout.folds_at:
            fold = functools.reduce(_as_one_number, (int(named[at]) for at in layout.folds_at))
            series.setdefault(FOLDS + metric, Series("printed")).add(None, fold)

    for line in _lines_with(hints, blocks, lambda: "header" in context or "profile" in context):
        named = (table and table.spell_out(line)) or line
        layout = layout_of(shape_of(named))
        if (at := layout.next_line_at) and named is line:
            scrape([f"{line[:at]}\n{line[at:]}\n".encode()], rules, series, context)
            continue
        if layout.heads_a_table:
            table, context["header"] = table_under(line), line
        if "profile" in context or layout.heads_a_profile:
            _follow_profile(line, layout, context)
        times_from = 0 if "profile" in context else layout.times_from
        step = float(named[layout.step_at].replace(",", "")) if layout.step_at else None
        qualified = qualified_names(named, layout.places) if layout.places else None
        is_report = layout.is_report
        for name, number, total, word in layout.pairs:
            printed = qualified[name.start] if qualified else named[name]
            is_fraction = "." in named[number]
            metric = metric_of(printed, is_report, is_fraction)
            lacks_its_word = word and printed == named[name]
            if lacks_its_word and metric and is_used_elsewhere(metric, word, series, context):
                metric = metric_of(f"{word} {printed}", is_report, is_fraction)
            if metric:
                if name.start >= times_from:
                    metric = profiles.PROFILE_SECTION + metric
                value = _number(named[number].replace(",", ""))
                add(metric, step, value / float(named[total]) if named[total] else value)
        for metric, pattern in patterns.items():
            for value, own_step in _pattern_matches(line, pattern):
                add(metric, step if own_step is None else own_step, value)
    return series


def with_marks_applied(found: dict[str, Series]) -> dict[str, Series]:
    """Once a log is read, turn the curves that only describe a metric into its attributes."""
    for marked in [name for name in found if name.startswith(DEDUPLICATED)]:
        del found[marked]
        found[marked.removeprefix(DEDUPLICATED)].is_deduplicated = True
    for marked in [name for name in found if name.startswith(FOLDS)]:
        folds, series = found.pop(marked).values, found[marked.removeprefix(FOLDS)]
        if len(folds) == len(series) and min(folds) < max(folds):
            series.folds, series.has_named_folds = folds, True
    return found


def _as_one_number(outer: int, inner: int) -> int:
    """For a line such as `seed 1 fold 2`. A float holds it exactly."""
    return outer % 2**32 * 2**20 + inner % 2**20


def _follow_profile(line: str, layout: Layout, context: dict[str, str]) -> None:
    """A profile lasts while its lines have only times. A line that comes again is a loop's."""
    first_name = line.strip().partition(":")[0].partition("=")[0]
    if layout.heads_a_profile:
        context["profile"] = ""
    elif layout.is_line_of_times and first_name != context["profile"]:
        context["profile"] = first_name
    else:
        del context["profile"]


def _number(text: str) -> float:
    """Parse a number. An integer that a float would round stays an integer."""
    is_long = _FLOAT_DIGITS < len(text) < _MAX_DIGITS
    return int(text) if is_long and text.lstrip("+-").isdecimal() else float(text)


def _lines_with(
    hints: tuple[str, ...], blocks: Iterable[bytes], needs_all: Callable[[], bool]
) -> Iterator[str]:
    """The lines that contain any of the hints, and all those of a table or a profile."""
    for block in blocks:
        if block.endswith(b"\r"):  # The last line was still being written, or drawn.
            block = block[: block.rfind(b"\n") + 1]
        text = drop_redraws(block).decode("utf-8", "replace").removesuffix("\n")
        if needs_all():
            yield from map(as_last_shown, text.split("\n"))
            continue
        lowered = " " + text.lower().replace("\n", "\n ")  # A hint may begin with a space.
        if not (present := [hint for hint in hints if hint in lowered]):
            continue
        lines, rest = lowered.split("\n"), iter(text.split("\n"))
        tests = (map(operator.contains, lines, itertools.repeat(hint)) for hint in present)
        for line in itertools.compress(rest, map(any, zip(*tests, strict=True))):
            yield as_last_shown(line)
            if needs_all():
                yield from map(as_last_shown, rest)


def as_last_shown(line: str) -> str:
    line = line[:MAX_LINE_LENGTH]
    if "\x1b" in line:  # What comes before a move up is a frame of a nested bar.
        line = without_escapes(line.rpartition(_CURSOR_UP)[2])
    return _UNFINISHED_BAR.sub("", line) if "%|" in line else line


def _metric(
    wanted: dict[str, str],
    by_pattern: Container[str],
    printed_name: str,
    is_report: bool,
    is_fraction: bool,
) -> str | None:
    """The metric that a name in the output stands for, if any.

    On a line that is no report, `fid 3` may be a file's id, so a score needs a decimal point.
    """
    key, bare = metric_name(printed_name), metric_name(printed_name.rpartition(" ")[2])
    is_metric = key in wanted or bare in wanted or has_result_word(key)
    if is_report and not is_metric:
        is_metric = is_score(key, or_vaguely=True) or (
            EVERY_NAME in wanted and not NOT_A_METRIC.fullmatch(key)
        )
    is_metric = is_metric or (is_fraction and is_score(key))
    return wanted.get(key, key) if is_metric and key not in by_pattern else None


def _pattern_matches(line: str, pattern: re.Pattern[str]) -> Iterator[tuple[float, float | None]]:
    """Each value and step that a user's pattern finds in a line.

    The value is the group `value`, else the first group that is not `step`, else the whole match.
    """
    others = (n for n in range(1, pattern.groups + 1) if n != pattern.groupindex.get("step"))
    group = pattern.groupindex.get("value") or next(others, 0)
    for match in pattern.finditer(line):
        try:
            step = match.groupdict().get("step")
            yield _number(match[group]), None if step is None else int(step)
        except (TypeError, ValueError):
            continue
