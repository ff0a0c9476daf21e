"""The answer of `ls`: a table of runs."""

from collections import Counter
from collections.abc import Iterator

from rich.cells import cell_len
from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from ...analysis.metrics.names import suggests_result
from ...model.setup import flat_config
from ...workflows.browse.ls import RunList
from ...workflows.browse.show import RunOverview
from ..formatting import numbers, shorten_hashes, time_text, value_text
from .widgets import STATUS_STYLES, gap_lines, plain

_SHOWN_KEYS = 8
_LONG_VALUE = 40


def listing_text(listing: RunList, sort: str | None, width: int) -> Iterator[RenderableType]:
    if listing.is_store_empty:
        yield plain(f"No runs in {listing.store}; record one with `samerun run -- COMMAND`.")
    elif not listing.runs:
        yield Text("No run matches.")
    else:
        yield from _table(listing, sort, width)
    if listing.is_cut:
        yield Text("There are more runs (--all lists them).", "dim")
    yield from gap_lines(listing.gaps)


def _table(listing: RunList, sort: str | None, width: int) -> Iterator[RenderableType]:
    """Config values that differ get columns if they fit, or else a line under each run."""
    runs, keys = listing.runs, listing.varied[:_SHOWN_KEYS]
    seen = Counter(name for overview in runs for name in overview.metrics)
    metrics = (
        [sort]
        if sort
        else sorted(seen, key=lambda name: (not suggests_result(name), -seen[name]))[:1]
    )
    titles = [
        plain(title, "dim") for title in ("id", "name", "status", "started", "commit", *metrics)
    ]
    rows = [
        _row(overview, commit, metrics)
        for overview, commit in zip(runs, _commits(runs), strict=True)
    ]
    configs = [_config(overview, keys) for overview in runs]

    wide_rows = [
        row + [plain(config.get(key, "")) for key in keys]
        for row, config in zip(rows, configs, strict=True)
    ]
    wide = _aligned([titles + [plain(key, "dim") for key in keys], *wide_rows])
    if max(line.cell_len for line in wide) <= width:
        yield from wide
    else:
        header, *lines = _aligned([titles, *rows])
        yield header
        for line, config in zip(lines, configs, strict=True):
            yield line
            if config:
                settings = plain(
                    "  ".join(f"{key}={value}" for key, value in config.items()), "dim"
                )
                yield Padding(settings, (0, 0, 0, 2), expand=False)
    if len(listing.varied) > len(keys):
        yield Text(
            f"{len(listing.varied) - len(keys)} more config values differ (--json lists them).",
            "dim",
        )


def _commits(runs: list[RunOverview]) -> list[str]:
    commits = []
    for overview in runs:
        project = overview.run.last.setup.project
        if project and project.commit:
            commits.append(f"{project.commit}*" if project.dirty else project.commit)
        else:
            commits.append("")
    return shorten_hashes(*commits)


def _row(overview: RunOverview, commit: str, metrics: list[str]) -> list[Text]:
    info, attempt = overview.run.info, overview.run.last
    last = (
        numbers(overview.metrics[name].last)[0] if name in overview.metrics else ""
        for name in metrics
    )
    status = Text(attempt.ending.status, STATUS_STYLES[attempt.ending.status])
    return [
        plain(info.id),
        plain(info.name or (f"replay of {info.parent}" if info.parent else "")),
        status,
        *map(plain, (time_text(attempt.started), commit, *last)),
    ]


def _config(overview: RunOverview, keys: list[str]) -> dict[str, str]:
    config = flat_config(overview.run.last.setup.config)
    texts = {key: value_text(config[key]) for key in keys if key in config}
    return {
        key: text if len(text) <= _LONG_VALUE else f"…{text[1 - _LONG_VALUE :]}"
        for key, text in texts.items()
    }


def _aligned(rows: list[list[Text]]) -> list[Text]:
    widths = [max(cell_len(cell.plain) for cell in column) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        padded = (
            Text.assemble(cell, " " * (w - cell.cell_len))
            for cell, w in zip(row, widths, strict=True)
        )
        lines.append(Text("  ").join(padded))
        lines[-1].rstrip()
    return lines
