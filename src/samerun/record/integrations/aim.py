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
        """A context tells curves of one name apart, as in `fold=1/train/loss`."""
        parts = (f"{key}={context[key]}/" for key in sorted(context or ()))
        start = "".join(part.removeprefix("subset=") for part in parts)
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
        def opening(session: Session, _repository: Any, path: str, *_: Any, **__: Any) -> None:
            if "://" not in path:
                folder = os.path.join(module.clean_repo_path(path), module.get_aim_repo_name())
                session.router.note_tracker_store(folder, is_folder=True)

        cls, hook = module.Repo, recorder.metrics.hook("Aim", opening)
        cls.__init__ = call_before(cls.__init__, hook)
        # A `Run` asks for the status before it opens the repository.
        cls.check_repo_status = classmethod(call_before(cls.check_repo_status.__func__, hook))

    return {"aim.sdk.run": patch_run, "aim.sdk.repo": patch_repository}
