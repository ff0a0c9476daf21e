"""The latest answers of `bisect` and `trace` on two runs, which `ui` and `report` show."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any, Literal, get_args

from ..model.codec import decode, encode
from ..model.errors import FormatError
from ..model.named_tuple import NamedTuple
from ..store import trial_index
from ..store.store import Store
from .open import StoredRun

Command = Literal["bisect", "trace"]


class StoredAnswer(NamedTuple):
    command: Command
    #: The ids of the two runs, in the order in which the command was given them.
    a: str
    b: str
    time: float
    #: What it printed with `--json`, and without.
    data: dict[str, Any]
    text: str


def keep_answer(
    command: Command, runs: tuple[StoredRun, StoredRun], data: dict[str, Any], text: str
) -> None:
    """It lasts as long as the second run does. A store that cannot be written keeps none."""
    a, b = (stored.run.info.id for stored in runs)
    answer = StoredAnswer(command, a, b, time.time(), data, text)
    with contextlib.suppress(OSError):
        trial_index.put(Store.of_run(runs[1].folder), _key(command, runs[0]), b, encode(answer))


def answers_between(a: StoredRun, b: StoredRun) -> list[StoredAnswer]:
    """In either order of the runs, the newest first."""
    found = (*_answers(a, b), *_answers(b, a))
    return sorted(found, key=lambda answer: answer.time, reverse=True)


def _answers(a: StoredRun, b: StoredRun) -> Iterator[StoredAnswer]:
    for command in get_args(Command):
        for _, data in trial_index.read(Store.of_run(b.folder), _key(command, a)):
            with contextlib.suppress(FormatError):
                if (answer := decode(StoredAnswer, data)).b == b.run.info.id:
                    yield answer


def _key(command: Command, first: StoredRun) -> str:
    return f"answer-{command}-{first.run.info.id}"
