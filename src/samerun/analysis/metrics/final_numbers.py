"""The fractions near the end of a log that are no metrics, and may yet be a run's final scores."""

import functools
import re
from collections.abc import Iterator, Sequence

from ...model.named_tuple import NamedTuple
from ...text.ansi import drop_redraws
from .line_layout import Layout, find_layout, has_a_unit, metric_name, shape_of
from .scrape import NOT_A_METRIC, as_last_shown
from .tables import Table, cells_between_bars, table_under

#: The name of a number on a line with no words. A second one there has `#2` after it.
UNNAMED = "unnamed_number"
#: Not part of a word, a path, a version, a date or a time of day.
_FRACTION = re.compile(
    r"""(?<![\w./-]) (?<!\d:)
    (?: -?\d+ (?: (?:\.\d+)?e-\d+ | \.\d+ | (?=[ ]?%) | /[1-9]\d*(?![ ]\d+:) ) | nan )
    (?! [\w/] | [.:-]\d )""",
    re.VERBOSE,
)
_NUMBER = re.compile(r"(?<![\w@])\d[\d.]*(?!\w)")
_WORD = re.compile(r"\b[\d_]*[^\W\d_][\w@]*")
#: Of the text before a number, so many characters are searched, and so many words name it.
_MAX_LABEL, _MAX_WORDS = 80, 4
#: As in `Done in 3.2`.
_BEFORE_A_TIME = ("in", "after", "at", "for")


class FinalNumber(NamedTuple):
    value: float
    #: Whether its name stands right before it, so that `--scrape NAME` finds it.
    is_named: bool
    #: A whole number counts only beside a fraction of the other run, as a score that fell to `0`.
    is_a_fraction: bool = True


def final_numbers(lines: bytes) -> dict[str, list[FinalNumber]]:
    """Those under each name, in order. What comes before the first step describes the setup."""
    layout_of = functools.cache(functools.partial(find_layout, _any_name))
    found, has_begun, header = dict[str, list[FinalNumber]](), False, list[str]()
    table: Table | None = None
    for line in map(as_last_shown, drop_redraws(lines).decode("utf-8", "replace").split("\n")):
        line = (table and table.spell_out(line)) or line
        layout, cells = layout_of(shape_of(line)), cells_between_bars(line)
        table = table_under(line) if layout.heads_a_table else table
        if layout.step_at and not has_begun:
            found, has_begun = {}, True
        if cells and not any(map(_FRACTION.search, cells)):
            header = cells
        if layout.is_report:
            continue
        is_a_row = len(cells) == len(header) and sum(map(_is_a_fraction, cells)) > 1
        unnamed = _in_a_row(header, cells) if is_a_row else _in_a_sentence(line, layout)
        for words, value in unnamed:
            found.setdefault(words, []).append(FinalNumber(value, is_named=False))
        for name, number, total, _ in layout.pairs:
            if _any_name(line[name]) and not line[total] and not has_a_unit(line, number.stop):
                text = line[number].replace(",", "")
                is_a_fraction = not text.lstrip("+-").isdecimal() or line[number.stop :][:1] == "%"
                final = FinalNumber(float(text), True, is_a_fraction)
                found.setdefault(metric_name(line[name]), []).append(final)
    return found


def after_the_last_step(lines: bytes) -> bytes:
    """Nothing, if no line has a step."""
    shown = drop_redraws(lines).split(b"\n")
    for number in reversed(range(len(shown))):
        line = as_last_shown(shown[number].decode("utf-8", "replace"))
        if find_layout(_any_name, shape_of(line)).step_at:
            return b"\n".join(shown[number + 1 :])
    return b""


def _any_name(name: str, *_: bool) -> str | None:
    return None if NOT_A_METRIC.fullmatch(metric_name(name)) else name


def _value_of(fraction: str) -> float:
    part, _, total = fraction.rstrip(" %").partition("/")
    return float(part) / float(total or 1)


def _is_a_fraction(cell: str) -> bool:
    return bool(_FRACTION.fullmatch(cell.rstrip(" %")))


def _in_a_row(header: Sequence[str], cells: Sequence[str]) -> Iterator[tuple[str, float]]:
    for title, cell in zip(header, cells, strict=True):
        if _is_a_fraction(cell) and (words := _WORD.findall(title)):
            yield _name_of(words), _value_of(cell)


def _in_a_sentence(line: str, layout: Layout) -> Iterator[tuple[str, float]]:
    """Each goes by the words since the number before it, or else by the line's first words."""
    if not _WORD.search(_FRACTION.sub("", line)) and "%|" not in line:
        for count, text in enumerate(_FRACTION.findall(line), 1):
            yield f"{UNNAMED}#{count}" if count > 1 else UNNAMED, _value_of(text)
    named = {at.start for _, at, total, _ in layout.pairs if not line[total]}
    for match in _FRACTION.finditer(line):
        if match.start() in named or has_a_unit(line, match.end()):
            continue
        before = _NUMBER.split(line[max(match.start() - _MAX_LABEL, 0) : match.start()])[-1]
        words = _WORD.findall(before)
        if not words and before.endswith(("= ", ": ")):
            words = _WORD.findall(_NUMBER.split(line[:_MAX_LABEL])[0])
        if words and words[-1].lower() not in _BEFORE_A_TIME:
            yield _name_of(words), _value_of(match[0])


def _name_of(words: Sequence[str]) -> str:
    return "_".join(words[-_MAX_WORDS:]).lower()
