"""Logging and reading metrics, against the trackers. `speed.py` runs it."""

import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

from measure import Row
from samerun.analysis.metrics.scrape import scrape
from trackers import READERS, WRITERS

ROUNDS = 5
LOGGED_STEPS = 20_000
#: MLflow takes milliseconds per call.
LOGGED_STEPS_OF = {"MLflow": 1_000}
STORED_STEPS = 1_000_000
LINES = 200_000
#: A reader that is this many times slower than the quickest peer gets no second turn.
OUT_OF_THE_RACE = 5


def _figure(folder: Path, script: str, *arguments: object) -> float:
    folder.mkdir(exist_ok=True)
    command = [sys.executable, Path(__file__).with_name(script), *map(str, arguments)]
    variables = {"TRACKIO_DIR": str(folder), "SAMERUN_CACHE_DIR": str(folder / "cache")}
    variables["SAMERUN_DIR"] = str(
        folder / "store"
    )  # Or it would be that of the script's checkout.
    done = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{script} {arguments} failed:\n{done.stderr}")
    return float(done.stdout)


def _fastest_first(samples: dict[str, list[float]]) -> list[tuple[str, float]]:
    medians = ((name, statistics.median(figures)) for name, figures in samples.items())
    return sorted(medians, key=lambda item: item[1])


def logging(scratch: Path) -> Iterator[Row]:
    samples: dict[str, list[float]] = {tracker: [] for tracker in WRITERS}
    for _ in range(ROUNDS):
        for tracker, figures in samples.items():
            steps = LOGGED_STEPS_OF.get(tracker, LOGGED_STEPS)
            folder = Path(tempfile.mkdtemp(dir=scratch))
            figures.append(_figure(folder, "trackers.py", "log", tracker, steps))
    ours = statistics.median(samples.pop("samerun"))
    for peer, theirs in _fastest_first(samples):
        yield Row("`log`, with the final flush", ours, peer, theirs, "µs", 0.25)


def reading(scratch: Path) -> Iterator[Row]:
    def turn(task: str, tracker: str) -> float:
        return _figure(scratch / f"stored-by-{tracker}", "trackers.py", task, tracker, STORED_STEPS)

    for tracker in READERS:
        turn("fill", tracker)
    peers = {tracker: [turn("read", tracker)] for tracker in READERS if tracker != "samerun"}
    limit = OUT_OF_THE_RACE * _fastest_first(peers)[0][1]
    cold, warm = [], []
    for _ in range(ROUNDS):
        shutil.rmtree(scratch / "stored-by-samerun/cache", ignore_errors=True)
        cold.append(turn("read", "samerun"))
        warm.append(turn("read", "samerun"))
        for peer, figures in peers.items():
            if figures[0] < limit:
                figures.append(turn("read", peer))
    ranking = _fastest_first(peers)
    for peer, theirs in ranking:
        yield Row("Read a million steps", statistics.median(warm), peer, theirs, "ms", 0.33)
    yield Row("The same, with no cache", statistics.median(cold), *ranking[0], "ms", 1)


def scraping(_scratch: Path) -> Iterator[Row]:
    """The floor is a regular expression that was written for this very line."""
    lines = (f"step {n} loss {random.random()} acc {random.random():.4f}\n" for n in range(LINES))
    log = "".join(lines).encode()

    def floor(blocks: list[bytes]) -> object:
        found = re.findall(rb"step (\S+) loss (\S+) acc (\S+)", blocks[0])
        return [list(map(float, numbers)) for numbers in found]

    def line_us(read: Callable[[list[bytes]], object]) -> float:
        return 1e6 * timeit.timeit(lambda: read([log]), timer=time.process_time, number=1) / LINES

    rounds = [(line_us(scrape), line_us(floor)) for _ in range(ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    yield Row("Reading a printed line", ours, "a pattern made for it", theirs, "µs", None)


def memory(scratch: Path) -> Iterator[Row]:
    short, long = (_figure(scratch / "long", "long_run.py", n) for n in (10_000, 1_000_000))
    yield Row("Peak memory, a million steps", long, "10,000 steps", short, "MiB", 1.05)
