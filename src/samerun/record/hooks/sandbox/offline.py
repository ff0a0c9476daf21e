"""Keeps a Trial from posting to the user's trackers, also where a script names them in its code."""

import functools
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ....model.mlflow_store import is_own_store, own_store
from ....model.sandbox import SandboxSpec
from ...core.patching import Patch, replace_everywhere, wraps
from ..dispatcher import Dispatcher
from . import mlflow_ids
from .wandb_artifacts import WandbArtifacts


def install(sandbox: SandboxSpec, dispatcher: Dispatcher) -> None:
    artifacts = WandbArtifacts(sandbox, dispatcher)
    patches: dict[str, Patch] = {
        **artifacts.patches(),
        **mlflow_ids.patches(),
        "wandb": functools.partial(_patch_wandb, artifacts),
        "mlflow.tracking._tracking_service.utils": functools.partial(_patch_mlflow, sandbox),
    }
    dispatcher.patch_on_import(patches)


def _patch_wandb(artifacts: WandbArtifacts, module: ModuleType) -> None:
    if not hasattr(module, "init"):  # A project's own folder of runs has this name.
        return
    init = module.init

    @wraps(init)
    def init_offline(*arguments: Any, **options: Any) -> Any:
        is_disabled = "disabled" in (options.get("mode"), os.environ.get("WANDB_MODE"))
        return init(*arguments, **{**options, "mode": "disabled" if is_disabled else "offline"})

    replace_everywhere(module, "init", init_offline)
    replace_everywhere(module, "login", artifacts.login)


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
