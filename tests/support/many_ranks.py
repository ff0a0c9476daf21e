"""Copies a recorded rank, to make a job larger than a test can run."""

import json
import shutil
from pathlib import Path


def multiply(run_folder, size, per_node=8):
    """The run must be of ranks 0 and 1 under one launcher. It becomes one of `size` ranks."""
    attempt = Path(run_folder, "attempts/1")
    journals = {
        path.parent: path.read_text().splitlines() for path in attempt.glob("*/journal.jsonl")
    }
    events = {folder: list(map(json.loads, lines)) for folder, lines in journals.items()}
    ranks = {
        own[0]["variables"]["RANK"]: f
        for f, own in events.items()
        if "RANK" in own[0].get("variables", {})
    }
    machine = next(
        e for own in events.values() for e in own if e["event"] == "machine" and "host" in e
    )
    for number in range(size):
        copy = shutil.copytree(ranks["1"], attempt / f"process-{10**7 + number}-copy")
        own = json.loads(json.dumps(events[ranks["1"]]))
        node, local_rank = divmod(number, per_node)
        own[0].update(pid=10**7 + number, pid_space=f"node{node}")
        own[0]["variables"].update(RANK=str(number), WORLD_SIZE=str(size))
        for event in own:
            if event["event"] == "placed":
                event.update(rank=number, world_size=size, local_rank=local_rank)
        own += [{**machine, "host": f"node{node}"}] * (local_rank == 0)
        (copy / "journal.jsonl").write_text(
            "".join(json.dumps(e, separators=(",", ":")) + "\n" for e in own)
        )
    for folder in ranks.values():
        shutil.rmtree(folder)
