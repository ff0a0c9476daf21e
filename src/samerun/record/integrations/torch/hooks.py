"""Hooks in torch. They only say what happened; `record.training` decides what to make of it."""

import functools
import sys
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any

from ....model.rank import RankFailed, RankInfo
from ...core.patching import Patch, call_after, patch_function, replace_everywhere
from ...hooks.audit import Dispatcher, stack_frames
from ...hooks.exit_status import ending_of
from ...session.session import Session
from .parallel import rank_from_process_group

if TYPE_CHECKING:
    from .training import TrainingRecorder


class TorchHooks:
    def __init__(
        self,
        dispatcher: Dispatcher,
        on_placed: Callable[[Session, RankInfo], None],
        is_on: Callable[[], bool],
    ) -> None:
        """`on_placed` is told when the process turns out to be a rank."""
        self._dispatcher, self._on_placed, self._is_on = dispatcher, on_placed, is_on
        self._torch: Any = None
        self._initial_seed: int | None = None
        self._training: TrainingRecorder | None = None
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
            if rank_info := placed_now():
                self._on_placed(session, rank_info)
            if training := self._training_of(session):
                training.catch_up()

    def _training_of(self, session: Session) -> "TrainingRecorder | None":
        """A helper has none. A process that has become a rank, or begun another run, a new one."""
        if session.role != "process":
            return None
        if self._training is None or self._training.journal is not session.writer.journal:
            # Only now, to spare other processes the time. torch has imported all that it needs.
            from .training import TrainingRecorder

            self._training = TrainingRecorder(
                self._torch, session, self._initial_seed, self._dispatch
            )
            session.closers.append(self._training.close)
        return self._training

    def _dispatch(self, work: Callable[[], None]) -> None:
        self._tell(lambda _: work())

    def _tell(self, work: Callable[["TrainingRecorder"], None]) -> None:
        def tell(session: Session) -> None:
            if training := self._training_of(session):
                work(training)

        if self._is_on():
            self._dispatcher.dispatch(tell)

    def _patch(self, torch: ModuleType) -> None:
        if not hasattr(torch, "optim"):  # A script of the user's that has this name.
            return
        self._torch = torch
        self._initial_seed = None if self._was_imported else torch.initial_seed()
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
                self._dispatcher.hook_failed(name, error)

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

        def before_first_step(optimizer: Any) -> None:
            if not (self._training and self._training.count_step_start(optimizer)):
                self._tell(lambda training: training.before_first_step(optimizer))

        def after_step(optimizer: Any) -> None:
            if self._training and not self._training.count_step_end(optimizer, _is_nested):
                self._tell(lambda training: training.after_step(optimizer))

        hooks = sys.modules["torch.optim.optimizer"]
        hooks.register_optimizer_step_pre_hook(as_hook(before_first_step))
        hooks.register_optimizer_step_post_hook(as_hook(after_step))

    def _patch_saving(self, torch: Any) -> None:
        def before_save(obj: Any = None, *_: Any, **__: Any) -> None:
            self._tell(lambda training: training.before_save(obj))

        patch_function(torch.serialization, "save", before_save)

    def _patch_distributed(self, torch: Any) -> None:
        distributed, ddp = torch.distributed, torch.nn.parallel.DistributedDataParallel
        if not distributed.is_available():
            return

        def joined(session: Session) -> None:
            self._on_placed(session, rank_from_process_group(distributed, session.rank_info))
            if training := self._training_of(session):
                training.note_settings()
                training.note_groups()

        initialise = call_after(
            distributed.init_process_group, lambda *_, **__: self._dispatcher.dispatch(joined)
        )
        replace_everywhere(distributed, "init_process_group", initialise)
        ddp.__init__ = call_after(
            ddp.__init__, lambda one, *_, **__: self._tell(lambda training: training.note_ddp(one))
        )

    def _patch_spawning(self, _: Any) -> None:
        spawning: Any = sys.modules["torch.multiprocessing.spawn"]
        wrap = spawning._wrap

        @functools.wraps(wrap)
        def wrap_rank(fn: Any, i: int, *arguments: Any) -> None:
            self._dispatcher.dispatch(self._on_placed, RankInfo(i, None, i, "spawn"))
            try:
                wrap(fn, i, *arguments)
            except SystemExit as leaving:  # It has caught the rank's error, to pass it on.
                self._dispatcher.uncaught = ending_of(leaving.__context__ or leaving)
                raise

        spawning._wrap = wrap_rank
        exited = spawning.ProcessExitedException
        exited.__init__ = call_after(
            exited.__init__, lambda one, *_, **__: self._reaped(one.pid, one.exit_code)
        )

    def _patch_elastic(self, module: Any) -> None:
        failure = module.ProcessFailure
        failure.__post_init__ = call_after(
            failure.__post_init__, lambda one: self._reaped(one.pid, one.exitcode)
        )

    def _reaped(self, pid: int, returncode: int) -> None:
        self._dispatcher.dispatch(lambda session: session.writer.add(RankFailed(pid, returncode)))


def _spawned_as() -> RankInfo | None:
    """The place that `mp.spawn` gave this process, if that started it."""
    spawned = next(
        (f for f in stack_frames() if _is_of(f, "_wrap", "multiprocessing/spawn.py")), None
    )
    return spawned and RankInfo(spawned.f_locals["i"], None, spawned.f_locals["i"], "spawn")


def placed_now() -> RankInfo | None:
    """What torch itself says of this process."""
    rank_info = _spawned_as()
    distributed = sys.modules.get("torch.distributed")
    if distributed and hasattr(distributed, "get_rank") and distributed.is_initialized():
        return rank_from_process_group(distributed, rank_info)
    return rank_info


def _is_nested(optimizer: Any) -> bool:
    steps = (frame for frame in stack_frames() if _is_of(frame, "wrapper", "optim/optimizer.py"))
    return sum(frame.f_locals.get("self") is optimizer for frame in steps) > 1


def _is_of(frame: FrameType, function: str, file: str) -> bool:
    return frame.f_code.co_name == function and frame.f_code.co_filename.endswith(f"torch/{file}")
