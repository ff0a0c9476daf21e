"""What a run printed."""

import collections
import time
from collections.abc import Iterable, Iterator

from ..model.errors import SamerunError
from ..model.run import Attempt
from ..store.files import read_blocks
from ..store.journal import output_logs, tail_offset
from ..text.ansi import drop_redraws
from .open import StoredRun, read_run
from .printed import cell_logs, rank_logs

_POLL_S = 0.2
_POLLS_PER_STATUS_CHECK = 5


def log_of(
    stored: StoredRun,
    attempt: Attempt,
    *,
    follow: bool = False,
    tail: int | None = None,
    rank: int | None = None,
) -> Iterator[str]:
    """An attempt's output in blocks of whole lines, each as it last looked on a terminal.

    `tail` keeps only that many of the lines so far. `follow` goes on until the run ends.
    """
    is_live = follow and attempt.ending.status == "running"
    folder = stored.attempt_folder(attempt)
    if rank is not None and not any(one.rank == rank for one in attempt.ranks):
        raise SamerunError(
            f"run {stored.run.info.id} has no rank {rank}; `samerun ranks` lists them"
        )

    def logs() -> list[str]:
        if rank is not None:
            return rank_logs(folder, attempt, rank)
        own, shared = cell_logs(folder, attempt), output_logs(folder)
        # The launcher's log of a script with jobs ends where the first of them begins.
        return [*shared, *own] if attempt.setup.has_jobs else [*own, *shared]

    def new_lines(is_live: bool) -> Iterator[str]:
        return _new_lines(logs(), offsets, is_live)

    offsets = {} if tail is None else {path: tail_offset(path, tail) for path in logs()}
    blocks = new_lines(is_live)
    if tail is not None:
        lines = (f"{line}\n" for block in blocks for line in block.split("\n")[:-1])
        blocks = iter(["".join(collections.deque(lines, maxlen=tail))])
    yield from blocks
    while is_live:
        for _ in range(_POLLS_PER_STATUS_CHECK):
            time.sleep(_POLL_S)
            yield from new_lines(is_live)
        now = read_run(stored.folder, with_files=False).run
        is_live = now.attempt(attempt.number).ending.status == "running"
    yield from new_lines(is_live)


def _new_lines(logs: Iterable[str], offsets: dict[str, int], is_live: bool) -> Iterator[str]:
    for path in logs:
        for block in read_blocks(path, offsets.get(path, 0)):
            # The writer may be in mid-line; that part is read again once it is whole.
            is_partial = not block.endswith(b"\n") and is_live
            whole = block[: block.rfind(b"\n") + 1] if is_partial else block
            offsets[path] = offsets.get(path, 0) + len(whole)
            if whole:
                yield drop_redraws(whole).decode("utf-8", "replace").removesuffix("\n") + "\n"
            if is_partial:
                break
