"""Records torch's settings, its parallelism, and its optimizers' steps."""

import os
import sys
import weakref
from collections.abc import Callable
from typing import Any

from ....model.gap import Gap
from ....model.rank import Parallel
from ....model.weights import MAX_OPTIMIZERS
from ...session.session import Session
from . import deepspeed, parallel
from .batch_hooks import BatchHooks
from .checksums import Checksums
from .fingerprints import FingerprintRecorder
from .parameter_names import find_instances, names_of
from .settings import torch_settings
from .shards import sharding_of, weights_of
from .step_sampler import StepSampler
from .tracing.tracer import StepTracer
from .tracked_optimizer import TrackedOptimizer
from .turns import Turns, all_parameters_of, parameters_of
from .whole_model import LiveModules, Root, WholeModel

#: DDP times each of its first ten iterations, and then every hundredth.
_TIMED_STEPS, _CHECK_EVERY = 12, 25
#: From this iteration on, timings are kept only at ever wider intervals.
_THINNED_FROM, _THINNING = 2_000, 1.05


class TrainingRecorder:
    """Is told of optimizer steps, saves and DDP modules, and records them in one session."""

    def __init__(
        self,
        torch: Any,
        session: Session,
        initial_seed: int | None,
        notify: Callable[[Callable[[Any], None]], None],
        modules: LiveModules,
        batch_hooks: BatchHooks,
    ) -> None:
        """`notify` runs a function as a hook would, for work that the garbage collector starts."""
        self._torch, self._writer, self._initial_seed = torch, session.writer, initial_seed
        self._notify, self._session = notify, session
        sandbox = session.writer.sandbox
        self._last_step = sandbox.last_step if sandbox else None
        self._modules, checksums = modules, Checksums(torch)
        every = session.fingerprint_every
        self._fingerprints = FingerprintRecorder(torch, checksums, session.writer, every)
        self.steps = StepSampler(torch, checksums, self._fingerprints, session.writer, batch_hooks)
        self._tracked = self._fingerprints.tracked
        self._references: dict[int, weakref.ref[Any]] = {}
        #: Of each optimizer that was made with several groups and has yet to step, by its id.
        self._group_counts: dict[int, int] = {}
        self._optimizers = 0
        self._first: TrackedOptimizer | None = None
        self._replicas: list[weakref.ref[Any]] = []
        self._timed: weakref.ref[Any] | None = None
        self._timed_iteration = 0
        self._tracer = (
            StepTracer(torch, session, sandbox.trace) if sandbox and sandbox.trace else None
        )

    def note_settings(self) -> None:
        gaps: list[Gap] = []
        with self._writer.gap_on_error("machine", "torch's settings"):
            self._writer.add(
                torch_settings(self._torch, self._initial_seed, gaps)._replace(
                    data_loader=self.steps.loader
                )
            )
        self._writer.add_gaps(gaps)

    def note_groups(self) -> None:
        distributed = self._torch.distributed
        if distributed.is_available() and distributed.is_initialized():
            self._writer.add(Parallel(backend=str(distributed.get_backend())))
            with self._writer.gap_on_error("distributed", "process groups", loud=False):
                self._writer.add(Parallel(process_groups=parallel.process_groups(distributed)))

    def catch_up(self) -> None:
        """Take in what the program set up before recording began."""
        self.note_groups()
        self.note_new_optimizer()
        if self._torch.distributed.is_available() and self._torch.distributed.is_initialized():
            for ddp in find_instances(self._torch.nn.parallel.DistributedDataParallel):
                self.note_ddp(ddp)

    def note_ddp(self, ddp: Any) -> None:
        """Note a new DDP module. Only the first one's settings are recorded."""
        self._replicas.append(weakref.ref(ddp))
        if len(self._replicas) == 1:
            self._writer.add(Parallel(device=str(ddp.device)))
            with self._writer.gap_on_error("distributed", "DDP's settings and timings", loud=False):
                variables = self._writer.redactor.variables(os.environ)
                self._writer.add(parallel.ddp_of(self._torch, ddp, variables))
                self._timed = self._replicas[0]

    def note_new_optimizer(self, optimizer: Any = None) -> None:
        if (count := len(getattr(optimizer, "param_groups", ()))) > 1:
            self._group_counts[id(optimizer)] = count
        if self._fingerprints.is_on and self._optimizers < MAX_OPTIMIZERS:
            self.steps.watch_batch(anew=False)

    def count_step_start(self, optimizer: Any, is_nested: Callable[[Any], bool]) -> bool:
        """Runs at every step, and cannot fail. False if `before_step` must be called."""
        if (tracked := self._tracked.get(id(optimizer))) is None:
            return False
        tracked.depth += 1
        if (turns := tracked.turns) and (tracked.depth == 1 or not is_nested(optimizer)):
            was_open = turns.is_open
            if turns.start_call(optimizer):
                tracked.facts = None
                if was_open:  # The last turn was left out, as GradScaler does after an overflow.
                    tracked.steps, tracked.next_check = tracked.steps + 1, 0
        return not tracked.is_watched

    def count_step_end(self, optimizer: Any, is_nested: Callable[[Any], bool]) -> bool:
        """Runs at every step, and cannot fail. False if `after_step` must be called."""
        if (tracked := self._tracked.get(id(optimizer))) is None:
            return True
        if tracked.depth > 1 and is_nested(optimizer):  # Or else an earlier step has raised.
            tracked.depth -= 1
            return True
        tracked.depth = 0
        if tracked.turns and not tracked.turns.end_call():
            return True
        tracked.steps, tracked.versions = tracked.steps + 1, tracked.current_versions()
        tracked.optimizer_count = self._optimizers
        return tracked.steps < tracked.next_check

    def before_step(self, optimizer: Any, has_closure: bool) -> None:
        """An optimizer is about to take its first step, or one that is sampled."""
        if (tracked := self._tracked.get(id(optimizer))) is None:
            if deepspeed.is_making_state():
                return
            tracked = self._track(optimizer)
        self.steps.before_step(tracked, optimizer, has_closure=has_closure)

    def _track(self, optimizer: Any) -> TrackedOptimizer:
        def on_freed(root: Root) -> None:
            self._notify(lambda _: self._note_freed(tracked, root))

        number = next(self._session.optimizer_numbers)
        tracked = TrackedOptimizer(number, WholeModel(self._modules, on_freed))
        self._optimizers, key = self._optimizers + 1, id(optimizer)
        self._tracked[key] = tracked
        self._references[key] = weakref.ref(optimizer, lambda _: self._on_optimizer_freed(key))
        if not tracked.has_fingerprints:
            self._writer.add_gap(
                "weights", "fingerprints", "a process has them for its first optimizers only"
            )
        if self._first is None:
            self._first = tracked
            self._session.note_gpus()  # Now too, since a process may be killed.
            self.note_settings()
            self.note_groups()
        if tracked.has_fingerprints:
            with self._writer.gap_on_error("weights", "fingerprints"):
                self._describe(tracked, optimizer)
        if tracked.turns:
            tracked.turns.start_call(optimizer)
        self._sample_if_due(tracked, optimizer)
        return tracked

    def _note_freed(self, tracked: TrackedOptimizer, root: Root) -> None:
        with self._writer.gap_on_error("weights", "fingerprints"):
            self._fingerprints.note_freed(tracked, root)

    def after_step(self, optimizer: Any) -> None:
        tracked = self._tracked[id(optimizer)]
        if tracked is self._first and self._last_step is not None:
            self._stop_if_past(self._last_step, tracked)
        ahead = range(tracked.steps + 1, tracked.steps + _CHECK_EVERY + 1)
        due = (n for n in ahead if n <= _TIMED_STEPS or self._fingerprints.is_due(tracked, n))
        tracked.next_check = next(due, ahead.stop) - 1  # A sampled step is watched from its start.
        if self._last_step is not None and tracked.steps <= self._last_step:
            tracked.next_check = min(tracked.next_check, self._last_step + 1)
        self._fingerprints.collect()
        self._sample_if_due(tracked, optimizer)
        self.steps.prepare_next(tracked)
        if tracked is self._first:
            self._note_timings()
        tracer, stepped = self._tracer, tracked.parameters if tracked.turns else ()
        if tracer and tracer.after_step(tracked.label, tracked.steps, optimizer, stepped):
            self._stop(tracked, self._first.steps - 1 if self._first else 0)

    def _stop_if_past(self, last_step: int, tracked: TrackedOptimizer) -> None:
        """A script logs a step after it has taken it, so the Trial stops one step later."""
        if tracked.steps > last_step:
            self._stop(tracked, last_step)

    def _stop(self, tracked: TrackedOptimizer, last_step: int) -> None:
        """`tracked` is the optimizer whose step has just ended."""
        tracked.is_stopped = True
        self._session.stop_after(last_step)

    def before_save(self, saved: Any) -> None:
        with self._writer.gap_on_error("weights", "fingerprints"):
            if self._fingerprints.before_save(saved, self._first.steps if self._first else 0):
                for tracked in list(self._tracked.values()):
                    self.steps.note_checkpoint(tracked)

    def close(self) -> None:
        with self._writer.gap_on_error("weights", "fingerprints"):
            self.steps.stop_watching()
            # The stop of a Trial catches the other optimizers anywhere between two of their steps.
            is_stopped = any(tracked.is_stopped for tracked in self._tracked.values())
            for tracked in list(self._tracked.values()):
                self._fingerprints.finish(tracked, is_timely=tracked.is_stopped or not is_stopped)
            self._fingerprints.close()
        for tracked in self._tracked.values():
            tracked.release()
        self._tracked.clear()
        self._note_timings()
        if self._first is None:
            self.note_settings()

    def _on_optimizer_freed(self, key: int) -> None:
        del self._references[key]
        if tracked := self._tracked.get(key):
            # The collector may come to it in the midst of a later optimizer's work.
            is_timely = tracked.optimizer_count == self._optimizers
            self._notify(lambda _: self._fingerprints.finish(tracked, is_timely=is_timely))
            self._tracked.pop(key, None)
            tracked.release()

    def _sample_if_due(self, tracked: TrackedOptimizer, optimizer: Any) -> None:
        if self._fingerprints.is_due(tracked, tracked.steps):
            with self._writer.gap_on_error("weights", "fingerprints"):
                if not tracked.has_parameters_of(optimizer):
                    self._describe(tracked, optimizer)
                self.steps.sample(tracked, optimizer)

    def _describe(self, tracked: TrackedOptimizer, optimizer: Any) -> None:
        masters = deepspeed.master_weights(optimizer, self._modules.all())
        group_count = self._group_counts.pop(id(optimizer), 0)
        parameters = masters.tensors if masters else all_parameters_of(optimizer, group_count)
        replicas = [ddp for ref in self._replicas if (ddp := ref()) is not None]
        replicated = {id(parameter) for ddp in replicas for parameter in _synced_by(ddp)}
        tracked.is_replicated = replicated.issuperset(map(id, parameters))
        is_plain = tracked.is_replicated and not any(hasattr(p, "placements") for p in parameters)
        modules = replicas if is_plain else self._modules.all()
        weights = (
            masters.weights
            if masters
            else list(weights_of(parameters, names_of(parameters, modules), modules))
        )
        tracked.parameters, tracked.weights = parameters, weights
        tracked.trained = set(map(id, masters.parameters if masters else parameters))
        tracked.sharding = sharding_of(weights)
        is_in_turns = len(parameters) > len(parameters_of(optimizer))
        tracked.turns = Turns(parameters) if is_in_turns else None
        if tracked is self._first and parameters:
            self._writer.add(Parallel(device=str(parameters[0].device)))
            with self._writer.gap_on_error(
                "distributed", "the device mesh and FSDP's settings", loud=False
            ):
                shapes = map(parallel.mesh_of, [] if is_plain else self._meshes())
                widest = max(shapes, key=lambda mesh: (len(mesh.shape), mesh.shape), default=None)
                fsdp = parallel.fsdp_of(modules, parameters)
                if widest or fsdp:
                    self._writer.add(Parallel(device_mesh=widest, fsdp=fsdp))

    def _meshes(self) -> list[Any]:
        """All device meshes in the process. The search takes some 50 ms."""
        meshes, distributed = (
            sys.modules.get("torch.distributed.device_mesh"),
            self._torch.distributed,
        )
        has_group = distributed.is_available() and distributed.is_initialized()
        return find_instances(meshes.DeviceMesh) if meshes and has_group else []

    def _note_timings(self) -> None:
        if self._timed and (ddp := self._timed()) is not None:
            with self._writer.gap_on_error("distributed", "DDP's settings and timings", loud=False):
                sample, last = parallel.ddp_sample(self._torch, ddp), self._timed_iteration
                if sample.iteration > (last if last < _THINNED_FROM else last * _THINNING):
                    self._timed_iteration = sample.iteration
                    self._writer.add(sample)


def _synced_by(ddp: Any) -> list[Any]:
    """The parameters that DDP keeps equal on all ranks. It must span all of them."""
    is_whole = ddp.process_group.size() == sys.modules["torch.distributed"].get_world_size()
    return list(ddp.parameters()) if is_whole and not ddp.parameters_to_ignore else []
