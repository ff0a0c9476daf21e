"""`Run.log_environment`."""

import logging
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..model.errors import reason
from ..probes.process import rank as process_rank
from ..runs.open import read_run
from ..runs.provenance import provenance_of
from ..text.ansi import printable
from .logger import FROM_ANY_RANK, Ranks, get_logger

if TYPE_CHECKING:
    from ..record.run_handle import RunHandle


def log_environment(
    handle: "RunHandle", logger: logging.Logger | None, variables_rank: Ranks
) -> None:
    try:
        for part in _parts(handle, variables_rank):
            # The line's place in the code is that of the script's call.
            (logger or get_logger()).info("%s", part, extra=FROM_ANY_RANK, stacklevel=3)
    except Exception as error:
        handle.complain("log_environment", reason(error))


def _parts(handle: "RunHandle", variables_rank: Ranks) -> Iterator[str]:
    rank = process_rank.rank()
    if rank == 0 and handle.folder:
        yield from provenance_of(read_run(handle.folder).run).paragraphs()
    if variables_rank in ("all", rank):
        lines = (printable(f"{name}={value}") for name, value in handle.variables().items())
        yield "\n".join((f"Variables of rank {rank}:", *lines))
    if process_rank.local_rank() == 0:
        scheduled = process_rank.scheduler_rank()
        scheduler = "no scheduler" if scheduled is None else f"scheduler rank {scheduled}"
        yield f"Node {printable(os.uname().nodename)}: first rank {rank}, {scheduler}"
