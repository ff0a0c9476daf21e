"""The state in which a process finds the global random generators. A Trial puts it back.

Outside a Trial a program's state is only read. It is read again before the first seeding and at
the end, to tell whether the program drew from it unseeded. A worker's state is not recorded: where
the system would seed it, it follows from its program's entropy, as `seeds.py` explains.
"""

import contextlib
import functools
import itertools
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

from ...model.chance import state_as_text, state_from_text
from ...model.events import GeneratorUse
from ...model.job import InheritedState
from ...model.sandbox import SandboxSpec
from ...model.setup import DespiteSeeding, GeneratorState, Program
from ...probes.process.job_identity import is_worker
from ..core.patching import patch_function, replace_everywhere, wraps
from ..session.session import Session
from .dispatcher import Dispatcher
from .global_generators import (
    LIBRARIES,
    global_states,
    put_back,
    seed_generator,
    state_of,
)
from .seeds import SeedHooks, derived_seed


class RandomStateHooks:
    """Records the generators of `random`, NumPy and torch, and restores them in a Trial."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._modules: dict[str, ModuleType] = {}
        self.seeds = SeedHooks(dispatcher, lambda: self._seed_in_worker("random"))
        #: In a Trial, the program of the record that this process stands for.
        self._recorded: Program | None = None
        #: In a Trial with a seed, what this process's chance follows from.
        self._seed: str | None = None
        self._is_trial = False
        self._seeded: set[str] = set()
        #: The first state of each that has not been seeded, and that of each which was last
        #: seeded by the system.
        self._first: dict[str, Sequence[int]] = {}
        self._from_system: dict[str, Sequence[int]] = {}
        self._excused: dict[str, Sequence[int]] = {}
        self._despite_seeding: dict[str, DespiteSeeding] = {}
        #: Those that were imported before recording began, and may have been seeded by then.
        self._imported_earlier: set[str] = set()
        self._as_imported: dict[str, InheritedState] = {}
        #: For each generator, what notes its use in a session.
        self._use_noters: dict[str, Callable[[Session], None]] = {}
        #: In the Trial of a job, the states to give to libraries that the job has yet to import.
        self._inherited: dict[str, InheritedState] = {}

    def install(self, session: Session) -> None:
        self._is_trial = session.writer.sandbox is not None
        self._imported_earlier = {n for n, one in LIBRARIES.items() if one.module in sys.modules}
        self._claim(session)
        self.seeds.install()
        patches = {
            library.module: functools.partial(self._on_import, name)
            for name, library in LIBRARIES.items()
        }
        self._dispatcher.patch_on_import(patches)

    def observe(self, session: Session, *, midway: bool) -> None:
        """Record the generators that are imported already. `midway` is true at `samerun.start`."""
        self.seeds.begin(session, self._recorded, self._seed, midway=midway)
        for name in self._modules:
            self._note(session, name, midway)

    def excuse_draws(self, name: str) -> None:
        """A library has drawn from the generator as it was imported, which the program has not."""
        if name in self._first:
            self._first[name] = self._excused[name] = state_of(name)

    def inherit(self, states: Mapping[str, InheritedState]) -> None:
        """In the Trial of a job, leave the generators as the jobs before it did."""
        self._inherited = dict(states)
        for name in self._modules.keys() & states.keys():
            put_back(name, self._modules[name], self._inherited.pop(name))

    def changed_since(self, earlier: Mapping[str, InheritedState]) -> dict[str, InheritedState]:
        """A generator that `earlier` lacks is held against its state when it was imported."""
        known = {**self._as_imported, **earlier}
        return {name: now for name, now in global_states().items() if now != known.get(name)}

    def note_uses(self, job: Session) -> None:
        """Tell a job's session which generators the process has drawn from unseeded so far."""
        for note_use in self._use_noters.values():
            note_use(job)

    def adopt(self, session: Session) -> None:
        """Record, or restore, the states of a worker that has become a rank or an actor."""
        self._claim(session)
        self.observe(session, midway=True)

    def _claim(self, session: Session) -> None:
        if session.writer.sandbox and session.role == "process":
            self._recorded = _claim_recorded_program(session.writer.sandbox, session)
            self._seed = _claim_seed(session.writer.sandbox, session)

    def _on_import(self, name: str, module: ModuleType) -> None:
        seeding = LIBRARIES[name].seeding_function
        if name != "cuda":
            for function in filter(functools.partial(hasattr, module), {seeding, "seed"}):
                self._patch_seeding(name, module, function)
        elif self._is_trial and hasattr(module, seeding):
            patch_function(module, seeding, lambda *_, **__: self._seeded.add(name))
        if name == "cuda":  # Its generators come to be when CUDA is initialised, if ever.
            module._lazy_call(
                lambda: self._dispatcher.dispatch(self._note_state, name, module, False)
            )
        else:
            self._modules[name] = module
            self._seed_in_worker(name)
            self._dispatcher.dispatch(self._note, name, False)
            if name in self._inherited:
                put_back(name, module, self._inherited.pop(name))
        if name == "random":  # It has just arranged for the system to seed it after each fork.
            os.register_at_fork(after_in_child=functools.partial(self._reseed, name))

    def _seed_in_worker(self, name: str) -> None:
        if (session := self._dispatcher.session) and session.role == "helper":
            self._reseed(name)

    def _reseed(self, name: str) -> None:
        """Replace the state that the system has just given to a worker's generator."""
        if module := self._modules.get(name):
            seed_generator(name, module, functools.partial(self.seeds.draw_unnamed, name))

    def _patch_seeding(self, name: str, module: ModuleType, function: str) -> None:
        """A program may seed for every sample, so most calls must cost next to nothing."""

        call = f"{module.__name__}.{function}"

        def before(*arguments: Any, **options: Any) -> None:
            self._seeded.add(name)
            if name != "random":  # Its function is a method of `Random`, which is watched itself.
                self.seeds.note_given(call, _first_of(arguments, options))
            if name in self._first or name in self._from_system:
                self._dispatcher.dispatch(self._note_draws, name, module)

        def after(*arguments: Any, **options: Any) -> None:
            is_from_system = _first_of(arguments, options) is None
            if is_from_system and self._despite_seeding.get(name) != "from-system":
                self._dispatcher.dispatch(
                    lambda _: self._from_system.update({name: LIBRARIES[name].read(module)})
                )

        if hasattr(module, "_inst"):
            _patch_seed_method(module, before, after)
        else:
            patch_function(module, function, before, after)

    def _note_draws(self, _: Session, name: str, module: ModuleType) -> None:
        """Note any draws that were made since the system last seeded the generator."""
        library = LIBRARIES[name]
        first, from_system = self._first.pop(name, None), self._from_system.pop(name, None)
        if from_system and library.read(module) != from_system:
            self._despite_seeding[name] = "from-system"
        elif first and name in self._seeded and library.has_drawn_unseeded(module, first):
            self._despite_seeding[name] = "earlier"

    def _note(self, session: Session, name: str, midway: bool) -> None:
        self._note_state(session, name, self._modules[name], midway)

    def _note_state(self, session: Session, name: str, module: ModuleType, midway: bool) -> None:
        if (session := session.enclosing or session).role != "process":
            return
        library, recorded = LIBRARIES[name], self._recorded.generators if self._recorded else ()
        wanted = next((generator for generator in recorded if generator.name == name), None)
        with session.writer.gap_on_error("random-state", f"the state of {library.module}"):
            # A seed that the program has set by then must stand, since a Trial may have changed it.
            if wanted and wanted.midway == midway and name not in self._seeded:
                library.write(module, state_from_text(wanted.state))
            elif self._seed and not midway and name not in self._seeded:
                seed_generator(name, module, functools.partial(derived_seed, self._seed + name))
            if words := library.read(module):
                self._as_imported[name] = InheritedState(state_as_text(words))
                session.writer.add(GeneratorState(name, self._as_imported[name].state, midway))
                if not midway or name == "numpy" or name not in self._imported_earlier:
                    if name not in self._seeded:
                        self._first.setdefault(name, words)
                    use = functools.partial(self._note_use, name, module, words)
                    self._use_noters[name] = use
                    session.closers.append(functools.partial(use, session))

    def _note_use(
        self, name: str, module: ModuleType, first: Sequence[int], session: Session
    ) -> None:
        library, first = LIBRARIES[name], self._excused.get(name, first)
        if not session.enclosing:
            self._excused.pop(name, None)
        with session.writer.gap_on_error(
            "random-state", f"the use of {library.module}", loud=False
        ):
            is_unseeded = name not in self._seeded and library.has_drawn_unseeded(module, first)
            if name in self._from_system:
                self._note_draws(session, name, module)
            despite = self._despite_seeding.get(name)
            session.writer.add(GeneratorUse(name, is_unseeded or bool(despite), despite))


