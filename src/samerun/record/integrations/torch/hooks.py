"""The patches in torch. They only report what happened; `training.py` decides what to record."""

import sys
import weakref
from collections import OrderedDict
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

from ....model.rank import DataLoaderSettings, RankFailed, RankInfo
from ....model.weights import WORKERS_MODELS
from ....probes.process.rank import rank_from_process_group, rank_from_torch
from ...core.patching import (
    Patch,
    call_after,
    call_before,
    patch_function,
    replace_everywhere,
    without_wrappers,
    wraps,
)
from ...hooks.audit import announce_write
from ...hooks.dispatcher import stack_frames
from ...hooks.exit_status import ending_of
from ...session.session import Session
from .. import RecorderApi
from ..tensorboardX import SummaryWriterHooks
from .batch_hooks import HOOK_KEY, BatchHooks
from .parameter_names import find_instances
from .settings import loader_settings
from .training import TrainingRecorder
from .whole_model import LiveModules


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    torch = sys.modules["torch"]
    if not hasattr(torch, "optim"):  # A script of the user's that has this name.
        return {}
    hooks = _TorchHooks(recorder, torch)
    return {
        "torch.optim.optimizer": hooks.patch_optimizers,
        "torch.nn.modules.module": hooks.patch_modules,
        "torch.utils.data.dataloader": hooks.patch_loader,
        "torch._dynamo.eval_frame": hooks.batch_hooks.patch_compiler,
        "torch._dynamo.convert_frame": hooks.batch_hooks.patch_tracer,
        "torch.serialization": hooks.patch_save,
        "torch.jit._script": _patch_torchscript,
        "torch.jit._builtins": _patch_torchscript_builtins,
        "torch.distributed": hooks.patch_distributed,
        "torch.multiprocessing.spawn": hooks.patch_spawn,
        "torch.distributed.elastic.multiprocessing.errors": hooks.patch_elastic,
        "torch.utils.tensorboard.writer": SummaryWriterHooks(recorder.metrics).patch,
    }


