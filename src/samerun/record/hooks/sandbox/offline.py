"""Keeps a Trial from posting to the user's trackers, also where a script names them in its code."""

import functools
import os
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from ....model.mlflow_store import is_own_store, own_store
from ....model.sandbox import SandboxSpec
from ...core.patching import Patch, replace_everywhere, wraps
from ..dispatcher import Dispatcher
from . import mlflow_ids
from .wandb_artifacts import WandbArtifacts

#: The options of `trackio.init` that name a server. Each has a variable too, as `TRACKIO_SPACE_ID`.
_TRACKIO_SERVERS = ("space_id", "server_url", "dataset_id", "bucket_id", "webhook_url")


def install(sandbox: SandboxSpec, dispatcher: Dispatcher) -> None:
    artifacts = WandbArtifacts(sandbox, dispatcher)
    patches: dict[str, Patch] = {
        **artifacts.patches(),
        **mlflow_ids.patches(),
        "wandb": functools.partial(_patch_wandb, artifacts),
        "mlflow.tracking._tracking_service.utils": functools.partial(_patch_mlflow, sandbox),
        "trackio": _patch_trackio,
        "swanlab": _patch_swanlab,
        "comet_ml": _patch_comet,
        "clearml.task": _patch_clearml,
        "clearml.utilities.check_updates": _patch_clearml_updates,
        "aim.sdk.repo": functools.partial(_patch_aim, sandbox),
    }
    dispatcher.patch_on_import(patches)


def _patch_wandb(artifacts: WandbArtifacts, module: ModuleType) -> None:
    if not hasattr(module, "init"):  # A project's own folder of runs has this name.
        return
    replace_everywhere(module, "init", _in_offline_mode(module.init, "WANDB_MODE"))
    replace_everywhere(module, "login", artifacts.login)


def _in_offline_mode(init: Callable[..., Any], variable: str) -> Callable[..., Any]:
    @wraps(init)
    def init_offline(*arguments: Any, **options: Any) -> Any:
        is_disabled = "disabled" in (options.get("mode"), os.environ.get(variable))
        return init(*arguments, **{**options, "mode": "disabled" if is_disabled else "offline"})

    return init_offline


def _patch_mlflow(sandbox: SandboxSpec, module: ModuleType) -> None:
    """Every client finds its store through these two."""

    def locally(find: Callable[..., str]) -> Callable[..., str]:
        @wraps(find)
        def find_local(*arguments: Any, **options: Any) -> str:
            address = find(*arguments, **options)
            return address if is_own_store(address, sandbox.folder) else own_store(sandbox.folder)

        return find_local

    for name in ("get_tracking_uri", "_resolve_tracking_uri"):
        replace_everywhere(module, name, locally(getattr(module, name)))


def _patch_trackio(module: ModuleType) -> None:
    if not hasattr(module, "init"):
        return
    init = _with_options(module.init, dict.fromkeys(_TRACKIO_SERVERS))

    @wraps(init)
    def init_locally(*arguments: Any, **options: Any) -> Any:
        for option in _TRACKIO_SERVERS:
            os.environ.pop(f"TRACKIO_{option.upper()}", None)
        if options.get("resume") == "must":  # The Trial's database has no earlier run.
            options["resume"] = "allow"
        return init(*arguments, **options)

    replace_everywhere(module, "init", init_locally)
    if hasattr(module.Run, "alert"):
        module.Run.alert = _with_options(module.Run.alert, {"webhook_url": None})
    _switch_off(module, "sync", "freeze")


def _patch_swanlab(module: ModuleType) -> None:
    if hasattr(module, "init"):
        replace_everywhere(module, "init", _in_offline_mode(module.init, "SWANLAB_MODE"))
        replace_everywhere(module, "login", lambda *_, **__: True)
        _switch_off(module, "sync")


def _patch_comet(module: ModuleType) -> None:
    module.Experiment.__init__ = _with_options(module.Experiment.__init__, {"disabled": True})
    if hasattr(module, "start"):
        replace_everywhere(module, "start", _with_options(module.start, {"online": False}))
    _switch_off(module, "login")


def _patch_clearml(module: ModuleType) -> None:
    cls = module.Task
    cls.set_offline = classmethod(_with_options(cls.set_offline.__func__, {"offline_mode": True}))
    # Offline, it would fork its reporter while a thread starts git, and then wait for minutes.
    cls._report_subprocess_enabled = False
    # It would also pass for a very old server, and refuse calls such as YOLOv5's.
    module.Session._offline_default_version = "2.23"
    module.OutputModel.published = False  # Offline, asking for it raises.


def _patch_clearml_updates(module: ModuleType) -> None:
    module.CheckPackageUpdates.check_new_package_available = staticmethod(lambda *_, **__: None)


def _patch_aim(sandbox: SandboxSpec, module: ModuleType) -> None:
    """Whichever folder or server the script names, it gets one repository in the Trial's folder."""
    cls, own = module.Repo, {"path": sandbox.folder, "init": True}
    cls.__init__ = _with_options(cls.__init__, own)
    for name in ("check_repo_status", "from_path"):
        setattr(cls, name, classmethod(_with_options(getattr(cls, name).__func__, own)))
    cls.run_exists = lambda *_, **__: True  # A run that is to be resumed is then made anew.


def _with_options(function: Callable[..., Any], forced: Mapping[str, Any]) -> Callable[..., Any]:
    """`function`, which gets these values for those of the parameters that it has."""
    signature = sys.modules["inspect"].signature(function)
    forced = {name: value for name, value in forced.items() if name in signature.parameters}

    @wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        bound = signature.bind(*arguments, **options)
        bound.arguments.update(forced)
        return function(*bound.args, **bound.kwargs)

    return wrapper


def _switch_off(module: ModuleType, *names: str) -> None:
    """Have those of these functions that the release has do nothing."""
    for name in filter(functools.partial(hasattr, module), names):
        replace_everywhere(module, name, lambda *_, **__: None)
