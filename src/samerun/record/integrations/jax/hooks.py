"""Finds a script's training step, and reports each call of it. The compiled program is untouched.

Under `jax.jit`, `apply_updates` runs only once, as the function is traced. That marks the function
as a step, and tells which parameters it trains. From then on, they are read from what it returns.
"""

import contextlib
import functools
import sys
import threading
import weakref
from collections.abc import Callable
from types import MethodType, ModuleType
from typing import Any

from ...core.patching import Patch, replace_everywhere, wraps
from ...hooks.array_fingerprints import ReadArrays
from ...session.session import Session
from .. import RecorderApi
from .parameters import Parameter, buffers_in, found_in, parameters_of, returned_in
from .settings import jax_settings

_OUTSIDE_JIT = "an optimizer under `pmap`, or under `vmap` outside `jax.jit`, has none"
#: The place and the name of the body among the arguments of each of `jax.lax`'s loops.
_LOOPS = {"scan": (0, "f"), "fori_loop": (2, "body_fun"), "while_loop": (1, "body_fun")}


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    jax = sys.modules["jax"]
    if not hasattr(jax, "jit"):  # A script of the user's that has this name.
        return {}
    if "jax" not in recorder.earlier_modules:
        recorder.generators.excuse_draws("numpy")  # For the pauses between its retries.
    hooks = _JaxHooks(recorder, jax)
    return {
        "jax": hooks.patch_jit,
        "jax.lax": hooks.patch_loops,
        "optax._src.update": hooks.patch_updates,
        "equinox._update": hooks.patch_updates,
        "equinox._jit": lambda module: hooks.patch_wrapper(module._JitWrapper, in_place=False),
        "flax.nnx.transforms.compilation": lambda module: hooks.patch_wrapper(
            module.JitWrapped, in_place=True
        ),
    }


class _Call(threading.local):
    """The outermost call of a jitted function that is under way in this thread."""

    arguments: Any = None
    #: What the optimizers that were traced during the call have updated.
    trained: tuple[Parameter, ...] = ()


