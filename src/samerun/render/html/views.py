"""What the templates of `ui` need beyond a workflow's answer: rows, legends and charts."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from markupsafe import Markup, escape

from ...model.named_tuple import NamedTuple
from ...workflows.browse.groups import Group
from ...workflows.browse.index import RunRow
from ...workflows.browse.keys import Key, Section, as_text, varied_keys
from ...workflows.browse.ls import Query, RunList
from ...workflows.browse.rows import averaged_keys
from ...workflows.ui.curves import ChartAnswer
from .. import cells
from ..formatting import command_text, value_text
from . import figures
from .templates import shown, templates

_SHOWN_METRICS = 4
_SHOWN_CONFIG = 12
_OFFERED_KEYS = 300
_LEGEND_KEYS = 6
_LONG_LINE = 2000


class Column(NamedTuple):
    key: Key
    #: For each run or group of the page.
    texts: list[str]
    is_number: bool

    @property
    def sort_name(self) -> str:
        """`--sort` looks for a metric first, so a config key is spelled out."""
        return self.key.full_name if self.key.section == "config" else self.key.title


def table_keys(listing: RunList) -> list[Key]:
    """The columns after the name: those chosen, or the main metrics and the config that differs."""
    if listing.columns:
        return [key for key in listing.columns if not key.is_field("name")]
    labels = (listing.keys.named("run", name) for name in ("group", "tags", "commit"))
    keys = [
        *(listing.keys.named("run", name) for name in ("status", "started")),
        *listing.metrics[:_SHOWN_METRICS],
        *listing.varied[:_SHOWN_CONFIG],
        *(key for key in labels if any(map(key.of, listing.runs))),
    ]
    is_sort_shown = not listing.sort or listing.sort.full_name in {
        "name",
        *(k.full_name for k in keys),
    }
    return keys if is_sort_shown or not listing.sort else [keys[0], listing.sort, *keys[1:]]


def run_columns(keys: Sequence[Key], rows: Sequence[RunRow]) -> list[Column]:
    def is_number(key: Key) -> bool:
        kinds = {type(key.of(row)) for row in rows}
        return not key.is_field("started", "ended") and kinds <= {int, float, type(None)}

    return [Column(key, cells.column_texts(key, rows), is_number(key)) for key in keys]


def group_columns(listing: RunList, groups: Sequence[Group]) -> list[Column]:
    keys = averaged_keys(listing)[: None if listing.columns else 2 * _SHOWN_METRICS]
    return [Column(key, [cells.statistic_text(one, key) for one in groups], True) for key in keys]


def offered_keys(listing: RunList, section: Section, chosen: Collection[str]) -> list[Key]:
    """The keys to choose columns from: the first of a section, and any that is already chosen."""
    keys = (key for key in listing.keys.all(section) if not key.is_field("name"))
    return [key for n, key in enumerate(keys) if n < _OFFERED_KEYS or key.full_name in chosen]


def equals(key: str, value: Any) -> str:
    """The condition that a key has this value."""
    name, text = f'"{key}"' if re.search(r"[<>=!~]", key) else key, as_text(value)
    if isinstance(value, str) and not re.fullmatch(r"(?!null$|None$)[A-Za-z][\w./-]*", value):
        text = f"'{value}'" if '"' in value else f'"{value}"'
    return f"{name} = {text}"


def group_conditions(listing: RunList, group: Group) -> list[str]:
    return [equals(key.title, one) for key, one in zip(listing.group_by, group.values, strict=True)]


def ls_command(query: Query) -> str:
    """The command that gives the same answer in a terminal."""
    words = ["samerun", "ls", *(word for text in query.where for word in ("--where", text))]
    for option, keys in (("--columns", query.columns), ("--group-by", query.group_by)):
        quoted = (f'"{key}"' if "," in key else key for key in keys)
        words += (option, ",".join(quoted)) if keys else ()
    words += ("--sort", query.sort) if query.sort else ()
    return command_text([*words, *["--reverse"] * query.reverse, *["--trials"] * query.trials])


class LegendEntry(NamedTuple):
    """One curve of each chart: a run, or the runs of a group."""

    label: str
    rows: Sequence[RunRow]
    #: What sets it apart from the others.
    config: list[str]


def run_legend(rows: Sequence[RunRow]) -> list[LegendEntry]:
    keys = varied_keys(row.config for row in rows)
    names = [cells.name_text(row) for row in rows]
    return [
        LegendEntry(
            name if name and names.count(name) == 1 else f"{name} {row.data['id'][:7]}".strip(),
            [row],
            [f"{key}={value_text(row.config[key])}" for key in keys if key in row.config][
                :_LEGEND_KEYS
            ],
        )
        for row, name in zip(rows, names, strict=True)
    ]


def group_legend(listing: RunList, groups: Sequence[Group]) -> list[LegendEntry]:
    def label(group: Group) -> str:
        pairs = zip(listing.group_by, group.values, strict=True)
        return ", ".join(
            f"{key.title}={cells.group_value_text(key, value)}" for key, value in pairs
        )

    return [LegendEntry(label(one), one.rows, [f"runs: {cells.count_text(one)}"]) for one in groups]


def curve_ids(legend: Sequence[LegendEntry]) -> list[str]:
    return [",".join(row.data["id"] for row in entry.rows) for entry in legend]


def chart_json(answer: ChartAnswer, names: Sequence[str], *, is_live: bool) -> bytes:
    """A chart, or what is new in it, for `ui.js`."""
    is_update = answer.additions is not None
    parts: Any = templates().get_template("parts.html").module
    notes: Callable[..., Markup] = parts.figure_notes
    data = {
        "additions" if is_update else "curves": figures.curves_data(
            answer.chart.curves if answer.additions is None else answer.additions
        ),
        "axis": answer.axis,
        "printed": answer.chart.is_printed,
        "notes": notes(answer.chart, names, answer.axis, answer.is_zoomed),
        "cursor": answer.cursor if is_live else None,
    }
    return json.dumps(data, separators=(",", ":")).encode()


def log_lines(lines: Sequence[tuple[int | None, str]], search: str) -> list[tuple[Any, Markup]]:
    """Each line's number, and its text with the matches marked.

    The lines are masked as one text, since a secret may span several. If that joins some, their
    numbers are no longer known.
    """
    texts = shown("\n".join(text for _, text in lines)).split("\n") if lines else []
    numbers = [number for number, _ in lines] if len(texts) == len(lines) else [None] * len(texts)
    pattern = re.compile(f"({re.escape(search)})" if search else "(?!)", re.IGNORECASE)

    def marked(text: str) -> Markup:
        pieces = pattern.split(text[:_LONG_LINE] + "…" * (len(text) > _LONG_LINE))
        mark = Markup("<mark>{}</mark>").format
        return Markup("").join(mark(one) if n % 2 else escape(one) for n, one in enumerate(pieces))

    return list(zip(numbers, map(marked, texts), strict=True))
