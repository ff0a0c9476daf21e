import contextlib
import fnmatch
import sys

import click

from ..model.errors import SamerunError
from ..model.gap import Gap
from ..record.core.channel import print_notice
from ..render.terminal.metrics import curves, json_pieces, write_csv
from ..render.terminal.widgets import show, width
from ..runs.metrics import chosen_series, summaries_of
from ..runs.open import StoredRun, open_run
from ..text.plural import count
from . import options
from .printing import print_long_json, print_warnings

_MAX_PLOTS = 6


@click.command(short_help="Plot a run's metrics, or print them as CSV or JSON.")
@options.run_argument
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option(
    "--rank",
    type=options.Number(click.IntRange(min=0)),
    default=0,
    show_default=True,
    metavar="RANK",
    help="Show the metrics that this rank of a distributed run logged.",
)
@click.option(
    "--attempt",
    type=options.Number(click.IntRange(min=1)),
    help="Show only attempt N of a run that was resumed or restarted.  [default: all, joined]",
)
@options.scrape
@click.option(
    "--csv", "as_csv", is_flag=True, help="Print CSV with the columns metric, step and value."
)
@options.as_json
def command(
    run: str,
    names: tuple[str, ...],
    rank: int,
    attempt: int | None,
    scrape: tuple[str, ...],
    as_csv: bool,
    as_json: bool,
) -> None:
    """Plot a run's metrics in the terminal, or print them as CSV or JSON.

    \b
      samerun metrics loss
      samerun metrics baseline loss 'val_*'
      samerun metrics last --csv > metrics.csv

    RUN is a run's name or id, last, last~1 (the one before last), or the path of a pack. The
    default is last.

    Each NAME is a metric, and * is a wildcard. Without names, up to six metrics are plotted, and
    all are printed with --csv or --json.
    """
    if as_csv and as_json:
        raise SamerunError("give --csv or --json, not both")
    stored, names = _run_and_names(run, names)
    gaps: list[Gap] = []
    series = chosen_series(stored, names, gaps, also_scrape=scrape, attempt=attempt, rank=rank)
    if as_json:
        print_long_json("metrics", json_pieces(series), gaps, indent=None)
        return
    if as_csv:
        write_csv(series, sys.stdout)
    elif not series:
        print("The run has no metrics. Use --scrape NAME to read one from its printed output.")
    else:
        can_draw = sys.stdout.encoding.lower().startswith("utf")
        drawn = list(series)[: None if names else _MAX_PLOTS]
        show(curves({name: series[name] for name in drawn}, width(), can_draw=can_draw))
        if len(drawn) < len(series):
            more = count(len(series) - len(drawn), "more metric")
            print_notice(f"{more} not shown; give names, or '*' for all")
    print_warnings(gaps)


def _run_and_names(run: str, names: tuple[str, ...]) -> tuple[StoredRun, tuple[str, ...]]:
    """If the first argument is no run but a metric of the last run, treat it as a metric."""
    try:
        return open_run(run), names
    except SamerunError as no_such_run:
        with contextlib.suppress(SamerunError):
            last = open_run("last")
            if fnmatch.filter(summaries_of(last, []), run):
                return last, (run, *names)
        raise no_such_run