class _JaxHooks:
    def __init__(self, recorder: RecorderApi, jax: Any) -> None:
        self._jax, self._report, self._call = jax, recorder.reporter("JAX"), _Call()
        #: By the function, since JAX traces that only once, for however many `jit`s and loops.
        self._steps = weakref.WeakKeyDictionary[Any, tuple[Parameter, ...]]()
        self._on_update = self._report.hook(self._note_update)
        self._on_known = self._report.hook(self._begin)
        self._dispatcher = recorder.dispatcher
        #: What the latest step trained, in which scope, and its model.
        self._latest: tuple[tuple[Parameter, ...], object, Any] = (), None, None
        #: Whether no transformation is under way. It is far faster than a search for tracers.
        self._is_top_level = getattr(jax._src.core, "trace_state_clean", lambda: False)
        self._on_step = self._report.hook(self._note_step)
        recorder.session_listeners.append(self._note_settings_at_end)
        recorder.dispatcher.dispatch(self._note_settings_at_end)

    def _note_settings_at_end(self, session: Session) -> None:
        def note() -> None:
            with session.writer.gap_on_error("machine", "JAX's settings", loud=False):
                self._settings()

        if session.role == "process":
            session.closers.append(note)

    def _settings(self) -> None:
        if settings := jax_settings(self._jax):
            self._report.settings(settings)

    def patch_jit(self, module: ModuleType) -> None:
        jit = module.jit

        @wraps(jit)
        def watching_jit(*arguments: Any, **options: Any) -> Any:
            if not arguments and "fun" not in options:  # `@jax.jit(donate_argnums=0)`
                jit(**options)
                return functools.partial(watching_jit, **options)
            function = arguments[0] if arguments else options["fun"]
            return _Jitted(jit(*arguments, **options), function, self)

        watching_jit.__module__, watching_jit.__qualname__ = "jax", "jit"  # For pickle.
        vars(module)["jit"] = watching_jit

    def patch_loops(self, module: ModuleType) -> None:
        for name, (place, keyword) in _LOOPS.items():
            vars(module)[name] = self._watching_loop(getattr(module, name), place, keyword)
            vars(module)[name].__module__ = "jax.lax"  # For pickle.

    def _watching_loop(self, loop: Any, place: int, keyword: str) -> Callable[..., Any]:
        @wraps(loop)
        def watching(*arguments: Any, **options: Any) -> Any:
            body = arguments[place] if len(arguments) > place else options.get(keyword)
            result, trained = self.call(loop, arguments, options, self.trained_by(body))
            if trained:
                self.note_step_function(body, trained)
            return result

        return watching

    def patch_updates(self, module: ModuleType) -> None:
        apply_updates = module.apply_updates

        @wraps(apply_updates)
        def watching(*arguments: Any, **options: Any) -> Any:
            result = apply_updates(*arguments, **options)
            self._on_update((*arguments, *options.values()), result)
            return result

        replace_everywhere(module, "apply_updates", watching)

    def patch_wrapper(self, cls: Any, *, in_place: bool) -> None:
        """`filter_jit` and `nnx.jit` give `jax.jit` only bare arrays, so their own calls count."""
        plain_call = cls.__call__

        @wraps(plain_call)
        def call(wrapper: Any, /, *arguments: Any, **options: Any) -> Any:
            function = functools.partial(plain_call, wrapper)
            return self.call(function, arguments, options, (), in_place=in_place)[0]

        type.__setattr__(cls, "__call__", call)

    def call(
        self,
        function: Callable[..., Any],
        arguments: Any,
        options: Any,
        known: tuple[Parameter, ...],
        *,
        in_place: bool = False,
    ) -> tuple[Any, tuple[Parameter, ...]]:
        """The result, and what it trains. That is `known`, unless it has just been traced."""
        call, outer = self._call, self._call.arguments
        before, call.trained = call.trained, ()
        call.arguments = outer or (arguments, options)
        try:
            # It may have been traced for another run, or with no weights to be seen.
            if known and not self._model_if_latest(known):
                self._on_known(known, call.arguments)
            result = function(*arguments, **options)
            trained = call.trained or known
        finally:
            call.arguments, call.trained = outer, before
        if trained and outer:  # It is part of another function.
            call.trained += trained
        elif trained:
            state = (result, arguments, options) if in_place else result
            model = self._model_if_latest(trained) if self._is_top_level() else None
            if not (model and model.count_step(*self._readers(trained, state))):
                self._on_step(trained, state)
        return result, trained

    def _model_if_latest(self, trained: tuple[Parameter, ...]) -> Any:
        latest, scope, model = self._latest
        is_same = (trained is latest or trained == latest) and scope is self._dispatcher.scope
        return model if is_same else None

    def _readers(self, trained: tuple[Parameter, ...], state: Any) -> tuple[ReadArrays, ReadArrays]:
        jax = self._jax
        return lambda: returned_in(jax, state, trained), lambda: buffers_in(jax, state)

    def note_step_function(self, function: Any, trained: tuple[Parameter, ...]) -> None:
        with contextlib.suppress(TypeError):
            self._steps[function] = trained

    def trained_by(self, function: Any) -> tuple[Parameter, ...]:
        with contextlib.suppress(TypeError):
            return self._steps.get(function, ())
        return ()

    def _note_update(self, arguments: Any, result: Any) -> None:
        if not (trained := parameters_of(self._jax, result)):
            return
        if not self._is_traced(result):
            self._begin(trained, arguments)
            self._note_step(trained, result)
        elif self._call.arguments:
            earlier = self._call.trained
            self._call.trained += trained
            # The arguments are read now, since they may be donated next.
            self._begin(self._call.trained, self._call.arguments, earlier)
        else:
            self._report.gap("weights", "fingerprints", _OUTSIDE_JIT)

    def _begin(
        self, trained: tuple[Parameter, ...], arguments: Any, part: tuple[Parameter, ...] = ()
    ) -> None:
        """`part` is what the same step was known to train so far."""
        if not self._report.fingerprints.has_model(trained) and not self._is_traced(arguments):
            self._report.fingerprints.rename(part, trained)
            self._settings()
            self._report.config({})
            model = self._report.fingerprints.model(trained)
            # None are found if the function makes the model too.
            model.begin(lambda: found_in(self._jax, arguments, trained))

    def _note_step(self, trained: tuple[Parameter, ...], result: Any) -> None:
        if self._is_traced(result):
            self._report.gap("weights", "fingerprints", _OUTSIDE_JIT)
        else:
            model = self._report.fingerprints.model(trained)
            self._latest = trained, self._dispatcher.scope, model
            model.step(*self._readers(trained, result))

    def _is_traced(self, tree: Any) -> bool:
        if self._is_top_level():
            return False
        tracer = self._jax.core.Tracer
        return any(isinstance(leaf, tracer) for leaf in self._jax.tree_util.tree_leaves(tree))


class _Jitted:
    """Stands in for what `jax.jit` returns, and passes on all that is asked of it."""

    __slots__ = ("__dict__", "__weakref__", "_hooks", "compiled", "function", "trained")

    def __init__(self, compiled: Callable[..., Any], function: Any, hooks: _JaxHooks) -> None:
        self.compiled, self.function, self._hooks = compiled, function, hooks
        self.trained = hooks.trained_by(function)
        functools.update_wrapper(self, compiled)
        vars(self)["__wrapped__"] = function

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        result, trained = self._hooks.call(self.compiled, arguments, options, self.trained)
        if trained is not self.trained:
            self.trained = trained
            self._hooks.note_step_function(self.function, trained)
        return result

    def __get__(self, instance: object, _owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.compiled, name)

    def __reduce_ex__(self, _protocol: Any) -> Any:
        return next, (iter([self.compiled]),)

    def __repr__(self) -> str:
        return repr(self.compiled)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.compiled)
