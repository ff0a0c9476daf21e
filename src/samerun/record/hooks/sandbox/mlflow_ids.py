"""Gives a Trial's empty MLflow store the experiments and runs that a script names by their ids."""

import contextlib
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from ...core.patching import Patch, replace_everywhere, wraps

#: The client's methods that write to a run. What reads an earlier run must not find an empty one.
_WRITING = ("log_", "set_", "update_")
_DEFAULT_EXPERIMENT = "0"


def patches() -> dict[str, Patch]:
    stand_ins = _StandIns()
    return {
        "mlflow.tracking._tracking_service.client": stand_ins.patch_client,
        "mlflow.tracking.fluent": stand_ins.patch_start_run,
    }


class _StandIns:
    def __init__(self) -> None:
        #: The id in the Trial's store, by the one that the script gave.
        self._runs: dict[str, str] = {}

    def patch_client(self, module: ModuleType) -> None:
        cls = module.TrackingServiceClient
        for name, method in list(vars(cls).items()):
            if name.startswith("_") or not isinstance(method, FunctionType):
                continue
            if (key := _first_parameter(method)) == "experiment_id":
                setattr(cls, name, _translating(method, key, _experiment))
            elif key == "run_id":
                translate = self._run_to_write if name.startswith(_WRITING) else self._run_to_read
                setattr(cls, name, _translating(method, key, translate))

    def patch_start_run(self, module: ModuleType) -> None:
        """It reads the run that it is to resume."""
        start = module.start_run

        @wraps(start)
        def start_run(run_id: str | None = None, *arguments: Any, **options: Any) -> Any:
            if not run_id or _exists(module.MlflowClient().get_run, run_id):
                return start(self._runs.get(run_id or "", run_id), *arguments, **options)
            run = start(None, *arguments, **options)
            self._runs[run_id] = run.info.run_id
            return run

        replace_everywhere(module, "start_run", start_run)

    def _run_to_read(self, _client: Any, given: str) -> str:
        return self._runs.get(given, given)

    def _run_to_write(self, client: Any, given: str) -> str:
        if given not in self._runs:
            is_known = _exists(client.store.get_run, given)
            self._runs[given] = (
                given if is_known else client.create_run(_DEFAULT_EXPERIMENT).info.run_id
            )
        return self._runs[given]


def _experiment(client: Any, given: str) -> str:
    if _exists(client.store.get_experiment, given):
        return given
    name = f"experiment {given}"
    with contextlib.suppress(Exception):  # An earlier call or another rank may have made it.
        client.create_experiment(name)
    return str(client.get_experiment_by_name(name).experiment_id)


def _exists(get: Callable[[str], object], given: str) -> bool:
    with contextlib.suppress(Exception):
        return get(given) is not None
    return False


def _first_parameter(method: Any) -> str:
    """The one after `self`."""
    while hasattr(method, "__wrapped__"):
        method = method.__wrapped__
    code = method.__code__
    return str(code.co_varnames[1]) if code.co_argcount > 1 else ""


def _translating(
    method: Callable[..., Any], key: str, translate: Callable[[Any, str], str]
) -> Callable[..., Any]:
    @wraps(method)
    def wrapper(client: Any, /, *arguments: Any, **options: Any) -> Any:
        if arguments and arguments[0]:
            arguments = translate(client, str(arguments[0])), *arguments[1:]
        elif options.get(key):
            options[key] = translate(client, str(options[key]))
        return method(client, *arguments, **options)

    return wrapper
