import contextlib
import sys
import typing

import click

from ..model.codec import encode
from ..model.gap import Gap
from ..record.core.channel import print_notice
from ..text.ansi import printable
from ..text.plural import count
from ..workflows.share.export import Tracker, export
from . import options


@click.command()
@click.argument(
    "runs", nargs=-1, required=True, metavar="RUN...", shell_complete=options.complete_run
)
@click.option("--to", "tracker", required=True, type=click.Choice(typing.get_args(Tracker)))
@click.option(
    "--into", metavar="PLACE", help="TensorBoard's folder, W&B's project or MLflow's experiment."
)
@options.as_json
def command(runs: tuple[str, ...], tracker: Tracker, into: str | None, as_json: bool) -> None:
    """Send finished runs, with their provenance, to TensorBoard, W&B or MLflow.

    The tracker's own variables, such as WANDB_MODE and MLFLOW_TRACKING_URI, say where it is.

    \b
      samerun export baseline today --to tensorboard
      samerun export last --to mlflow --into digits
    """
    gaps: list[Gap] = []
    done, stdout = [], sys.stdout
    with contextlib.redirect_stdout(sys.stderr):  # Trackers print their own news.
        for run in export(runs, tracker, into, gaps):
            done.append(run)
            if not as_json:
                what = f"{count(run.metrics, 'metric')}, {count(run.points, 'point')}"
                print(printable(f"{run.name or run.id}: {what} → {run.address}"), file=stdout)
    if as_json:
        options.print_json({"runs": encode(done), "gaps": encode(gaps)})
        return
    for gap in gaps:
        print_notice(f"warning: {gap.what}: {gap.why}")