class _TorchHooks:
    def __init__(self, recorder: RecorderApi, torch: Any) -> None:
        self._recorder, self._dispatcher, self._torch = recorder, recorder.dispatcher, torch
        self._initial_seed = None if "torch" in recorder.earlier_modules else torch.initial_seed()
        self._training: TrainingRecorder | None = None
        self._is_compiling = (
            getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling
        )
        self._modules = LiveModules()
        self._loaders = weakref.WeakKeyDictionary[Any, DataLoaderSettings]()
        self.batch_hooks = BatchHooks(
            torch,
            self._is_compiling,
            self._uncompiled(self._on_call),
            self._uncompiled(self._on_batch),
        )
        self._notify(lambda _: None)  # So that its settings are noted at the end, if no sooner.
        recorder.session_listeners.append(self._catch_up)

    def _catch_up(self, session: Session) -> None:
        """Record what the program set up before this session began."""
        if rank_info := rank_from_torch():
            self._recorder.set_rank(session, rank_info)
        if training := self._training_of(session):
            training.catch_up()

    def _training_of(self, session: Session) -> TrainingRecorder | None:
        """A worker has none. A process that becomes a rank, or begins a run, gets a new one."""
        if session.role != "process" or session.is_concurrent:
            return None
        if TrainingRecorder not in session.states:
            session.states[TrainingRecorder] = TrainingRecorder(
                self._torch,
                session,
                self._initial_seed,
                self._notify,
                self._modules,
                self.batch_hooks,
            )
            session.closers.append(session.states[TrainingRecorder].close)
        training: TrainingRecorder = session.states[TrainingRecorder]
        self._training = training
        return training

    def _notify(self, call: Callable[[TrainingRecorder], None]) -> None:
        """Call `call` with the current session's `TrainingRecorder`, if there is one."""

        def handler(session: Session) -> None:
            if training := self._training_of(session):
                call(training)

        if self._recorder.is_capturing():
            self._dispatcher.dispatch(handler)

    def _uncompiled(
        self, handler: Callable[..., None], breaks_graph: Callable[[Any], bool] = lambda _: False
    ) -> Callable[..., None]:
        """`handler` as a hook that is never compiled. Within compiled code it is left out, unless
        its first argument `breaks_graph` there anyway."""
        torch = self._torch
        eval_frame = getattr(torch._C._dynamo, "eval_frame", None)
        is_compiler_active = getattr(eval_frame, "get_eval_frame_callback", lambda: True)
        # torch sets an attribute of what it is given, which a method would refuse.
        disabled = torch._disable_dynamo(lambda *arguments: handler(*arguments))
        is_compiling = self._is_compiling

        def hook(*arguments: Any) -> None:
            if not is_compiling():
                # Disabling the compiler costs more than most calls, so do it only if needed.
                (disabled if is_compiler_active() else handler)(*arguments)
            elif breaks_graph(arguments[0]):
                disabled(*arguments)

        return hook

    def patch_optimizers(self, module: ModuleType) -> None:
        def before_step(optimizer: Any, arguments: Any, options: Any) -> None:
            if not (self._training and self._training.count_step_start(optimizer, _is_nested)):
                has_closure = any(map(callable, (*arguments[1:], *options.values())))
                self._notify(lambda training: training.before_step(optimizer, has_closure))
                self._dispatcher.dispatch(_note_step_of_a_worker)

        def after_step(optimizer: Any, *_: Any) -> None:
            if self._training and not self._training.count_step_end(optimizer, _is_nested):
                self._notify(lambda training: training.after_step(optimizer))

        _add_hook(module._global_optimizer_pre_hooks, self._uncompiled(before_step, _is_torchs_own))
        _add_hook(module._global_optimizer_post_hooks, self._uncompiled(after_step, _is_torchs_own))
        on_new = self._uncompiled(
            lambda one: self._notify(lambda training: training.note_new_optimizer(one))
        )
        module.Optimizer.__init__ = call_after(
            module.Optimizer.__init__, lambda one, *_, **__: on_new(one)
        )

    def patch_modules(self, module: ModuleType) -> None:
        """A copy, or a module that is unpickled, gets its state and is never initialised."""
        cls, is_compiling = module.Module, self._is_compiling

        def add(one: Any) -> None:
            self._modules.add(one)

        # The compiler traces it, and would fail on a closure that held anything but functions.
        def note(one: Any, /, *_: Any, **__: Any) -> None:
            if not is_compiling():
                add(one)

        cls.__init__ = call_after(cls.__init__, note)
        cls.__setstate__ = call_after(cls.__setstate__, note)
        if "torch" in self._recorder.earlier_modules:
            for one in find_instances(cls):
                add(one)

    def patch_loader(self, module: ModuleType) -> None:
        def note(iterator: Any, loader: Any) -> None:
            self._notify(lambda _: self._loaders.__setitem__(iterator, loader_settings(loader)))

        cls, on_new = module._BaseDataLoaderIter, self._uncompiled(note)
        cls.__init__ = call_after(cls.__init__, lambda one, loader: on_new(one, loader))
        self.batch_hooks.patch_loader(module)

    def _on_call(self, module: Any, arguments: Any) -> None:
        if self.batch_hooks.is_on:
            self._notify(lambda training: training.steps.note_call(module, arguments))

    def _on_batch(self, iterator: Any, batch: Any) -> None:
        if self.batch_hooks.is_on:
            self._notify(lambda one: one.steps.note_batch(batch, self._loaders.get(iterator)))

    def patch_save(self, module: ModuleType) -> None:
        def before_save(obj: Any = None, f: Any = None, *_: Any, **__: Any) -> None:
            self._notify(lambda training: training.before_save(obj))
            announce_write(f)

        patch_function(module, "save", before_save)

    def patch_distributed(self, distributed: ModuleType) -> None:
        ddp = self._torch.nn.parallel.DistributedDataParallel
        if not distributed.is_available():
            return

        def on_init(session: Session) -> None:
            self._recorder.set_rank(
                session, rank_from_process_group(distributed, session.rank_info)
            )
            if training := self._training_of(session):
                training.note_settings()
                training.note_groups()

        initialise = call_after(
            distributed.init_process_group, lambda *_, **__: self._dispatcher.dispatch(on_init)
        )
        replace_everywhere(distributed, "init_process_group", initialise)
        ddp.__init__ = call_after(
            ddp.__init__,
            lambda one, *_, **__: self._notify(lambda training: training.note_ddp(one)),
        )

    def patch_spawn(self, module: Any) -> None:
        wrap = module._wrap

        @wraps(wrap)
        def wrap_rank(fn: Any, i: int, *arguments: Any) -> None:
            self._dispatcher.dispatch(self._recorder.set_rank, RankInfo(i, None, i, "spawn"))
            try:
                wrap(fn, i, *arguments)
            except SystemExit as exit_:  # It has caught the rank's error, to pass it on.
                self._dispatcher.uncaught = ending_of(exit_.__context__ or exit_)
                raise

        module._wrap = wrap_rank
        exited = module.ProcessExitedException
        exited.__init__ = call_after(
            exited.__init__, lambda one, *_, **__: self._note_failed_rank(one.pid, one.exit_code)
        )

    def patch_elastic(self, module: Any) -> None:
        failure = module.ProcessFailure
        failure.__post_init__ = call_after(
            failure.__post_init__, lambda one: self._note_failed_rank(one.pid, one.exitcode)
        )

    def _note_failed_rank(self, pid: int, returncode: int) -> None:
        self._dispatcher.dispatch(lambda session: session.writer.add(RankFailed(pid, returncode)))


def _add_hook(hooks: Any, hook: Callable[..., None]) -> None:
    """cloudpickle and dill save these hooks with an optimizer's class. They get all but this."""

    def reduce_others(protocol: int) -> Any:
        others = OrderedDict(item for item in hooks.items() if item[0] != HOOK_KEY)
        return others.__reduce_ex__(protocol)

    hooks[HOOK_KEY], hooks.__reduce_ex__ = hook, reduce_others


def _patch_torchscript(module: ModuleType) -> None:
    """`torch.jit.save` calls this method too."""
    cls = module.RecursiveScriptModule
    cls.save = call_before(cls.save, lambda _, f=None, *__, **___: announce_write(f))


def _patch_torchscript_builtins(module: Any) -> None:
    """TorchScript knows functions such as `torch.manual_seed` and `torch.save` by their ids."""
    find = module._find_builtin
    module._find_builtin = lambda function: find(function) or find(without_wrappers(function))


def _is_torchs_own(optimizer: Any) -> bool:
    return bool(type(optimizer).__module__.startswith("torch.optim"))


def _is_nested(optimizer: Any) -> bool:
    """Whether the optimizer's `step` was called by another `step` of its own."""
    steps = filter(_is_step_wrapper, stack_frames())
    return sum(frame.f_locals.get("self") is optimizer for frame in steps) > 1


def _is_step_wrapper(frame: FrameType) -> bool:
    code = frame.f_code
    return code.co_name == "wrapper" and code.co_filename.endswith("torch/optim/optimizer.py")


def _note_step_of_a_worker(session: Session) -> None:
    if session.role == "helper" and _note_step_of_a_worker not in session.states:
        session.states[_note_step_of_a_worker] = True
        why = "a worker that is no rank has no fingerprints, so only its metrics are compared"
        session.writer.add_gap("weights", WORKERS_MODELS, why)
