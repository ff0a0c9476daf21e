"""Reads and sets the state of the global generators of `random`, NumPy, torch and CUDA."""

import sys
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType

from ...model.chance import pack_words, state_as_text, state_from_text, unpack_words
from ...model.job import InheritedState
from ...model.named_tuple import NamedTuple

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
    return unpack_words(bytes(torch.get_rng_state().tolist())) if hasattr(torch, "optim") else ()


def _write_torch(torch: ModuleType, words: tuple[int, ...]) -> None:
    torch.set_rng_state(torch.tensor(list(pack_words(words)), dtype=torch.uint8, device="cpu"))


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


LIBRARIES = {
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
    libraries = {name: LIBRARIES[name] for name in ("random", "numpy")}
    return {
        n: one.read(modules[one.module]) for n, one in libraries.items() if one.module in modules
    }


def state_of(name: str) -> Sequence[int]:
    """That of a global generator. It is empty until its library has been imported."""
    module = sys.modules.get(LIBRARIES[name].module)
    is_loading = getattr(getattr(module, "__spec__", None), "_initializing", False)
    return LIBRARIES[name].read(module) if module and not is_loading else ()


def global_states() -> dict[str, InheritedState]:
    """All that it takes to put back each global generator of the CPU."""
    return {
        name: InheritedState(state_as_text(words), _spare_normal(name))
        for name in ("torch", "random", "numpy")
        if (words := state_of(name))
    }


def _spare_normal(name: str) -> float | None:
    module = sys.modules[LIBRARIES[name].module]
    if name == "numpy":
        state = module.get_state(legacy=False)
        return float(state["gauss"]) if state["has_gauss"] else None
    return module.getstate()[2] if name == "random" else None


def put_back(name: str, module: ModuleType, inherited: InheritedState) -> None:
    words, spare = state_from_text(inherited.state), inherited.spare_normal
    if spare is None:
        LIBRARIES[name].write(module, words)
    elif name == "numpy":
        module.set_state(("MT19937", words[:-1], words[-1], 1, spare))
    else:
        module.setstate((3, words, spare))


def seed_generator(name: str, module: ModuleType, draw_bits: Callable[[int], int | None]) -> None:
    """Give it a state such as the system does, without a call that counts as seeding it."""
    library = LIBRARIES[name]
    if not library.read(module):
        return
    if name == "torch":
        if seed := draw_bits(_TORCH_SEED_BITS):
            module.default_generator.manual_seed(seed)
    elif state := draw_bits(32 * _TWISTER_WORDS):
        words = unpack_words(state.to_bytes(4 * _TWISTER_WORDS, "little"))
        library.write(module, (*words, _TWISTER_WORDS))