def _patch_seed_method(
    random: ModuleType, before: Callable[..., None], after: Callable[..., None]
) -> None:
    """`random.seed` stays a bound method. A pickle of it and of `random.random` has one copy of
    their generator, which the one seeds and the other draws from."""
    original = random.Random.seed

    @wraps(original)
    def seed(generator: Any, /, *arguments: Any, **options: Any) -> None:
        if is_global := generator is random._inst:
            before(*arguments, **options)
        original(generator, *arguments, **options)
        if is_global:
            after(*arguments, **options)

    random.Random.seed = seed
    replace_everywhere(random, "seed", random._inst.seed)


def _first_of(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return next(iter((*arguments, *options.values())), None)


def _claim_recorded_program(sandbox: SandboxSpec, session: Session) -> Program | None:
    """The first recorded process like this one that no other has taken."""
    command, rank = _identity(sandbox, session)
    fitting = [
        (program.command[1:] != command[1:], number, program)
        for number, program in enumerate(sandbox.programs)
        if program.matches(command, rank, is_worker())
    ]
    return next((one for _, number, one in sorted(fitting) if _claim(sandbox, number)), None)


def _claim_seed(sandbox: SandboxSpec, session: Session) -> str | None:
    """It is another for each process of a Trial, and the same in each Trial with that seed."""
    if sandbox.seed is None:
        return None
    command, rank = _identity(sandbox, session)
    # Not its arguments, which may hold a free port, or an option that one branch has added.
    script = [os.path.basename(word) for word in command[1:2]]
    seeds = (f"{sandbox.seed} {rank} {script} {number}" for number in itertools.count())
    return next(seed for seed in seeds if _claim(sandbox, derived_seed(seed, 128)))


def _identity(sandbox: SandboxSpec, session: Session) -> tuple[tuple[str, ...], int]:
    """A process's command as it would be outside the Trial, and its rank."""
    command = tuple(word.replace(sandbox.root, "") for word in session.command)
    return command, session.rank_info.rank if session.rank_info else 0


def _claim(sandbox: SandboxSpec, number: int) -> bool:
    """True for the first process of a Trial that asks."""
    with contextlib.suppress(FileExistsError):
        os.mkdir(os.path.join(sandbox.folder, "claimed", str(number)))
        return True
    return False
