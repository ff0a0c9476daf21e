"""Replaces the seeds that a program gives.

`check` has a line give the seed that it gave in another run, in the place of one from a clock.
`compare` can add a number to every seed, for a script that has its seeds in its code.
"""

import contextlib
import functools
import operator
import os
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from ....model.chance import SEED_OFFSET, pin_of
from ....model.sandbox import SandboxSpec
from ...core.patching import Patch, replace_everywhere, wraps
from ..dispatcher import Dispatcher

#: A line's later seeds that lie this near to its first, as `seed + epoch` does, move with it.
_NEAR = 2**20
#: A seed from here on is lowered instead, so that it still fits into as many bits.
_LARGE = 2**30
#: What LightGBM, XGBoost and CatBoost call the seed among their parameters.
_SEED_PARAMETERS = ("seed", "random_seed", "random_state")


def install(sandbox: SandboxSpec, dispatcher: Dispatcher) -> None:
    if sandbox.pinned_seeds:
        pinned = _PinnedSeeds(sandbox.pinned_seeds, dispatcher).replace
        dispatcher.patch_on_import(_SeedingCalls(pinned).patches())
    if offset := int(os.environ.get(SEED_OFFSET, 0)) % _LARGE:
        calls = _SeedingCalls(functools.partial(_with_offset, offset))
        others = dict.fromkeys(("lightgbm.engine", "xgboost.training"), calls.patch_boosting)
        dispatcher.patch_on_import({**calls.patches(), **others, "jax.random": calls.patch_jax})
        dispatcher.patch_on_import({"catboost.core": calls.patch_catboost})


def _with_offset(offset: int, seed: float) -> float:
    return seed + offset if seed < _LARGE else seed - offset


class _PinnedSeeds:
    def __init__(self, pins: Mapping[str, str], dispatcher: Dispatcher) -> None:
        self._pins, self._dispatcher = pins, dispatcher
        self._first_given: dict[str, float] = {}

    def replace(self, seed: float) -> float:
        if (session := self._dispatcher.session) is None:
            return seed
        rank = session.rank_info.rank if session.rank_info else 0
        line = pin_of(rank, session.router.callers.find().location)
        if line not in self._pins:
            return seed
        offset = seed - self._first_given.setdefault(line, seed)
        pin = self._pins[line]
        return (
            (int(pin) if pin.isdecimal() else float(pin)) + offset if abs(offset) < _NEAR else seed
        )


class _SeedingCalls:
    """Passes each seed that is a number through `replace`."""

    def __init__(self, replace: Callable[[float], float]) -> None:
        self._replace = replace

    def patches(self) -> dict[str, Patch]:
        """For the calls whose seeds are on record."""
        return {
            "random": self._patch_random,
            "numpy.random": self._patch_numpy,
            "torch": self._patch_torch,
        }

    def _replaced(self, seed: Any) -> Any:
        with contextlib.suppress(TypeError):
            seed = operator.index(seed)
        return self._replace(seed) if isinstance(seed, int | float) else seed

    def _wrapped(self, original: Callable[..., Any], place: int = 0) -> Callable[..., Any]:
        """`place` is that of the seed among the arguments."""

        @wraps(original, updated=())
        def seeding(*arguments: Any, **options: Any) -> Any:
            given = [self._replaced(one) if n == place else one for n, one in enumerate(arguments)]
            named = {k: self._replaced(v) if k in ("seed", "a") else v for k, v in options.items()}
            return original(*given, **named)

        return seeding

    def _patch_random(self, random: ModuleType) -> None:
        if hasattr(random, "_inst"):
            random.Random.seed = self._wrapped(random.Random.seed, 1)
            replace_everywhere(random, "seed", random._inst.seed)

    def _patch_numpy(self, random: ModuleType) -> None:
        """`RandomState` is compiled, so a class that makes and recognises one takes its name."""
        for name in ("seed", "default_rng"):
            replace_everywhere(random, name, self._wrapped(getattr(random, name)))
        real, make = random.RandomState, self._wrapped(random.RandomState)

        class StandIn(type):
            def __call__(cls, *arguments: Any, **options: Any) -> Any:
                return (make if cls is stand_in else super().__call__)(*arguments, **options)

            def __instancecheck__(cls, value: object) -> bool:
                return (
                    isinstance(value, real) if cls is stand_in else super().__instancecheck__(value)
                )

        stand_in = StandIn("RandomState", (real,), {"__module__": random.__name__})
        vars(random).update(RandomState=stand_in)

    def _patch_torch(self, torch: ModuleType) -> None:
        if hasattr(torch, "default_generator"):
            replace_everywhere(torch, "manual_seed", self._wrapped(torch.manual_seed))

    def patch_jax(self, random: ModuleType) -> None:
        for name in ("key", "PRNGKey"):
            replace_everywhere(random, name, self._wrapped(getattr(random, name)))

    def patch_boosting(self, module: ModuleType) -> None:
        for name in ("train", "cv"):
            replace_everywhere(module, name, self._with_seed_parameter(getattr(module, name)))

    def patch_catboost(self, module: ModuleType) -> None:
        train = module._CatBoostBase._train

        @wraps(train)
        def wrapper(model: Any, data: Any, test: Any, params: Any, *arguments: Any) -> Any:
            seeds = self._seeds_in(params, default="random_seed")
            return train(model, data, test, {**params, **seeds}, *arguments)

        module._CatBoostBase._train = wrapper

    def _with_seed_parameter(self, train: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(train)
        def wrapper(params: Any, *arguments: Any, **options: Any) -> Any:
            new = self._seeds_in(dict(params), default="seed")
            if isinstance(params, Mapping):
                return train({**params, **new}, *arguments, **options)
            return train([*params, *new.items()], *arguments, **options)

        return wrapper

    def _seeds_in(self, given: Mapping[str, Any], default: str) -> dict[str, Any]:
        """Each one replaced. A training that is given no seed has a fixed one, named `default`."""
        seeds = {name: given[name] for name in _SEED_PARAMETERS if given.get(name) is not None}
        return {name: self._replaced(seed) for name, seed in (seeds or {default: 0}).items()}
