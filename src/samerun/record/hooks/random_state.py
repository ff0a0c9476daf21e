"""The state in which a process finds the global random generators. A Trial puts it back.

Outside a Trial a program's state is only read. It is read again before the first seeding and at
the end, to tell whether the program drew from it unseeded. A worker's state is not recorded: where
the system would seed it, it follows from its program's entropy, as `seeds.py` explains.
"""

import binascii
import contextlib
import functools
import itertools
import os
import struct
import sys
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from ...model.events import GeneratorUse
from ...model.job import InheritedState
from ...model.sandbox import SandboxSpec
from ...model.setup import DespiteSeeding, GeneratorState, Program
from ...probes.process.job_identity import is_worker
from ..core.patching import patch_function
from ..session.session import Session
from .dispatcher import Dispatcher
from .seeds import SeedHooks, derived_seed

#: The size of a Mersenne Twister's state, and of a seed that torch draws for itself.
_TWISTER_WORDS, _TORCH_SEED_BITS = 624, 53


class _Library(NamedTuple):
    module: str
    #: The state as 32-bit words; none if this module is not the one that was meant.
    read: Callable[[ModuleType], Sequence[int]]
    write: Callable[[ModuleType, tuple[int, ...]], object]
    #: Given its first state: whether it has been drawn from since, and shows no sign of a seed.
    has_drawn_unseeded: Callable[[ModuleType, Sequence[int]], bool]
    seeding_function: str = "seed"


def _read_random(module: ModuleType) -> Sequence[int]:
    return module.getstate()[1] if hasattr(module, "_inst") else ()


def _read_numpy(module: ModuleType) -> Sequence[int]:
    state = module.get_state(legacy=False)["state"]
    return [*state["key"].tolist(), state["pos"]] if "pos" in state else ()


def _read_torch(torch: ModuleType) -> Sequence[int]:
    return _unpack(bytes(torch.get_rng_state().tolist())) if hasattr(torch, "optim") else ()


def _write_torch(torch: ModuleType, words: tuple[int, ...]) -> None:
    torch.set_rng_state(torch.tensor(list(_pack(words)), dtype=torch.uint8, device="cpu"))


def _read_cuda(cuda: ModuleType) -> Sequence[int]:
    """Each device's seed, which is its generator's whole state before the first draw."""
    return [half for one in cuda.default_generators for half in divmod(one.initial_seed(), 2**32)]


def _write_cuda(cuda: ModuleType, words: tuple[int, ...]) -> None:
    for generator, high, low in zip(cuda.default_generators, words[::2], words[1::2], strict=False):
        generator.manual_seed(high << 32 | low)


def _random_has_drawn(module: ModuleType, first: Sequence[int]) -> bool:
    return _read_random(module) != first


def _numpy_has_drawn(module: ModuleType, first: Sequence[int]) -> bool:
    """`numpy.random.seed` drops the sequence that the system's entropy went into."""
    is_unseeded = module.mtrand._rand._bit_generator._seed_seq is not None
    return is_unseeded and _read_numpy(module) not in (first, ())


def _torch_has_drawn(torch: ModuleType, first: Sequence[int]) -> bool:
    """Its state begins with the two words of its seed."""
    now = _read_torch(torch)
    return now[:2] == first[:2] and now != first


def _cuda_has_drawn(cuda: ModuleType, first: Sequence[int]) -> bool:
    """A seed that was set before CUDA was initialised is the first one seen. The CPU has it too."""
    seeds = {generator.initial_seed() for generator in cuda.default_generators}
    is_unseeded = _read_cuda(cuda) == first and sys.modules["torch"].initial_seed() not in seeds
    return is_unseeded and any(generator.get_offset() for generator in cuda.default_generators)


_LIBRARIES = {
    "torch": _Library("torch", _read_torch, _write_torch, _torch_has_drawn, "manual_seed"),
    "cuda": _Library("torch.cuda", _read_cuda, _write_cuda, _cuda_has_drawn, "manual_seed_all"),
    "random": _Library(
        "random", _read_random, lambda m, words: m.setstate((3, words, None)), _random_has_drawn
    ),
    "numpy": _Library(
        "numpy.random",
        _read_numpy,
        lambda m, words: m.set_state(("MT19937", words[:-1], words[-1])),
        _numpy_has_drawn,
    ),
}


def python_states(modules: Mapping[str, ModuleType]) -> dict[str, Sequence[int]]:
    """The states of `random` and of NumPy's global generator, if they are among the `modules`."""
    libraries = {name: _LIBRARIES[name] for name in ("random", "numpy")}
    return {
        n: one.read(modules[one.module]) for n, one in libraries.items() if one.module in modules
    }


def state_of(name: str) -> Sequence[int]:
    """That of a global generator. It is empty until its library has been imported."""
    module = sys.modules.get(_LIBRARIES[name].module)
    is_loading = getattr(getattr(module, "__spec__", None), "_initializing", False)
    return _LIBRARIES[name].read(module) if module and not is_loading else ()


def global_states() -> dict[str, InheritedState]:
    """All that it takes to put back each global generator of the CPU."""
    return {
        name: InheritedState(_as_text(words), _spare_normal(name))
        for name in ("torch", "random", "numpy")
        if (words := state_of(name))
    }


def _spare_normal(name: str) -> float | None:
    module = sys.modules[_LIBRARIES[name].module]
    if name == "numpy":
        state = module.get_state(legacy=False)
        return float(state["gauss"]) if state["has_gauss"] else None
    return module.getstate()[2] if name == "random" else None


