"""`samerun.start` and `samerun.log`."""

import os
import sys
from collections.abc import Iterable, Mapping
from types import TracebackType
from typing import TYPE_CHECKING, Any

from .isolation import standard_library_first

if TYPE_CHECKING:
    from .recorder import Handle, Recorder

__all__ = ["Run", "log", "start"]


class Run:
    """A run that is being recorded. Get one from `samerun.start`. None of its methods raises."""

    def __init__(self, handle: "Handle") -> None:
        self._handle = handle

    @property
    def id(self) -> str | None:
        """None if the run is not being recorded, because the store cannot be written."""
        return self._handle.id

    def log(self, values: Mapping[str, Any], step: Any = None) -> None:
        """Record numbers. Once it returns, they survive even `kill -9`.

        Python, NumPy and torch scalars are taken, and nested mappings give names such as
        `train/loss`. Without a `step`, each name's points are counted from 0.
        """
        self._handle.log(values, step)

    def finish(self) -> None:
        """End the run. Leaving its `with` block, or the program, does the same.

        While an exception is being handled, as in a `finally` block, the run counts as failed.
        """
        self._handle.finish(sys.exc_info()[1])

    def __enter__(self) -> "Run":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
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
    inputs: Iterable[str | os.PathLike[str]] = (),
) -> Run:
    """Begin recording this process, or join the `samerun run` that encloses it.

    A later call finishes that run and begins a new one, as each job of a sweep should.

    `config` is a mapping, an argparse namespace, a dataclass or the like; by default it is what
    argparse parsed. `inputs` are files or folders to record even if no hook sees them being read.
    """
    options = {
        "name": None if name is None else str(name),
        "config": config,
        "tags": [str(tag) for tag in _several(tags)],
        "inputs": [os.fspath(path) for path in _several(inputs)],
    }
    return Run(_recorder().start(options))


def log(values: Mapping[str, Any], step: Any = None) -> None:
    """`Run.log` on the run that was started last, or on the enclosing `samerun run`."""
    if handle := _recorder().current():
        handle.log(values, step)
    else:
        from .channel import warn

        warn("`samerun.log` records nothing without `samerun.start` or `samerun run`")


def _rejoin(run_id: str | None) -> Run:
    """The run, if this process is part of it; else one that records nothing."""
    handle = _recorder().current()
    return Run(handle if handle and handle.id == run_id else _recorder().inert())


def _several(values: Any) -> Iterable[Any]:
    return [values] if isinstance(values, str | os.PathLike) else values or ()


def _recorder() -> "Recorder":
    """The one that `samerun run` put into this process, else this copy's own."""
    interfaces: dict[int, Recorder] = vars(sys).setdefault("_samerun_interfaces", {})
    if 1 not in interfaces:
        with standard_library_first():
            from .recorder import RECORDER

        interfaces[1] = RECORDER
    return interfaces[1]
