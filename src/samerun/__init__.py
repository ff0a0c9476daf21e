"""Record a training run whole, and find out why today's run differs.

Importing this package does nothing else: each name is loaded when it is first used.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .api.load import RecordedRun, load
    from .api.logger import get_logger
    from .api.run import Run, log, start
    from .api.step_logger import StepLogger
    from .model.errors import SamerunError
    from .workflows.browse.rows import query
    from .workflows.env.report import Environment, environment

__version__ = "0.2.0"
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
    "query",
    "start",
]

_HOMES = {
    "Environment": "workflows.env.report",
    "RecordedRun": "api.load",
    "Run": "api.run",
    "SamerunError": "model.errors",
    "StepLogger": "api.step_logger",
    "environment": "workflows.env.report",
    "get_logger": "api.logger",
    "load": "api.load",
    "log": "api.run",
    "query": "workflows.browse.rows",
    "start": "api.run",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(__import__(_HOMES[name], globals(), None, [name], 1), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
