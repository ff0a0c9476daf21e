"""`export`: sends stored runs to a tracker, through the same sinks that a live run uses."""

import contextlib
import heapq
import importlib
import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

from ...model.errors import SamerunError, reason
from ...model.gap import Gap
from ...model.metrics import Series
from ...model.named_tuple import NamedTuple
from ...model.run import RunRecord
from ...runs.metrics import series_of
from ...runs.open import StoredRun, open_run
from ...runs.provenance import provenance_of
from ...scanning.scanner import SecretScanner
from ...sinks.base import Row, Sink
from ...sinks.mlflow import MlflowSink, key_of
from ...sinks.tensorboard import TensorBoardSink
from ...sinks.wandb import WandbSink
from ...store.store import Store
from ...text.setup import config_texts

Tracker = Literal["tensorboard", "wandb", "mlflow"]
#: Starts a run in a tracker, yields a sink for it and its address, and then ends the run.
Opener = Callable[[StoredRun, str | None], contextlib.AbstractContextManager[tuple[Sink, str]]]

_BATCH_ROWS = 1_000
_MAX_PARAM_LENGTH = 6_000


class ExportedRun(NamedTuple):
    id: str
    name: str | None
    #: Where the tracker has it: a folder, a URL or an id.
    address: str
    metrics: int
    points: int


def export(
    references: Sequence[str], tracker: Tracker, into: str | None, gaps: list[Gap]
) -> Iterator[ExportedRun]:
    """Send each run. `into` is TensorBoard's folder, W&B's project or MLflow's experiment."""
    runs = {stored.folder: stored for stored in map(open_run, references)}.values()
    for stored in runs:  # All are checked before any is sent.
        if stored.run.last.ending.status == "running":
            raise SamerunError(f"run {stored.run.info.id} is still running; export it once it ends")
        if tracker == "tensorboard" and os.path.exists(folder := _event_folder(stored.run, into)):
            raise SamerunError(f"{folder} exists already; remove it, or choose another with --into")
    scanner = SecretScanner()
    for recorded in runs:
        scanner.learn_from_run(recorded)
        stored = _masked(recorded, scanner)
        info, series = stored.run.info, scanner.record(series_of(recorded, gaps))
        try:
            with _OPENERS[tracker](stored, into) as (sink, address):
                sink.describe(provenance_of(stored.run))
                rows = _rows(series, stored.run.last.started or info.created)
                while batch := list(itertools.islice(rows, _BATCH_ROWS)):
                    sink.write(batch)
                sink.flush()
        except SamerunError:
            raise
        except Exception as error:
            why = scanner.text(reason(error).partition("\n")[0])
            raise SamerunError(f"{tracker} did not accept run {info.id}: {why}") from None
        if printed := [name for name, points in series.items() if points.evidence == "printed"]:
            why = "the run only printed the values, so they are rounded"
            gaps.append(Gap("precision", f"{', '.join(printed)} of {info.id}", why))
        yield ExportedRun(
            id=info.id,
            name=info.name,
            address=scanner.text(address),
            metrics=len(series),
            points=sum(map(len, series.values())),
        )


def _masked(stored: StoredRun, scanner: SecretScanner) -> StoredRun:
    """The run with the secrets masked in the parts that are sent to a tracker."""
    run = stored.run
    last = run.last._replace(setup=scanner.record(run.last.setup))
    attempts = (*run.attempts[:-1], last)
    return stored._replace(run=run._replace(info=scanner.record(run.info), attempts=attempts))


def _rows(series: dict[str, Series], time_s: float) -> Iterator[Row]:
    """The points of all curves, by step. Rows are 1 ms apart, or trackers drop them as copies."""
    curves = (zip(points, itertools.repeat(name)) for name, points in series.items())
    row = Row(0, time_s, {})
    for (step, value), name in heapq.merge(*curves, key=lambda item: item[0][0]):
        if step != row.step or name in row.values:
            if row.values:
                yield row
            row = Row(step, row.time_s + 0.001, {})
        row.values[name] = value
    if row.values:
        yield row


def _import_tracker(extra: Tracker, *modules: str) -> Any:
    for module in modules:
        with contextlib.suppress(ImportError):
            return importlib.import_module(module)
    raise SamerunError(
        f"--to {extra} needs {modules[0]} in samerun's own environment; "
        f"install samerun with its extra [{extra}]"
    )


def _event_folder(run: RunRecord, into: str | None) -> str:
    name = re.sub(r"[^\w-]+", "_", run.info.name or "", flags=re.ASCII).strip("_-")[:60]
    leaf = "-".join(filter(None, (name, re.sub(r"\W", "_", run.info.id))))
    return os.path.join(into or "tensorboard", leaf)


@contextlib.contextmanager
def _tensorboard(stored: StoredRun, into: str | None) -> Iterator[tuple[Sink, str]]:
    library = _import_tracker("tensorboard", "tensorboardX", "torch.utils.tensorboard")
    folder = _event_folder(stored.run, into)
    with library.SummaryWriter(folder) as writer:
        # Or the next run would take the events for a part of its project.
        Store.of_run(stored.folder).note_written(os.path.realpath(folder))
        yield TensorBoardSink(writer), folder


@contextlib.contextmanager
def _wandb(stored: StoredRun, into: str | None) -> Iterator[tuple[Sink, str]]:
    wandb, run = _import_tracker("wandb", "wandb"), stored.run
    # What W&B would record about this process and this machine is not true of the run.
    settings = wandb.Settings(
        console="off",
        silent=True,
        disable_git=True,
        x_disable_meta=True,
        x_disable_stats=True,
        x_save_requirements=False,
    )
    target = wandb.init(
        project=into,
        id=os.urandom(4).hex(),  # WANDB_RUN_ID would make one run of several.
        name=run.label,
        config=run.last.setup.config,
        tags=[tag[:64] for tag in run.info.tags if tag],
        settings=settings,
    )
    has_finished = False
    try:
        Store.of_run(stored.folder).note_written(os.path.realpath(f"{target.dir}/../.."))
        folder = os.path.dirname(target.dir)
        yield WandbSink(target), os.path.relpath(folder) if target.offline else target.url
        has_finished = run.last.ending.status == "finished"
    finally:
        target.finish(exit_code=0 if has_finished else 1)


@contextlib.contextmanager
def _mlflow(stored: StoredRun, into: str | None) -> Iterator[tuple[Sink, str]]:
    mlflow, run = _import_tracker("mlflow", "mlflow"), stored.run
    client, ending = mlflow.MlflowClient(), run.last.ending
    name = into or os.environ.get("MLFLOW_EXPERIMENT_NAME") or "Default"
    known = client.get_experiment_by_name(name)
    experiment = known.experiment_id if known else client.create_experiment(name)
    started_ms = int(1000 * (run.last.started or run.info.created))
    run_id = client.create_run(experiment, started_ms, run_name=run.label).info.run_id
    status = "FAILED"
    try:
        params = {key_of(k): v for k, v in config_texts(run.last.setup.config).items()}
        entities = [mlflow.entities.Param(k, v[:_MAX_PARAM_LENGTH]) for k, v in params.items()]
        client.log_batch(run_id, params=entities, synchronous=True)
        yield MlflowSink(mlflow, client, run_id), f"{run_id} in {client.tracking_uri}"
        status = {"finished": "FINISHED", "killed": "KILLED"}.get(ending.status, "FAILED")
    finally:
        client.set_terminated(run_id, status, ending.time and int(1000 * ending.time))


_OPENERS: dict[Tracker, Opener] = {"tensorboard": _tensorboard, "wandb": _wandb, "mlflow": _mlflow}
