"""Where the names, numbers and step are in a printed line."""

import itertools
import re
from collections.abc import Callable

from ...model.named_tuple import NamedTuple
from . import profiles
from .names import STEP_WORDS, has_result_word
from .qualifiers import QUALIFIERS, Place, extreme_before, held_out_splits, places_of
from .tables import table_under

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
#: As in `Accuracy of the network on the 10000 test images: 53 %`.
_ON_WHAT = r"""(?: [ ]of(?:[ ][a-z]+){1,3} )? [ ]on (?:[ ]the)? (?:[ ]\d{1,9})? (?:[ ][a-z]+){0,2}
    [ ](?:set|data|dataset|split|images|examples|samples|train|val|validation|dev|test):"""
_PAIR = re.compile(
    rf"""
    (?<![\w/.@-]) (?<!@\[[ ])  # In COCO's `AP @[ IoU=0.50 ...`, the IoU is a threshold.
    (?P<name> (?:(?:{QUALIFIERS})\.?[ ]){{0,3}} (?:
        (?:root[ ])? mean[ ](?:squared|absolute)[ ]error | (?:f\d|r\d|auc|roc|ap)[ ]score
        | relative[ ]error | error[ ]rate | (?:\d{{1,5}}_)? [a-z][\w/.@-]{{0,80}}
    ) )
    (?: [ ]?[(\[]%[)\]] )?
    ["']? (?: [ ]{{0,40}}[=:|] | (?:[ ]of(?:[ ][a-z]+){{1,3}})?[ ]is:? | [ ]of | {_WHEN}
        | {_ON_WHAT}
        | (?<=["']),(?=[ ](?:[\w.]{{1,12}}\()?[^ ,()]{{1,40}}\))  # The items of an OrderedDict.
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
_UNIT = re.compile(r"(?i)[ ]([a-z]*/s(ec)?|[mun]?s|secs?|seconds|minutes|[kmg]i?b)\b")
#: Lightning lists each module with its class and size, as in `1 | criterion | MSELoss | 0`.
_MODEL_SUMMARY_ROW = re.compile(
    r"\d+ +\| [\w.]+ +\| \w+ +\| (\d+|[\d.]+ [KMBT]) *(\| (train|eval|\[)|$)"
)
#: Comet sums up what it was given, and also the machine's load. In a Trial it is silent.
_SUMMARY_OF_COMET = "COMET INFO:"
_ALL_DIGITS_ALIKE = bytes.maketrans(b"0123456789", b"1" * 10)

_MAX_JOINED_LINES = 8
#: With the spaces that pad it.
_PART_OF_A_NUMBER = r"[\d.+ -]|(?<=\d)e(?=[+-])"

#: The metric that a name stands for, given whether its line is a report and its value a fraction.
MetricOf = Callable[[str, bool, bool], str | None]


class Layout(NamedTuple):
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


def metric_name(name: str) -> str:
    return re.sub(r"\.? ", "_", name.lower())


def shape_of(line: str) -> bytes:
    """The line with every digit replaced by 1, so that a loop's lines are searched only once.

    A line with `/0` keeps its digits, since a total must not start with 0.
    """
    return line.encode() if "/0" in line else line.encode().translate(_ALL_DIGITS_ALIKE)


def find_layout(metric_of: MetricOf, shape: bytes) -> Layout:
    line = shape.decode()
    step_at = _find_step(line)
    is_about_code = profiles.is_torch_profiler_row(line) or _MODEL_SUMMARY_ROW.match(line)
    is_skipped = is_about_code or line.startswith(_SUMMARY_OF_COMET)
    matches = [] if is_skipped else list(_PAIR.finditer(line))
    is_report = step_at is not None or any(
        has_result_word(metric_name(match["name"])) for match in matches
    )
    kept = [
        match
        for match in matches
        if metric_of(match["name"], is_report, "." in match["value"]) or "1" in match["name"]
        if not has_a_unit(line, match.end()) or _may_have_a_unit(metric_of, match["name"])
    ]
    pairs = [
        (_span(match, "name"), _span(match, "value"), _span(match, "total"), word)
        for match, split in zip(kept, held_out_splits(line, kept), strict=True)
        for word in [extreme_before(line, match) or split]
    ]
    may_repeat = len({match["name"].lower() for match in kept}) < len(kept)
    places = places_of(line, kept) if may_repeat else []
    return Layout(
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


def has_a_unit(line: str, end: int) -> bool:
    """Whether the number that ends there is a time, a rate or a size."""
    return bool(_UNIT.match(line, end))


def _span(match: re.Match[str], group: str) -> slice:
    return slice(*match.span(group))


def _may_have_a_unit(metric_of: MetricOf, name: str) -> bool:
    """Whether to read a number with a unit of time or memory: only if its name is wanted."""
    return metric_of(name, False, False) is not None or "1" in name


def _find_step(line: str) -> slice | None:
    steps = {
        match[1].lower(): slice(*match.span(2))
        for match in reversed(list(_STEP.finditer(line)))
        if "." not in match[2] or match[1].lower() == "epoch"  # Only epochs come in fractions.
    }
    return next((steps[word] for word in STEP_WORDS if word in steps), None)