def _put_back(name: str, module: ModuleType, inherited: InheritedState) -> None:
    words, spare = _from_text(inherited.state), inherited.spare_normal
    if spare is None:
        _LIBRARIES[name].write(module, words)
    elif name == "numpy":
        module.set_state(("MT19937", words[:-1], words[-1], 1, spare))
    else:
        module.setstate((3, words, spare))


class RandomStateHooks:
    """Records the generators of `random`, NumPy and torch, and restores them in a Trial."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._modules: dict[str, ModuleType] = {}
        self._seeds = SeedHooks(dispatcher, lambda: self._seed_in_worker("random"))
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
        self._imported_earlier = {n for n, one in _LIBRARIES.items() if one.module in sys.modules}
        self._claim(session)
        self._seeds.install()
        patches = {
            library.module: functools.partial(self._on_import, name)
            for name, library in _LIBRARIES.items()
        }
        self._dispatcher.patch_on_import(patches)

    def observe(self, session: Session, *, midway: bool) -> None:
        """Record the generators that are imported already. `midway` is true at `samerun.start`."""
        self._seeds.begin(session, self._recorded, self._seed, midway=midway)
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
            _put_back(name, self._modules[name], self._inherited.pop(name))

    def changed_since(self, earlier: Mapping[str, InheritedState]) -> dict[str, InheritedState]:
        """A generator that `earlier` lacks is held against its state when it was imported."""
        known = {**self._as_imported, **earlier}
        return {name: now for name, now in global_states().items() if now != known.get(name)}

    def note_uses(self, job: Session) -> None:
        """Tell a job's session which generators the process has drawn from unseeded so far."""
        for note_use in self._use_noters.values():
            note_use(job)

    def adopt(self, session: Session) -> None:
        """Record, or restore, the states of a worker that has become a rank."""
        self._claim(session)
        self.observe(session, midway=True)

    def _claim(self, session: Session) -> None:
        if session.writer.sandbox and session.role == "process":
            self._recorded = _claim_recorded_program(session.writer.sandbox, session)
            self._seed = _claim_seed(session.writer.sandbox, session)

    def _on_import(self, name: str, module: ModuleType) -> None:
        seeding = _LIBRARIES[name].seeding_function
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
                _put_back(name, module, self._inherited.pop(name))
        if name == "random":  # It has just arranged for the system to seed it after each fork.
            os.register_at_fork(after_in_child=functools.partial(self._reseed, name))

    def _seed_in_worker(self, name: str) -> None:
        if (session := self._dispatcher.session) and session.role == "helper":
            self._reseed(name)

    def _reseed(self, name: str) -> None:
        """Replace the state that the system has just given to a worker's generator."""
        if module := self._modules.get(name):
            _seed_generator(name, module, functools.partial(self._seeds.draw_unnamed, name))

    def _patch_seeding(self, name: str, module: ModuleType, function: str) -> None:
        """A program may seed for every sample, so most calls must cost next to nothing."""

        call = f"{module.__name__}.{function}"

        def before(*arguments: Any, **options: Any) -> None:
            self._seeded.add(name)
            if name != "random":  # Its function is a method of `Random`, which is watched itself.
                self._seeds.note_given(call, _first_of(arguments, options))
            if name in self._first or name in self._from_system:
                self._dispatcher.dispatch(self._note_draws, name, module)

        def after(*arguments: Any, **options: Any) -> None:
            is_from_system = _first_of(arguments, options) is None
            if is_from_system and self._despite_seeding.get(name) != "from-system":
                self._dispatcher.dispatch(
                    lambda _: self._from_system.update({name: _LIBRARIES[name].read(module)})
                )

        patch_function(module, function, before, after)

    def _note_draws(self, _: Session, name: str, module: ModuleType) -> None:
        """Note any draws that were made since the system last seeded the generator."""
        library = _LIBRARIES[name]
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
        library, recorded = _LIBRARIES[name], self._recorded.generators if self._recorded else ()
        wanted = next((generator for generator in recorded if generator.name == name), None)
        with session.writer.gap_on_error("random-state", f"the state of {library.module}"):
            # A seed that the program has set by then must stand, since a Trial may have changed it.
            if wanted and wanted.midway == midway and name not in self._seeded:
                library.write(module, _from_text(wanted.state))
            elif self._seed and not midway and name not in self._seeded:
                _seed_generator(name, module, functools.partial(derived_seed, self._seed + name))
            if words := library.read(module):
                self._as_imported[name] = InheritedState(_as_text(words))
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
        library, first = _LIBRARIES[name], self._excused.get(name, first)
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


def _first_of(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return next(iter((*arguments, *options.values())), None)


def _seed_generator(name: str, module: ModuleType, draw_bits: Callable[[int], int | None]) -> None:
    """Give it a state such as the system does, without a call that counts as seeding it."""
    library = _LIBRARIES[name]
    if not library.read(module):
        return
    if name == "torch":
        if seed := draw_bits(_TORCH_SEED_BITS):
            module.default_generator.manual_seed(seed)
    elif state := draw_bits(32 * _TWISTER_WORDS):
        words = _unpack(state.to_bytes(4 * _TWISTER_WORDS, "little"))
        library.write(module, (*words, _TWISTER_WORDS))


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


def _as_text(words: Sequence[int]) -> str:
    return binascii.b2a_base64(_pack(words), newline=False).decode()


def _from_text(state: str) -> tuple[int, ...]:
    return _unpack(binascii.a2b_base64(state))


def _pack(words: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(words)}I", *words)


def _unpack(state: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(state) // 4}I", state)
