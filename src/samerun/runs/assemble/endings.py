"""How an attempt ended, from the journals of its owners and its ranks."""

import re
import signal
from collections.abc import Callable, Sequence

from ...model.events import Ended
from ...model.gap import Gap
from ...model.journal import Journal
from ...model.rank import Rank
from ...model.run import Ending

#: The errors that a rank raises because another rank has failed.
_PEER_FAILED = re.compile(
    r"(?i)by peer|broken pipe|DistBackendError|DistNetworkError|DistStoreError|NCCL|gloo/transport"
)
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
#: If the owners ended in different ways, the attempt gets the earliest status in this list.
_PRECEDENCE = ("running", "failed", "killed", "crashed", "finished")


def ending_of(
    owners: list[Journal],
    processes: list[Journal],
    ranks: Sequence[Rank],
    is_alive: Callable[[Journal], bool],
    gaps: list[Gap],
) -> Ending:
    failure = first_failure(ranks)
    endings_of_processes = [found for journal in processes if (found := _ended(journal))]
    with_errors = [ended for _, ended in endings_of_processes if ended.error]
    uncaught = [ended.error for ended in with_errors if not ended.was_caught]
    caught = [ended.error for ended in with_errors if ended.was_caught]
    moved_on = next(((time, ended) for time, ended in endings_of_processes if ended.moved_on), None)

    def of_owner(owner: Journal) -> Ending:
        if (decisive := moved_on or _ended(owner)) is None:
            return Ending("running" if is_alive(owner) else "crashed")
        time, ended = decisive
        if ended.restarted:  # Unless a rank failed, torchrun restarted it as nodes changed.
            how = (failure.exit_code, failure.signal) if failure else (None, int(signal.SIGTERM))
            ended = Ended(*how)
        if ended.signal:
            return Ending("killed", signal=ended.signal, time=time)
        if ended.exit_code:
            errors = failure and failure.error, ended.error, *uncaught, *caught
            error = next(filter(None, errors), None)
            return Ending(
                "failed",
                exit_code=ended.exit_code,
                signal=None,
                error=error,
                time=time,
                interrupted=ended.interrupted,
                was_caught=error in caught,
            )
        if ended.exit_code is None:
            why = (
                "the script raised SystemExit; to record its code, use `samerun run` or "
                "`with samerun.start()`"
            )
            gaps.append(Gap("ending", "the exit code", why))
        return Ending("finished", ended.exit_code, time=time, interrupted=ended.interrupted)

    endings = map(of_owner, owners or [Journal("", [])])
    return min(endings, key=lambda ending: (_PRECEDENCE.index(ending.status), -(ending.time or 0)))


def _ended(journal: Journal) -> tuple[float, Ended] | None:
    return next(((time, e) for time, e in journal.entries if isinstance(e, Ended)), None)


def first_failure(ranks: Sequence[Rank]) -> Rank | None:
    """The rank whose failure most likely caused the others'.

    A rank that only lost its connection to a peer comes last. One that was told to stop has not
    failed.
    """
    failed = (r for r in ranks if r.exit_code or r.signal not in (None, *_STOP_SIGNALS))
    return min(
        failed, key=lambda r: (bool(_PEER_FAILED.search(r.error or "")), r.ended or 0), default=None
    )
