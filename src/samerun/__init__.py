"""Record a training run whole, and find out why today's run differs.

Importing this package does nothing else: each name is loaded when it is first used.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .live.api import Run, log, start
    from .live.loggers import get_logger
    from .live.steps import StepLogger
    from .model.errors import SamerunError
    from .workflows.api import RecordedRun, load
    from .workflows.environment import Environment, environment

__version__ = "0.1.0"
__all__ = [
    "Environment",
    "RecordedRun",
    "Run",
    "SamerunError",
    "StepLogger",
    "environment",
    "get_logger",
    "load",
    "log",
    "start",
]

_HOMES = {
    "Environment": "workflows.environment",
    "RecordedRun": "workflows.api",
    "Run": "live.api",
    "SamerunError": "model.errors",
    "StepLogger": "live.steps",
    "environment": "workflows.environment",
    "get_logger": "live.loggers",
    "load": "workflows.api",
    "log": "live.api",
    "start": "live.api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(__import__(_HOMES[name], globals(), None, [name], 1), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
