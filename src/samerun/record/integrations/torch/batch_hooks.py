"""Tells of the batches that a script loads and gives to its modules, in the steps that are sampled.

Outside those steps no module has a hook. Nor has it once the script has used `torch.compile`, which
would compile the hook too. From then on only the calls of compiled modules are seen.
"""

import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ...core.patching import call_before, wraps

#: torch numbers its hooks, and pickles the numbers with a module. This key uses none of them up.
HOOK_KEY = "samerun"


class BatchHooks:
    def __init__(
        self,
        torch: Any,
        is_compiling: Callable[[], bool],
        on_call: Callable[[Any, Any], None],
        on_batch: Callable[[Any, Any], None],
    ) -> None:
        """`on_call` gets an outermost module and its arguments; `on_batch` an iterator and its
        batch. Neither may raise."""
        self._on_call, self._on_batch = on_call, on_batch
        self._is_compiling = is_compiling
        self._tables = vars(torch.nn.modules.module)
        self._calls: list[None] = []
        self._has_compiled = False
        self.is_on = False
        os.register_at_fork(after_in_child=self.turn_off)

    def turn_on(self) -> None:
        self.is_on = True
        self._calls.clear()
        if not self._has_compiled:
            self._tables["_global_forward_hooks_always_called"][HOOK_KEY] = True
            self._tables["_global_forward_hooks"][HOOK_KEY] = self._after_forward
            self._tables["_global_forward_pre_hooks"][HOOK_KEY] = self._before_forward

    def turn_off(self) -> None:
        self.is_on = False
        self.ignore_calls()

    def patch_loader(self, module: ModuleType) -> None:
        original = module._BaseDataLoaderIter.__next__

        @wraps(original)
        def next_batch(iterator: Any) -> Any:
            batch = original(iterator)
            self._on_batch(iterator, batch)
            return batch

        module._BaseDataLoaderIter.__next__ = next_batch

    def patch_compiler(self, eval_frame: ModuleType) -> None:
        if getattr(eval_frame, "cached_backends", True):  # It did so before recording began.
            self._before_compiling()
        context, compiled = eval_frame.OptimizeContext, eval_frame.OptimizedModule
        context.__init__ = call_before(context.__init__, self._before_compiling)
        original, on_call = compiled.__call__, self._on_call
        is_compiling = self._is_compiling

        @wraps(original)
        def call_compiled(module: Any, /, *arguments: Any, **options: Any) -> Any:
            if not is_compiling():
                on_call(module, (arguments, options))
            return original(module, *arguments, **options)

        eval_frame.skip_code(call_compiled.__code__)
        compiled.__call__ = call_compiled

    def patch_tracer(self, convert_frame: ModuleType) -> None:
        """`torch.export` traces a module with Dynamo, and does not go through `torch.compile`."""
        if trace := getattr(convert_frame, "get_traced_fn", None):
            vars(convert_frame)["get_traced_fn"] = call_before(trace, self._before_compiling)

    def _before_compiling(self, *_: Any, **__: Any) -> None:
        self._has_compiled = True
        self.ignore_calls()

    def ignore_calls(self) -> None:
        for name in ("pre_hooks", "hooks", "hooks_always_called"):
            self._tables[f"_global_forward_{name}"].pop(HOOK_KEY, None)

    def _before_forward(self, module: Any, arguments: tuple[Any, ...]) -> None:
        self._calls.append(None)
        if len(self._calls) == 1:
            # torch gives a global hook no keyword arguments, and `model(**batch)` has no others.
            self._on_call(module, (arguments, sys._getframe(1).f_locals.get("kwargs")))

    def _after_forward(self, *_: Any) -> None:
        del self._calls[-1:]
