"""Hooks in torch. They only say what happened; `record.training` decides what to make of it."""

import functools
import sys
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any

from ....model.rank import RankFailed, RankInfo
from ...core.patching import Patch, announce_calls, following, replace_everywhere
from ...hooks.audit import Watch, frames
from ...hooks.exit_status import ending_of
from ...session.session import Session
from .parallel import placed_by_group

if TYPE_CHECKING:
    from .training import Training


class TorchHooks:
    def __init__(
        self,
        watch: Watch,
        on_placed: Callable[[Session, RankInfo], None],
        is_on: Callable[[], bool],
    ) -> None:
        """`on_placed` is told when the process turns out to be a rank."""
        self._watch, self._on_placed, self._is_on = watch, on_placed, is_on
        self._torch: Any = None
        self._drawn_seed: int | None = None
        self._training: Training | None = None
        self._was_imported = False

    def patches(self) -> dict[str, Patch]:
        self._was_imported = "torch" in sys.modules
        return {
            "torch": self._patch,
            "torch.distributed.elastic.multiprocessing.errors": self._patch_elastic,
        }

    def catch_up(self, session: Session) -> None:
        """For a session that begins in a process that is already at work."""
        if self._torch is not None:
            if placed := placed_now():
                self._on_placed(session, placed)
            if training := self._training_of(session):
                training.catch_up()

    def _training_of(self, session: Session) -> "Training | None":
        """A helper has none. A process that has become a rank, or begun another run, a new one."""
        if session.role != "process":
            return None
        if self._training is None or self._training.journal is not session.scribe.journal:
            # Only now, to spare other processes the time. torch has imported all that it needs.
            from .training import Training

            self._training = Training(self._torch, session, self._drawn_seed, self._later)
            session.closers.append(self._training.close)
        return self._training

    def _later(self, work: Callable[[], None]) -> None:
        self._tell(lambda _: work())

    def _tell(self, work: Callable[["Training"], None]) -> None:
        def tell(session: Session) -> None:
            if training := self._training_of(session):
                work(training)

        if self._is_on():
            self._watch.report(tell)

    def _patch(self, torch: ModuleType) -> None:
        if not hasattr(torch, "optim"):  # A script of the user's that has this name.
            return
        self._torch = torch
        self._drawn_seed = None if self._was_imported else torch.initial_seed()
        self._tell(lambda _: None)  # So that its settings are noted at the end, if no sooner.
        for name, patch in (
            ("torch's optimizers", self._patch_optimizers),
            ("torch.save", self._patch_saving),
            ("torch.distributed", self._patch_distributed),
            ("torch.multiprocessing", self._patch_spawning),
        ):
            try:
                patch(torch)
            except Exception as error:
                self._watch.failed(name, error)

    def _patch_optimizers(self, torch: Any) -> None:
        is_compiling = getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling
        eval_frame = getattr(torch._C._dynamo, "eval_frame", None)
        compiler_at_work = getattr(eval_frame, "get_eval_frame_callback", lambda: True)

        def as_hook(told: Callable[[Any], None]) -> Callable[..., None]:
            uncompiled = torch._disable_dynamo(told)

            def hook(optimizer: Any, *_: Any) -> None:
                if not is_compiling():
                    # Keeping the compiler out costs more than most calls, so only if it is about.
                    (uncompiled if compiler_at_work() else told)(optimizer)
                elif type(optimizer).__module__.startswith("torch.optim"):
                    uncompiled(optimizer)  # That breaks the graph, as these optimizers do anyway.

            return hook

        def stepping(optimizer: Any) -> None:
            if not (self._training and self._training.count_beginning(optimizer)):
                self._tell(lambda training: training.stepping(optimizer))

        def stepped(optimizer: Any) -> None:
            if self._training and not self._training.count_end(optimizer, _is_nested):
                self._tell(lambda training: training.stepped(optimizer))

        hooks = sys.modules["torch.optim.optimizer"]
        hooks.register_optimizer_step_pre_hook(as_hook(stepping))
        hooks.register_optimizer_step_post_hook(as_hook(stepped))

    def _patch_saving(self, torch: Any) -> None:
        def saving(obj: Any = None, *_: Any, **__: Any) -> None:
            self._tell(lambda training: training.saving(obj))

        announce_calls(torch.serialization, "save", saving)

    def _patch_distributed(self, torch: Any) -> None:
        distributed, ddp = torch.distributed, torch.nn.parallel.DistributedDataParallel
        if not distributed.is_available():
            return

        def joined(session: Session) -> None:
            self._on_placed(session, placed_by_group(distributed, session.placed))
            if training := self._training_of(session):
                training.note_settings()
                training.note_groups()

        initialise = following(
            distributed.init_process_group, lambda *_, **__: self._watch.report(joined)
        )
        replace_everywhere(distributed, "init_process_group", initialise)
        ddp.__init__ = following(
            ddp.__init__, lambda one, *_, **__: self._tell(lambda training: training.wrapped(one))
        )

    def _patch_spawning(self, _: Any) -> None:
        spawning: Any = sys.modules["torch.multiprocessing.spawn"]
        wrap = spawning._wrap

        @functools.wraps(wrap)
        def wrap_rank(fn: Any, i: int, *arguments: Any) -> None:
            self._watch.report(self._on_placed, RankInfo(i, None, i, "spawn"))
            try:
                wrap(fn, i, *arguments)
            except SystemExit as leaving:  # It has caught the rank's error, to pass it on.
                self._watch.uncaught = ending_of(leaving.__context__ or leaving)
                raise

        spawning._wrap = wrap_rank
        exited = spawning.ProcessExitedException
        exited.__init__ = following(
            exited.__init__, lambda one, *_, **__: self._reaped(one.pid, one.exit_code)
        )

    def _patch_elastic(self, module: Any) -> None:
        failure = module.ProcessFailure
        failure.__post_init__ = following(
            failure.__post_init__, lambda one: self._reaped(one.pid, one.exitcode)
        )

    def _reaped(self, pid: int, returncode: int) -> None:
        self._watch.report(lambda session: session.scribe.add(RankFailed(pid, returncode)))


def _spawned_as() -> RankInfo | None:
    """The place that `mp.spawn` gave this process, if that started it."""
    spawned = next((f for f in frames() if _is_of(f, "_wrap", "multiprocessing/spawn.py")), None)
    return spawned and RankInfo(spawned.f_locals["i"], None, spawned.f_locals["i"], "spawn")


def placed_now() -> RankInfo | None:
    """What torch itself says of this process."""
    placed = _spawned_as()
    distributed = sys.modules.get("torch.distributed")
    if distributed and hasattr(distributed, "get_rank") and distributed.is_initialized():
        return placed_by_group(distributed, placed)
    return placed


def _is_nested(optimizer: Any) -> bool:
    steps = (frame for frame in frames() if _is_of(frame, "wrapper", "optim/optimizer.py"))
    return sum(frame.f_locals.get("self") is optimizer for frame in steps) > 1


def _is_of(frame: FrameType, function: str, file: str) -> bool:
    return frame.f_code.co_name == function and frame.f_code.co_filename.endswith(f"torch/{file}")
