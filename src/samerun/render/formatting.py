"""Numbers, hashes, sizes, times and machines as plain text, for the terminal and HTML alike."""

import json
import re
import shlex
import signal
import time
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from ..model.run import Attempt, Ending
from ..model.setup import Machine
from ..text.ansi import printable
from ..text.progress import duration_text

_SHORT_HASH = 7


def numbers(*values: float) -> list[str]:
    """Format values with six digits, or as many more as it takes to tell them apart."""
    exact = {repr(value) for value in values}
    for digits in range(6, 17):
        if len(set(texts := [f"{value:.{digits}g}" for value in values])) == len(exact):
            return texts
    return [repr(value) for value in values]


def shorten_hashes(*texts: str) -> list[str]:
    """Shorten the hashes in the texts, but never so far that two different ones look alike."""
    pattern = re.compile(r"\b[0-9a-f]{32,64}\b")
    hashes = {found for text in texts for found in pattern.findall(text)}
    length = next(n for n in range(_SHORT_HASH, 65) if len({h[:n] for h in hashes}) == len(hashes))
    return [pattern.sub(lambda match: match[0][:length], text) for text in texts]


def value_text(value: Any) -> str:
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def spreadsheet_text(text: str) -> str:
    """Users' text as a cell of a CSV file. A quote keeps it from being run as a formula."""
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + printable(text)


def command_text(command: Sequence[str]) -> str:
    return shlex.join(command) if command else "none"


def size_text(size_bytes: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size_bytes < 1024:
            return f"{size_bytes:.{0 if unit == 'B' else 1}f} {unit}"
        size_bytes /= 1024
    return f"{size_bytes:.1f} TiB"


def time_text(moment: float | None) -> str:
    try:
        return datetime.fromtimestamp(moment).strftime("%Y-%m-%d %H:%M") if moment else "unknown"
    except (OverflowError, OSError, ValueError):
        return "unknown"


def signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")


def ending_text(ending: Ending) -> str:
    if ending.signal:
        return f"killed by {signal_name(ending.signal)}"
    if ending.status == "failed":
        return f"failed with exit code {ending.exit_code}"
    return "crashed, with no exit code recorded" if ending.status == "crashed" else ending.status


def when_text(attempt: Attempt) -> str:
    """When an attempt started, and how long it ran."""
    end = time.time() if attempt.ending.status == "running" else attempt.ending.time
    if end and attempt.started:
        return f"{time_text(attempt.started)}, for {duration_text(end - attempt.started)}"
    return time_text(attempt.started)


def hardware_text(machine: Machine) -> str:
    parts = [machine.os]
    if machine.cpu:
        parts.append(f"{machine.cpu} ({machine.cpu_affinity} of {machine.cpu_count} cores)")
    if machine.memory_bytes:
        parts.append(size_text(machine.memory_bytes))
    parts += (
        f"{number} × {name}" for name, number in Counter(g.name for g in machine.gpus).items()
    )
    if machine.gpu_driver:
        parts.append(f"driver {machine.gpu_driver} (CUDA {machine.cuda_version})")
    parts += machine.interconnect
    parts.append(machine.container_text)
    if machine.scheduler:
        parts.append(f"{machine.scheduler} job {machine.job_id}")
    return ", ".join(filter(None, parts))
