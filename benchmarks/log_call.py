"""Prints the CPU microseconds of one `log` of five floats, and of `json.dumps` plus `os.write`."""

import json
import os
import random
import statistics
import time

import samerun

NAMES = ("loss", "accuracy", "learning_rate", "grad_norm", "val_loss")
ROWS = [{name: random.random() for name in NAMES} for _ in range(2_000)]
run = samerun.start()
floor_file = os.open(".git/samerun/floor.jsonl", os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def ours() -> None:
    for step, row in enumerate(ROWS):
        run.log(row, step)


def floor() -> None:
    for step, row in enumerate(ROWS):
        os.write(floor_file, (json.dumps({"step": step, "values": row}) + "\n").encode())


# Short turns, so that both meet the same spells of a noisy machine.
samples: dict[object, list[float]] = {ours: [], floor: []}
for _ in range(200):
    for loop in (ours, floor):
        began = time.process_time()
        loop()
        samples[loop].append((time.process_time() - began) / len(ROWS) * 1e6)
print(*map(statistics.mean, samples.values()))
