"""`samerun.start` and `samerun.log`."""

import atexit
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from types import TracebackType
from typing import TYPE_CHECKING, Any

from ..probes.python.stdlib_imports import collector_paused, standard_library_first

if TYPE_CHECKING:
    import logging

    from ..record.recorder import Recorder
    from ..record.run_handle import RunHandle
    from .logger import Ranks
    from .sink_dispatch import SinkDispatcher

__all__ = ["Run", "log", "start"]

#: The run that was started last, if it has sinks.
_run_with_sinks: "Run | None" = None


class Run:
    """A run that is being recorded. Get one from `samerun.start`. None of its methods raises."""

    def __init__(self, handle: "RunHandle") -> None:
        self._handle = handle
        self._sinks: SinkDispatcher | None = None

    @property
    def id(self) -> str | None:
        """The run's id. None if the run is not recorded, because the store cannot be written."""
        return self._handle.id

    def log(self, values: Mapping[str, Any], step: Any = None) -> None:
        """Record numbers. Once it returns, they survive even `kill -9`.

        Python, NumPy and torch scalars are taken, and nested mappings give names such as
        `train/loss`. Without a `step`, each name's points are counted from 0.
        """
        self._handle.log(values, step)
        if self._sinks:
            self._sinks.log(values, step)

    def log_environment(
        self, logger: "logging.Logger | None" = None, *, variables_rank: "Ranks" = 0
    ) -> None:
        """Write the run's Setup to `logger`, or to `get_logger()`. Call it on every rank.

        Rank 0 gives the config, commits and packages, and the first rank of each host one line.
        The variables, less their secrets, come from `variables_rank`, which may be `"all"`.
        """
        with standard_library_first():
            from .log_environment import log_environment

        log_environment(self._handle, logger, variables_rank)

    def finish(self) -> None:
        """End the run. Leaving its `with` block, or the program, does the same.

        While an exception is being handled, as in a `finally` block, the run counts as failed.
        """
        self._close_sinks()
        self._handle.finish(sys.exc_info()[1])

    def _close_sinks(self) -> None:
        sinks, self._sinks = self._sinks, None
        if sinks:
            atexit.unregister(self._close_sinks)
            sinks.close()

    def __enter__(self) -> "Run":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._close_sinks()
        self._handle.finish(error)

    def __reduce__(self) -> tuple[Any, ...]:
        """So that a trainer that holds a run can be copied, pickled or sent to a worker."""
        return _rejoin, (self.id,)

    def __repr__(self) -> str:
        return f"<samerun.Run {self.id}>"


def start(
    name: str | None = None,
    config: object = None,
    *,
    tags: Iterable[str] = (),
    group: str | None = None,
    inputs: Iterable[str | os.PathLike[str]] = (),
    sinks: Iterable[object] = (),
) -> Run:
    """Begin recording this process, or join the `samerun run` that encloses it.

    A later call finishes that run and begins a new one, as each job of a sweep should.

    `config` is a mapping, an argparse namespace, a dataclass or the like; by default it is what
    argparse parsed. `inputs` are files or folders to record even if no hook sees them being read.
    Runs that share a `group`, such as the seeds of one experiment, can be averaged.

    On rank 0, each of `sinks` gets the run's provenance and all that is given to `log`. A sink is a
    TensorBoard writer, a W&B or MLflow run, or a `logging.Logger`.
    """
    global _run_with_sinks
    if _run_with_sinks:
        _run_with_sinks._close_sinks()
    options = {
        "name": None if name is None else str(name),
        "config": config,
        "tags": [str(tag) for tag in _as_iterable(tags)],
        "group": None if group is None else str(group),
        "inputs": [os.fspath(path) for path in _as_iterable(inputs)],
    }
    run = Run(_recorder().start(options))
    given = sinks if isinstance(sinks, Sequence | Set | Iterator) else [sinks]
    targets = [sink for sink in _as_iterable(given) if sink is not None]
    _run_with_sinks = run if targets else None
    if targets:
        with standard_library_first():
            from .sink_dispatch import SinkDispatcher

        run._sinks = SinkDispatcher(run._handle, targets)
        atexit.register(run._close_sinks)
    return run


def log(values: Mapping[str, Any], step: Any = None) -> None:
    """`Run.log` on the run that was started last, or on the enclosing `samerun run`."""
    if handle := _recorder().current():
        if _run_with_sinks and _run_with_sinks._handle is handle:
            _run_with_sinks.log(values, step)
        else:
            handle.log(values, step)
    else:
        from ..record.core.channel import warn

        warn("`samerun.log` records nothing without `samerun.start` or `samerun run`")


def _rejoin(run_id: str | None) -> Run:
    """The run, if this process is part of it; else one that records nothing."""
    handle = _recorder().current()
    if _run_with_sinks and _run_with_sinks._handle is handle and _run_with_sinks.id == run_id:
        return _run_with_sinks
    return Run(handle if handle and handle.id == run_id else _recorder().inert())


def _as_iterable(values: Any) -> Iterable[Any]:
    return [values] if isinstance(values, str | os.PathLike) else values or ()


def _recorder() -> "Recorder":
    """The one that `samerun run` put into this process, else this copy's own."""
    interfaces: dict[int, Recorder] = vars(sys).setdefault("_samerun_interfaces", {})
    if 1 not in interfaces:
        with standard_library_first(), collector_paused():
            from ..record.recorder import RECORDER

        interfaces[1] = RECORDER
    return interfaces[1]
