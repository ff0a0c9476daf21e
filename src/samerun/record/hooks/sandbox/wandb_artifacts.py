"""Lets a Trial read W&B artifacts, which W&B refuses to a run that is offline.

They come through W&B's API for reading, so the server learns of no run and of no use.
"""

import errno
import os
import sys
from types import ModuleType
from typing import Any

from ....model.events import ConnectionBlocked
from ....model.sandbox import SandboxSpec
from ...core.patching import Patch, wraps
from ..dispatcher import Dispatcher


class WandbArtifacts:
    def __init__(self, sandbox: SandboxSpec, dispatcher: Dispatcher) -> None:
        self._sandbox, self._dispatcher = sandbox, dispatcher
        self._api_key: str | None = None

    def patches(self) -> dict[str, Patch]:
        return {
            "wandb.sdk.wandb_run": self._patch_run,
            "wandb.sdk.artifacts.artifact": _patch_download,
        }

    def login(self, *arguments: Any, key: str | None = None, **_: Any) -> bool:
        """Stands in for `wandb.login`, which would write the key to `~/.netrc`."""
        self._api_key = key or next(filter(_is_key, arguments), self._api_key)
        return True

    def _patch_run(self, module: ModuleType) -> None:
        @wraps(module.Run.use_artifact)
        def use_artifact(
            run: Any, artifact_or_name: Any, type: str | None = None, *_: Any, **__: Any
        ) -> Any:
            is_name = isinstance(artifact_or_name, str)
            return self._fetch(run, artifact_or_name, type) if is_name else artifact_or_name

        @wraps(module.Run.use_model)
        def use_model(run: Any, name: str) -> str:
            folder = str(self._fetch(run, name, None).download())
            names = os.listdir(folder)
            return os.path.join(folder, names[0]) if len(names) == 1 else folder

        module.Run.use_artifact, module.Run.use_model = use_artifact, use_model

    def _fetch(self, run: Any, name: str, kind: str | None) -> Any:
        if self._sandbox.is_offline:
            blocked = ConnectionBlocked(f"W&B for the artifact {name}")
            self._dispatcher.dispatch(lambda session: session.writer.add(blocked))
            raise PermissionError(
                errno.EACCES, f"samerun keeps a trial from reaching {blocked.address}"
            )
        place = {key: value for key in ("entity", "project") if (value := getattr(run, key))}
        artifact = sys.modules["wandb"].Api(place, api_key=self._api_key).artifact(name, kind)
        if not name.endswith(f":{artifact.version}"):
            why = f"that is {artifact.version} today, and the run may have had another version"
            self._dispatcher.dispatch(
                lambda session: session.writer.add_gap("trial", f"the W&B artifact {name}", why)
            )
        return artifact


def _is_key(argument: object) -> bool:
    """Older releases have `anonymous` for the first parameter of `login`."""
    return isinstance(argument, str) and argument not in ("must", "allow", "never")


def _patch_download(module: ModuleType) -> None:
    """Older releases also refuse to download while offline. Only this module is told otherwise."""
    for name, question in (("env", "is_offline"), ("util", "_is_offline")):
        if hasattr(asked := getattr(module, name, None), question):
            setattr(module, name, _NeverOffline(asked, question))


class _NeverOffline:
    def __init__(self, module: object, question: str) -> None:
        self._module = module
        setattr(self, question, lambda *_, **__: False)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)
