"""Support for other libraries: one module for each, named after the library's top-level package.

`NAME.py` is found by its name, and is loaded only once the program has imported `NAME`. It has one
function, which returns a patch for each of the library's modules that it hooks:

    def patches(recorder: RecorderApi) -> dict[str, Patch]: ...

An integration imports only the standard library and, by relative imports, samerun. A hook names
its parameters as the library does, since a script may pass any of them by keyword.
"""

import functools
import os
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, Protocol

from ...model.rank import RankInfo
from ..hooks.dispatcher import Dispatcher
from ..hooks.metric_capture import MetricCapture
from ..session.session import Session
from ..stdlib_imports import standard_library_first


class RecorderApi(Protocol):
    """What the process's `Recorder` offers to an integration."""

    dispatcher: Dispatcher
    metrics: MetricCapture
    #: The modules that were imported before recording began.
    earlier_modules: frozenset[str]
    #: Each is called with every session that begins later.
    session_listeners: list[Callable[[Session], None]]
    #: How often `start` has been called.
    starts: int
    #: The config of a run whose `start` is given none.
    default_config: object

    def start(self, options: Mapping[str, Any]) -> object:
        """Do what `samerun.start` does."""

    def finish_run(self, error: BaseException | None) -> None:
        """Do what leaving the current run's `with` block does."""

    def set_rank(self, session: Session, rank_info: RankInfo) -> None:
        """Record that the process has turned out to be a rank."""

    def is_capturing(self) -> bool:
        """False in the parts of a Trial's script that the original run did not record."""


def install(recorder: RecorderApi) -> None:
    """Arrange for each integration to be loaded after its library. This costs one `listdir`."""
    names = (file.removesuffix(".py") for file in sorted(os.listdir(__path__[0])))
    libraries = (name for name in names if name.isidentifier() and not name.startswith("__"))
    recorder.dispatcher.patch_on_import(
        {library: functools.partial(_load, recorder, library) for library in libraries}
    )


def _load(recorder: RecorderApi, library: str, _: ModuleType) -> None:
    name = f"{__name__}.{library}"
    with recorder.dispatcher.paused(), standard_library_first():
        __import__(name)
    recorder.dispatcher.patch_on_import(sys.modules[name].patches(recorder))
