"""Record a training run whole, and find out why today's run differs.

Importing this package does nothing else: each name is loaded when it is first used.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .model.errors import SamerunError
    from .record.api import Run, log, start
    from .workflows.api import RecordedRun, load
    from .workflows.environment import Environment, environment

__version__ = "0.1.0"
__all__ = [
    "Environment",
    "RecordedRun",
    "Run",
    "SamerunError",
    "environment",
    "load",
    "log",
    "start",
]

_HOMES = {
    "Environment": "workflows.environment",
    "RecordedRun": "workflows.api",
    "Run": "record.api",
    "SamerunError": "model.errors",
    "environment": "workflows.environment",
    "load": "workflows.api",
    "log": "record.api",
    "start": "record.api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(__import__(_HOMES[name], globals(), None, [name], 1), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
