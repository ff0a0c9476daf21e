import contextlib
import sys
import typing

import click

from ..model.codec import encode
from ..model.gap import Gap
from ..text.ansi import printable
from ..text.plural import count
from ..workflows.share.export import Tracker, export
from . import options
from .printing import print_json, print_warnings


@click.command(short_help="Send runs to TensorBoard, W&B or MLflow.")
@options.runs_argument
@click.option(
    "--to",
    "tracker",
    required=True,
    type=click.Choice(typing.get_args(Tracker)),
    help="The tracker to send the runs to.",
)
@click.option(
    "--into",
    metavar="PLACE",
    help="The TensorBoard folder, W&B project or MLflow experiment to put the runs in.  [default: "
    "./tensorboard, or the tracker's default]",
)
@options.as_json
def command(runs: tuple[str, ...], tracker: Tracker, into: str | None, as_json: bool) -> None:
    """Send the metrics, config and commit of ended runs to TensorBoard, W&B or MLflow.

    \b
      samerun export baseline today --to tensorboard
      samerun export last --to mlflow --into digits

    To choose the server, set the tracker's own environment variables, such as MLFLOW_TRACKING_URI
    or WANDB_MODE.

    Each RUN is a run's name or id, last, last~1 (the one before last), or the path of a pack.
    """
    gaps: list[Gap] = []
    exported, stdout = [], sys.stdout
    with contextlib.redirect_stdout(sys.stderr):  # Trackers print messages of their own.
        for run in export(runs, tracker, into, gaps):
            exported.append(run)
            if not as_json:
                what = f"{count(run.metrics, 'metric')}, {count(run.points, 'point')}"
                print(printable(f"{run.name or run.id}: {what} → {run.address}"), file=stdout)
    if as_json:
        print_json({"runs": encode(exported), "gaps": encode(gaps)})
        return
    print_warnings(gaps)
