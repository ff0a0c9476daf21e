"""What in a run's Result may have come in an order of chance."""

import os
from collections import Counter
from collections.abc import Callable, Mapping

from ..analysis.metrics.names import without_curve_number
from ..analysis.used_code import UsedCode
from ..model.metrics import Series
from ..model.result import ChanceOrder
from ..model.run import Attempt, Process
from ..store.journal import worker_logs
from ..store.metrics import has_metrics
from ..store.weights import WEIGHTS

#: A thread leaves no record of its own, nor need a worker, so the code must tell of those.
_STARTS_THREADS = r"\bThread(Pool|PoolExecutor)?\("
_STARTS_WORKERS = r"\b(Pool|(Process|Thread)(PoolExecutor)?|Parallel)\(|\bdask\b|\bray\.remote\b"
#: With these, `n_jobs` runs the user's code on threads. Mostly it only speeds up a library's own.
_HAS_JOBS_ON_THREADS = r"\boptuna\b|[\"']thread(s|ing)[\"']"


def starts_workers(folder: str, code: UsedCode) -> bool:
    """Whether the user's code may have run in a pool. `folder` is that of the attempt."""
    if code.has(_STARTS_WORKERS):
        return True
    return code.has(r"\bn_jobs\b") and (code.has(_HAS_JOBS_ON_THREADS) or bool(worker_logs(folder)))


def chance_order_of(
    attempt: Attempt, folder: str, metrics: Mapping[str, Series], code: UsedCode
) -> ChanceOrder:
    def logs(process: Process) -> bool:
        return has_metrics(os.path.join(folder, process.name))

    def has_fingerprints(process: Process) -> bool:
        return os.path.exists(os.path.join(folder, process.name, WEIGHTS))

    has_printed_curve = any(one.evidence == "printed" and len(one) > 1 for one in metrics.values())
    own_programs = sum(one.is_concurrent and one.runs_own_code for one in attempt.processes)
    has_numbered_curve = any(name != without_curve_number(name) for name in metrics)
    return ChanceOrder(
        of_lines=has_printed_curve and (own_programs > 1 or starts_workers(folder, code)),
        of_curves=has_numbered_curve
        and (
            _have_one_command(attempt, logs)
            or (sum(map(logs, attempt.processes)) == 1 and code.has(_STARTS_THREADS))
        ),
        of_programs=_have_one_command(attempt, has_fingerprints),
    )


def _have_one_command(attempt: Attempt, counts: Callable[[Process], bool]) -> bool:
    """Whether two programs that ran side by side cannot be told apart by their commands."""
    concurrent = (one for one in attempt.processes if one.is_concurrent and counts(one))
    return max(Counter((one.rank, one.command) for one in concurrent).values(), default=0) > 1
