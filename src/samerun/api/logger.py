"""`samerun.get_logger`."""

import logging
import sys
from typing import Literal

from ..probes.process import rank as process_rank

__all__ = ["get_logger"]

Ranks = int | Literal["all"]

#: Given as a record's `extra`, it has the record printed whichever rank makes it.
FROM_ANY_RANK = {"samerun_any_rank": True}

_FORMAT = "%(asctime)s %(levelname)s [rank %(rank)d] %(filename)s:%(lineno)d  %(message)s"
#: At INFO they report each barrier, bucket and module that is wrapped, on every rank.
_VERBOSE_LOGGERS = (
    "torch.distributed",
    "torch.distributed.distributed_c10d",
    "torch.distributed.nn.jit.instantiator",
    "torch.nn.parallel.distributed",
)


def get_logger(
    name: str = "samerun", *, level: int | str | None = None, rank: Ranks | None = None
) -> logging.Logger:
    """A standard logger whose lines have the time, level, rank, file and line.

    It prints to standard output on one `rank` or on `"all"`, and errors on every rank. At first the
    rank is 0 and the level INFO; a later call changes only what it gives. The root logger is
    neither changed nor passed any record.
    """
    logger = logging.getLogger("samerun" if name in ("", "root") else name)
    console = next(
        (handler for handler in logger.handlers if isinstance(handler, _RankHandler)), None
    )
    if console is None:
        logger.addHandler(console := _RankHandler())
        logger.setLevel(logger.level or logging.INFO)
        logger.propagate = False
    if level is not None:
        logger.setLevel(level)
    if rank is not None:
        console.rank = rank
    for verbose in map(logging.getLogger, _VERBOSE_LOGGERS):
        if verbose.level == logging.NOTSET:  # A level that the user or TORCH_LOGS chose stands.
            verbose.setLevel(logging.WARNING)
    return logger


class _RankHandler(logging.Handler):
    """The rank and the stream are looked up for each record: a script sets both up later."""

    def __init__(self) -> None:
        super().__init__()
        self.rank: Ranks = 0
        self.setFormatter(logging.Formatter(_FORMAT, "%Y-%m-%d %H:%M:%S"))

    def emit(self, record: logging.LogRecord) -> None:
        try:
            record.rank = rank = process_rank.rank()
            is_for_all = record.levelno >= logging.ERROR or hasattr(record, "samerun_any_rank")
            if is_for_all or self.rank in ("all", rank):
                sys.stdout.write(self.format(record) + "\n")
                sys.stdout.flush()
        except Exception:
            self.handleError(record)
