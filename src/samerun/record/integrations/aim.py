"""Records what a script tracks with Aim, and keeps Aim's repository out of the run's inputs."""

import os
from types import ModuleType
from typing import Any

from ..core.patching import Patch, call_after, call_before
from ..session.session import Session
from . import RecorderApi


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    report = recorder.reporter("Aim")

    def after_track(
        run: Any,
        value: Any,
        name: str | None = None,
        step: Any = None,
        epoch: Any = None,
        *,
        context: Any = None,
    ) -> None:
        """A context such as `{"subset": "train"}` tells curves of one name apart: `train/loss`."""
        start = "".join(f"{context[key]}/" for key in sorted(context or ()))
        values = value if name is None else {name: value}
        report.metrics({f"{start}{key}": one for key, one in values.items()}, step, run.hash)

    def after_setting(_run: Any, key: Any, val: Any) -> None:
        if key == "hparams":
            report.tracker_config(val)

    def patch_run(module: ModuleType) -> None:
        cls = module.BasicRun
        cls.track = call_after(cls.track, report.hook(after_track))
        cls.__setitem__ = call_after(cls.__setitem__, report.hook(after_setting))

    def patch_repository(module: ModuleType) -> None:
        def opening(session: Session, _cls: Any, path: str, *_: Any, **__: Any) -> None:
            if "://" not in path:
                folder = os.path.join(module.clean_repo_path(path), module.get_aim_repo_name())
                session.router.note_tracker_store(folder, is_folder=True)

        # A `Run` asks for the status before it opens the repository.
        for name in ("check_repo_status", "from_path"):
            method = getattr(module.Repo, name).__func__
            hooked = call_before(method, recorder.metrics.hook("Aim", opening))
            setattr(module.Repo, name, classmethod(hooked))

    return {"aim.sdk.run": patch_run, "aim.sdk.repo": patch_repository}
