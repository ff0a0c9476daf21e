"""Prints a tracker's runs as JSON, read with its own library: `metrics`, `facts` and the like."""

import json
import struct
import sys
from pathlib import Path


def tensorboard(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    for run in sorted({path.parent for path in Path(folder).rglob("events.out.*")}):
        events = EventAccumulator(str(run), {"scalars": 0, "tensors": 0}).Reload()
        tags = events.Tags()
        yield {
            "name": run.name,
            "metrics": {t: [(e.step, e.value) for e in events.Scalars(t)] for t in tags["scalars"]},
            "facts": {
                tag.removesuffix("/text_summary"): text.tensor_proto.string_val[0].decode()
                for tag in tags["tensors"]
                for text in events.Tensors(tag)
            },
        }


def _wandb_records(path):
    """The file is a LevelDB log: blocks of 32 KiB, with a header of 7 bytes before each piece."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, position, pieces = path.read_bytes(), 7, b""
    while position + 7 <= len(content):
        if (room := -position % 32768) < 7:
            position += room
        length, kind = struct.unpack_from("<4xHB", content, position)
        pieces += content[position + 7 : position + 7 + length]
        position += 7 + length
        if kind in (1, 4):  # A whole record, or the last piece of one.
            yield Record.FromString(pieces)
            pieces = b""


def _wandb_items(items):
    return {item.key or "/".join(item.nested_key): json.loads(item.value_json) for item in items}


def wandb(folder):
    for path in sorted(Path(folder).glob("offline-run-*/*.wandb"), key=lambda p: p.stat().st_mtime):
        run = {"rows": [], "metrics": {}, "facts": {}, "config": {}, "axes": {}}
        for record in _wandb_records(path):
            if record.HasField("run"):
                run.update(name=record.run.display_name, tags=list(record.run.tags))
                run["config"].update(_wandb_items(record.run.config.update))
            elif record.HasField("history"):
                run["rows"].append(_wandb_items(record.history.item))
            elif record.HasField("metric"):
                run["axes"][record.metric.name] = record.metric.step_metric
            elif record.HasField("exit"):
                run["exit_code"] = record.exit.exit_code
            run["facts"].update(_wandb_items(record.summary.update))
        for row in run["rows"]:
            for name, value in row.items():
                if not name.startswith(("_", "samerun/")):
                    step = row[run["axes"].get(name) or "_step"]
                    run["metrics"].setdefault(name, []).append((step, value))
        yield run


def mlflow(uri):
    import mlflow

    client = mlflow.MlflowClient(uri)
    experiments = {found.experiment_id: found.name for found in client.search_experiments()}
    for run in client.search_runs(list(experiments), order_by=["start_time ASC"]):
        artifacts = Path(run.info.artifact_uri.removeprefix("file://"))
        texts = {f"samerun/{p.stem}": p.read_text() for p in artifacts.glob("samerun/*")}
        histories = {n: client.get_metric_history(run.info.run_id, n) for n in run.data.metrics}
        yield {
            "name": run.info.run_name,
            "experiment": experiments[run.info.experiment_id],
            "status": run.info.status,
            "config": run.data.params,
            "metrics": {n: sorted((p.step, p.value) for p in h) for n, h in histories.items()},
            "facts": {**run.data.tags, **texts},
        }


if __name__ == "__main__":
    print(json.dumps(list(globals()[sys.argv[1]](sys.argv[2]))))
