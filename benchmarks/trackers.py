"""One tracker's turn at a task, in the working directory. It prints the figure.

    trackers.py log TRACKER STEPS     CPU µs per call that logs five floats, with the final flush
    trackers.py fill TRACKER STEPS    stores a run of one metric
    trackers.py read TRACKER STEPS    CPU ms to open that run and read the metric

Imports and the start of a run are outside the timing. Only the tracker that is named is imported.
"""

import itertools
import json
import os
import random
import sys
import time
from collections.abc import Callable, Iterable, Sized

Rows = Iterable[tuple[int, dict[str, float]]]
NAMES = ("loss", "accuracy", "learning_rate", "grad_norm", "val_loss")
MLFLOW_STORE = "sqlite:///mlflow.db"


def write_samerun(rows: Rows) -> None:
    import samerun

    with samerun.start() as run:
        for step, row in rows:
            run.log(row, step)


def write_wandb(rows: Rows) -> None:
    import wandb

    with wandb.init(mode="offline") as run:
        for step, row in rows:
            run.log(row, step)


def write_mlflow(rows: Rows) -> None:
    import mlflow

    mlflow.set_tracking_uri(MLFLOW_STORE)
    with mlflow.start_run():
        for step, row in rows:
            mlflow.log_metrics(row, step, synchronous=False)
        mlflow.flush_async_logging()


def fill_mlflow(rows: Rows) -> None:
    """In batches, since a million single calls would take an hour."""
    import mlflow

    client = mlflow.MlflowClient(MLFLOW_STORE)
    metrics = [mlflow.entities.Metric("loss", row["loss"], step, step) for step, row in rows]
    client.log_batch(client.create_run("0").info.run_id, metrics)


def write_trackio(rows: Rows) -> None:
    import trackio

    run = trackio.init("benchmark", "run", auto_log_gpu=False, auto_log_cpu=False)
    for step, row in rows:
        run.log(row, step)
    trackio.finish()


def write_sacred(rows: Rows) -> None:
    import sacred

    experiment = sacred.Experiment("benchmark", save_git_info=False)
    experiment.observers.append(sacred.observers.FileStorageObserver("sacred"))

    @experiment.main
    def train(_run) -> None:
        for step, row in rows:
            for name, value in row.items():
                _run.log_scalar(name, value, step)

    experiment.run(options={"--capture": "no"})


def write_tensorboardx(rows: Rows) -> None:
    import tensorboardX

    with tensorboardX.SummaryWriter("events") as writer:
        for step, row in rows:
            for name, value in row.items():
                writer.add_scalar(name, value, step)


def reader_of_samerun() -> Callable[[], Sized]:
    from samerun import load

    return lambda: load().metric("loss")


def reader_of_mlflow() -> Callable[[], Sized]:
    import mlflow

    client = mlflow.MlflowClient(MLFLOW_STORE)
    return lambda: client.get_metric_history(client.search_runs(["0"])[0].info.run_id, "loss")


def reader_of_trackio() -> Callable[[], Sized]:
    from trackio.sqlite_storage import SQLiteStorage

    return lambda: SQLiteStorage.get_metric_values("benchmark", "run", "loss")


def reader_of_sacred() -> Callable[[], Sized]:
    """It has no reader of its own: its users load the file."""

    def read() -> Sized:
        with open("sacred/1/metrics.json") as file:
            return json.load(file)["loss"]["values"]

    return read


def reader_of_tensorboardx() -> Callable[[], Sized]:
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return lambda: EventAccumulator("events", {"scalars": 0}).Reload().Scalars("loss")


WRITERS = {
    "samerun": write_samerun,
    "W&B": write_wandb,
    "MLflow": write_mlflow,
    "Trackio": write_trackio,
    "Sacred": write_sacred,
    "tensorboardX": write_tensorboardx,
}
#: W&B has no way to read an offline run.
READERS = {
    "samerun": reader_of_samerun,
    "MLflow": reader_of_mlflow,
    "Trackio": reader_of_trackio,
    "Sacred": reader_of_sacred,
    "tensorboardX": reader_of_tensorboardx,
}


def log(tracker: str, steps: int) -> float:
    rows = [{name: random.random() for name in NAMES} for _ in range(steps)]
    began = []

    def timed_rows() -> Rows:
        began.append(time.process_time())
        yield from enumerate(rows)

    WRITERS[tracker](timed_rows())
    return (time.process_time() - began[0]) / steps * 1e6


def fill(tracker: str, steps: int) -> float:
    rows = ((step, {"loss": random.random()}) for step in itertools.count())
    {**WRITERS, "MLflow": fill_mlflow}[tracker](itertools.islice(rows, steps))
    return steps


def read(tracker: str, steps: int) -> float:
    reader = READERS[tracker]()
    began = time.process_time()
    points = reader()
    spent_ms = (time.process_time() - began) * 1e3
    if len(points) != steps:
        sys.exit(f"{tracker} gave back {len(points):,} of {steps:,} points")
    return spent_ms


if __name__ == "__main__":
    task, tracker, steps = sys.argv[1:]
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Trackers print too.
    with answer:
        print({"log": log, "fill": fill, "read": read}[task](tracker, int(steps)), file=answer)
