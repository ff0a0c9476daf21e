import math
import sys
from typing import Any

import click

from ..config.find import executor_settings_for
from ..model.errors import SamerunError
from ..render.terminal.bisect import bisection_data, bisection_text
from ..render.terminal.search import search_display
from ..render.terminal.widgets import show
from ..runs.open import open_run
from ..workflows.bisect.bisect import bisect, plan_bisection
from ..workflows.search.space import Options
from . import options, searching
from .packs import ask_about_packs


@click.command(short_help="Prove which changes between two runs made the difference.")
@click.argument("good", shell_complete=options.complete_run)
@click.argument("bad", shell_complete=options.complete_run)
@click.option("--metric", metavar="NAME", help="Judge by this metric's last value alone.")
@click.option("--threshold", type=float, help="Past this, the metric is bad.  [default: midway]")
@click.option("--current-env", is_flag=True, help="Use the active environment's packages.")
@searching.trying
@options.placing
@click.option("--all", "everything", is_flag=True, help="Cut no list or patch short.")
@options.yes
@options.as_json
def command(
    good: str,
    bad: str,
    metric: str | None,
    threshold: float | None,
    trying: Options,
    placing: dict[str, Any],
    everything: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Run GOOD with some of BAD's changes applied, until the causes are known.

    It searches code, packages, variables, arguments and data at once, and narrows each cause to a
    commit or release. Exits with 0 if it found the causes or the results are the same, else 3.

    \b
      samerun bisect baseline today
      samerun bisect baseline today --metric val_accuracy --threshold 0.9
    """
    if threshold is not None and not math.isfinite(threshold):
        raise SamerunError("--threshold takes a finite number")
    runs, placement = (open_run(good), open_run(bad)), executor_settings_for(placing)
    plan = plan_bisection(*runs, trying, metric, threshold)
    if not yes:
        ask_about_packs((stored, stored.run.last) for stored in runs)
    with options.interruptible(), search_display() as follower:
        answer = bisect(plan, placement, follower)
    if as_json:
        options.print_json(bisection_data(answer))
    else:
        show(bisection_text(answer, everything=everything))
    sys.exit(searching.EXIT_CODES[answer.account.verdict])
