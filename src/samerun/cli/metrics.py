import contextlib
import fnmatch
import sys

import click

from ..model.codec import encode
from ..model.errors import SamerunError
from ..model.gap import Gap
from ..record.core.channel import print_notice
from ..render.terminal.metrics import curves, metrics_data, write_csv
from ..render.terminal.widgets import show, width
from ..runs.metrics import chosen_series, summaries_of
from ..runs.open import StoredRun, open_run
from . import options

_DRAWN = 6


@click.command()
@options.run_argument
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--rank", type=click.IntRange(min=0), default=0, help="Those that this RANK logged.")
@options.attempt
@options.scrape
@click.option("--csv", "as_csv", is_flag=True, help="Print rows of metric, step and value.")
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
    """Draw a run's metrics, or print them as CSV or JSON. A NAME may have wildcards.

    \b
      samerun metrics loss
      samerun metrics baseline loss 'val_*'
      samerun metrics last --csv > metrics.csv
    """
    if as_csv and as_json:
        raise SamerunError("give --csv or --json, not both")
    stored, names = _run_and_names(run, names)
    gaps: list[Gap] = []
    series = chosen_series(stored, names, gaps, also_scrape=scrape, attempt=attempt, rank=rank)
    if as_json:
        options.print_json({"metrics": metrics_data(series), "gaps": encode(gaps)}, indent=None)
        return
    if as_csv:
        write_csv(series, sys.stdout)
    elif not series:
        print("The run has no metrics; --scrape NAME reads one from what it printed.")
    else:
        can_draw = sys.stdout.encoding.lower().startswith("utf")
        drawn = list(series)[: None if names else _DRAWN]
        show(curves({name: series[name] for name in drawn}, width(), can_draw=can_draw))
        if len(drawn) < len(series):
            print_notice(
                f"there are {len(series) - len(drawn)} more; name those to draw, or give '*'"
            )
    for gap in gaps:
        print_notice(f"warning: {gap.what}: {gap.why}")


def _run_and_names(run: str, names: tuple[str, ...]) -> tuple[StoredRun, tuple[str, ...]]:
    """In `samerun metrics loss` the first word is a metric of the last run."""
    try:
        return open_run(run), names
    except SamerunError as no_such_run:
        with contextlib.suppress(SamerunError):
            last = open_run("last")
            if fnmatch.filter(summaries_of(last, []), run):
                return last, (run, *names)
        raise no_such_run
