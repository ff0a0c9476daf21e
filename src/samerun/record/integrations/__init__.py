"""Support for other libraries: one module for each, named after the library's top-level package.

`NAME.py` is found by its name, and is loaded only once the program has imported `NAME`. It has one
function, which returns a patch for each of the library's modules that it hooks:

    def patches(recorder: RecorderApi) -> dict[str, Patch]: ...

An integration imports only the standard library and, by relative imports, samerun. A hook names
its parameters as the library does, since a script may pass any of them by keyword.

Another package offers such a function as an entry point, whose name is that of the library.
"""

import functools
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any, Protocol

from ...model.rank import RankInfo
from ...probes.python.stdlib_imports import standard_library_first
from ..core.sweep import SweepJob
from ..hooks.dispatcher import Dispatcher
from ..hooks.metric_capture import MetricCapture
from ..hooks.random_state import RandomStateHooks
from ..session.session import Session

if TYPE_CHECKING:
    from ..hooks.reporter import Reporter


class RecorderApi(Protocol):
    """What the process's `Recorder` offers to an integration."""

    dispatcher: Dispatcher
    metrics: MetricCapture
    generators: RandomStateHooks
    #: The modules that were imported before recording began.
    earlier_modules: frozenset[str]
    #: Each is called with every session that begins later.
    session_listeners: list[Callable[[Session], None]]
    #: How often `start` has been called.
    starts: int
    #: In a kernel, how many of those calls came before the running cell.
    earlier_starts: int
    #: The config of a run whose `start` is given none.
    default_config: object

    def reporter(self, library: str) -> "Reporter":
        """Gaps name the `library`."""

    def start(self, options: Mapping[str, Any]) -> object:
        """Do what `samerun.start` does."""

    def start_job(self, job: SweepJob | None) -> None:
        """Begin the run of a sweep's job. In the Trial of one, None says that it begins now."""

    def refuse_joining(self) -> None:
        """Have the next `start` begin a run of its own, and not join the enclosing one."""

    def follow_output(self) -> None:
        """Log what Python prints, where that does not reach the launcher."""

    def finish_run(self, error: BaseException | None) -> None:
        """Do what leaving the current run's `with` block does."""

    def set_rank(self, session: Session, rank_info: RankInfo) -> None:
        """Record that the process has turned out to be a rank."""

    def is_capturing(self) -> bool:
        """False in the parts of a Trial's script that the original run did not record."""


def install(recorder: RecorderApi, entry_points: Iterable[tuple[str, str]]) -> None:
    """Arrange for each integration to be loaded after its library."""
    names = (file.removesuffix(".py") for file in sorted(os.listdir(__path__[0])))
    libraries = (name for name in names if name.isidentifier() and not name.startswith("__"))
    recorder.dispatcher.patch_on_import(
        {library: functools.partial(_load, recorder, library) for library in libraries}
    )
    for library, target in entry_points:
        load = functools.partial(_load_entry_point, recorder, target)
        recorder.dispatcher.patch_on_import({library: load})


def _load_entry_point(recorder: RecorderApi, target: str, _: ModuleType) -> None:
    """Its import is on record, so that a Trial's environment has its package too."""
    module, _colon, function = target.partition(":")
    __import__(module)
    recorder.dispatcher.patch_on_import(getattr(sys.modules[module], function)(recorder))


def _load(recorder: RecorderApi, library: str, _: ModuleType) -> None:
    name = f"{__name__}.{library}"
    with recorder.dispatcher.paused(), standard_library_first():
        __import__(name)
    recorder.dispatcher.patch_on_import(sys.modules[name].patches(recorder))
