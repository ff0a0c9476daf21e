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
from .names import RESULT_HINTS, SCORE_HINTS, STEP_WORDS, has_result_word, is_score
from .qualifiers import (
    QUALIFIERS,
    Place,
    extreme_before,
    held_out_splits,
    is_used_elsewhere,
    places_of,
    qualified_names,
)
from .tables import table_under

#: Raise it with any change to what is found, since results are cached under it.
VERSION = 17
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

_WITH_THOUSANDS = r"\d{1,3}(?:,\d{3}){1,4}(?!\d)"
_NUMBER = (
    rf"[-+]?(?:{_WITH_THOUSANDS}(?:\.\d+)?|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
)
_COUNTED = "|".join((*STEP_WORDS, "batch"))
#: Between a name and its value, as in `loss at epoch 2, step 10: 0.5` or `loss after 5 epochs: 1`.
_WHEN = rf"""[ ](?:at|in|on|for|after)
    (?: (?: [ ](?:{_COUNTED})[ ]{{1,9}}[\d/]{{1,30}},? ){{1,3}}
        | [ ]\d{{1,15}}[ ](?:{_COUNTED})e?s )
    (?: [ ]?[=:] | [ ]is:? )"""
_PAIR = re.compile(
    rf"""
    (?<![\w/.@-]) (?P<name> (?:(?:{QUALIFIERS})\.?[ ]){{0,3}} (?:
        (?:root[ ])? mean[ ](?:squared|absolute)[ ]error | (?:f\d|r\d|auc|roc|ap)[ ]score
        | relative[ ]error | error[ ]rate | [a-z][\w/.@-]{{0,80}}
    ) )
    ["']? (?: [ ]{{0,40}}[=:|] | (?:[ ]of(?:[ ][a-z]+){{1,3}})?[ ]is:? | [ ]of | {_WHEN}
        | (?<=["']),(?=[ ][^ ,()]{{1,40}}\))  # The items of an OrderedDict.
        | [ ]-(?=[ ][-+]?\d+\.\d)  # As in `dice_loss - 0.33`.
        | (?=[ \t]) )
    [ \t]{{0,40}}
    (?: \[ (?= [^\],]{{0,20}} \d\.\d [^\],/ ]{{0,30}} \] ) )?  # A list of one number.
    (?: ["'] | (?:tensor|array|(?:np\.)?float\d+)\(\[? )?
    (?P<value> {_NUMBER} ) (?: /(?P<total>[1-9]\d*) )?
    # Not part of a file's name or a date, a line of code in a traceback, or a span of training.
    (?! \.?\w | -\d | ,\d{{3}}\b | [ ]*\* | [ ](?:epochs|steps|iterations|times)\b(?![=:]) )
    """,
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_STEP = re.compile(
    rf"""
    (?: (?<![a-z/]) | (?<=train/) ) (?<!per[ _])  # `time/step` and `s/it` are speeds.
    ({"|".join(STEP_WORDS)}) ["']? [ ]{{0,9}} [=:#]? [ \["']{{0,20}}
    ( {_WITH_THOUSANDS} | \d{{1,15}} (?:\.\d+)? (?:e-\d+)? ) (?! [\d%a-z] | \.\d )
    """,
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_FOLD = re.compile(
    r"""(?<![\w/.-]) (?:fold|seed|split|run) (?:[ _]?(?:id|idx|no|num|number))? ["']?
    [ ]{0,3} [=:#]? [ \["']{0,9} (?P<number>\d{1,10}) (?! \w | [.-]\d )""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
#: Words before a number that name a step, belong to a sentence or a date, or identify the run.
_NOT_A_METRIC = re.compile(
    rf"(.*[_/])?({'|'.join(STEP_WORDS)})s?|in|at|of|to|for|after|info|debug|warning|[iwe]\d{{4}}|"
    r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|v_num|pid"
)
_UNIT = re.compile(r"(?i)[ ]([a-z]*/s(ec)?|[mun]?s|secs?|seconds|minutes|[kmg]i?b)\b")
#: A progress bar is redrawn on a timer, so only its final frame is the same from run to run.
_UNFINISHED_BAR = re.compile(r"^.*?%\|[^|]*\| (?!([\d.]+[kMG]?)/\1 )[^\]]*\]")
#: Lightning lists each module with its class and size, as in `1 | criterion | MSELoss | 0`.
_MODEL_SUMMARY_ROW = re.compile(
    r"\d+ +\| [\w.]+ +\| \w+ +\| (\d+|[\d.]+ [KMBT]) *(\| (train|eval|\[)|$)"
)
#: Comet sums up what it was given, and also the machine's load. In a Trial it is silent.
_SUMMARY_OF_COMET = "COMET INFO:"
_CURSOR_UP = "\x1b[A"
_ALL_DIGITS_ALIKE = bytes.maketrans(b"0123456789", b"1" * 10)

_MAX_JOINED_LINES = 8
#: With the spaces that pad it.
_PART_OF_A_NUMBER = r"[\d.+ -]|(?<=\d)e(?=[+-])"

#: `_metric`, with the rules filled in.
_MetricOf = Callable[[str, bool, bool], str | None]
_STEP_HINTS = ("step", "iter", "epoch", "episode", "update", "round")
_HINTS = (*RESULT_HINTS, *SCORE_HINTS, *_STEP_HINTS, *profiles.PROFILE_HINTS)


class _Layout(NamedTuple):
    """Where things are in all lines of one shape."""

    #: The name, value and total of what may be metrics, and a word such as `test` or `best` that
    #: sets each apart from others of its name.
    pairs: list[tuple[slice, slice, slice, str]]
    #: The words before each of those names, if one may be there twice.
    places: list[Place]
    step_at: slice | None
    #: The numbers of a fold, a seed or the like. Two tell as much as there is to tell.
    folds_at: list[slice]
    #: Whether it reports on training, by having a step or a result.
    is_report: bool
    heads_a_table: bool
    heads_a_profile: bool
    #: It could go on with a profile.
    is_line_of_times: bool
    #: The names from here on are those of times, by a title on the line itself.
    times_from: int
    #: Where another process's line begins, if two of them have run together.
    next_line_at: int | None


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
    names = {_key(rule.name): rule.name for rule in rules if rule.pattern is None}
    patterns = {rule.name: rule.pattern for rule in rules if rule.pattern is not None}
    own_hints = (name.rpartition("_")[2] for name in names)
    hints = ("",) if patterns else (*_HINTS, *own_hints)
    metric_of = functools.lru_cache(maxsize=4096)(functools.partial(_metric, names, patterns))
    layout_of = functools.lru_cache(maxsize=4096)(functools.partial(_layout, metric_of))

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
        layout = layout_of(_shape(named))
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


def _follow_profile(line: str, layout: _Layout, context: dict[str, str]) -> None:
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


def _shape(line: str) -> bytes:
    """The line with every digit replaced by 1, so that a loop's lines are searched only once.

    A line with `/0` keeps its digits, since a total must not start with 0.
    """
    return line.encode() if "/0" in line else line.encode().translate(_ALL_DIGITS_ALIKE)


def _layout(metric_of: _MetricOf, shape: bytes) -> _Layout:
    line = shape.decode()
    step_at = _find_step(line)
    is_about_code = profiles.is_torch_profiler_row(line) or _MODEL_SUMMARY_ROW.match(line)
    is_skipped = is_about_code or line.startswith(_SUMMARY_OF_COMET)
    matches = [] if is_skipped else list(_PAIR.finditer(line))
    is_report = step_at is not None or any(
        has_result_word(_key(match["name"])) for match in matches
    )
    kept = [
        match
        for match in matches
        if metric_of(match["name"], is_report, "." in match["value"]) or "1" in match["name"]
        if not _UNIT.match(line, match.end()) or _may_have_a_unit(metric_of, match["name"])
    ]
    pairs = [
        (_span(match, "name"), _span(match, "value"), _span(match, "total"), word)
        for match, split in zip(kept, held_out_splits(line, kept), strict=True)
        for word in [extreme_before(line, match) or split]
    ]
    may_repeat = len({match["name"].lower() for match in kept}) < len(kept)
    places = places_of(line, kept) if may_repeat else []
    return _Layout(
        pairs,
        places,
        step_at,
        [_span(match, "number") for match in _FOLD.finditer(line)][:2],
        is_report,
        heads_a_table=not pairs and table_under(line) is not None,
        heads_a_profile=not pairs and profiles.is_profile_heading(line),
        is_line_of_times=profiles.is_line_of_times(line),
        times_from=len(line) if step_at else profiles.start_of_times(line),
        next_line_at=_start_of_a_joined_line(line),
    )


def _start_of_a_joined_line(line: str) -> int | None:
    """Unbuffered, `print` writes its newline apart, so another process's text may come first.

    Only lines that differ in nothing but their numbers are told apart.
    """
    opening = re.match(r"[^\d.-]*[A-Za-z]", line)
    if not opening or opening[0] not in line[opening.end() :]:
        return None
    again = re.compile(r"(?<=[^\s,;|])" + re.escape(opening[0])).finditer(line, opening.end())
    whole = re.sub(_PART_OF_A_NUMBER, "", line)
    for match in itertools.islice(again, _MAX_JOINED_LINES):
        first = re.sub(_PART_OF_A_NUMBER, "", line[: match.start()])
        if (count := len(whole) // len(first)) <= _MAX_JOINED_LINES and whole == first * count:
            return match.start()
    return None


def _span(match: re.Match[str], group: str) -> slice:
    return slice(*match.span(group))


def _may_have_a_unit(metric_of: _MetricOf, name: str) -> bool:
    """Whether to read a number with a unit of time or memory: only if its name is wanted."""
    return metric_of(name, False, False) is not None or "1" in name


def _lines_with(
    hints: tuple[str, ...], blocks: Iterable[bytes], needs_all: Callable[[], bool]
) -> Iterator[str]:
    """The lines that contain any of the hints, and all those of a table or a profile."""
    for block in blocks:
        if block.endswith(b"\r"):  # The last line was still being written, or drawn.
            block = block[: block.rfind(b"\n") + 1]
        text = drop_redraws(block).decode("utf-8", "replace").removesuffix("\n")
        if needs_all():
            yield from map(_as_last_shown, text.split("\n"))
            continue
        lowered = " " + text.lower().replace("\n", "\n ")  # A hint may begin with a space.
        if not (present := [hint for hint in hints if hint in lowered]):
            continue
        lines, rest = lowered.split("\n"), iter(text.split("\n"))
        tests = (map(operator.contains, lines, itertools.repeat(hint)) for hint in present)
        for line in itertools.compress(rest, map(any, zip(*tests, strict=True))):
            yield _as_last_shown(line)
            if needs_all():
                yield from map(_as_last_shown, rest)


def _as_last_shown(line: str) -> str:
    line = line[:MAX_LINE_LENGTH]
    if "\x1b" in line:  # What comes before a move up is a frame of a nested bar.
        line = without_escapes(line.rpartition(_CURSOR_UP)[2])
    return _UNFINISHED_BAR.sub("", line) if "%|" in line else line


def _key(name: str) -> str:
    return re.sub(r"\.? ", "_", name.lower())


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
    key, bare = _key(printed_name), _key(printed_name.rpartition(" ")[2])
    is_metric = key in wanted or bare in wanted or has_result_word(key)
    if is_report and not is_metric:
        is_metric = is_score(key, or_vaguely=True) or (
            EVERY_NAME in wanted and not _NOT_A_METRIC.fullmatch(key)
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


def _find_step(line: str) -> slice | None:
    steps = {
        match[1].lower(): slice(*match.span(2))
        for match in reversed(list(_STEP.finditer(line)))
        if "." not in match[2] or match[1].lower() == "epoch"  # Only epochs come in fractions.
    }
    return next((steps[word] for word in STEP_WORDS if word in steps), None)
