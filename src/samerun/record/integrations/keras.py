"""Records the metrics, the config and the weights of Keras 3's `fit`, on any back end.

It adds no callback, since one that watches batches makes Keras call all the others in turn.
"""

import functools
import itertools
import sys
import weakref
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from ..core.patching import Patch, call_after, call_before
from . import RecorderApi


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    hooks = _KerasHooks(recorder)
    return {
        "keras.src.callbacks.callback_list": hooks.patch_callbacks,
        "keras.src.trainers.epoch_iterator": hooks.patch_batches,
    }


class _KerasHooks:
    def __init__(self, recorder: RecorderApi) -> None:
        self._report = recorder.reporter("Keras")
        self._numbers, self._count = weakref.WeakKeyDictionary[Any, int](), itertools.count()
        #: The number of each `fit` under way, by the id of its callbacks.
        self._fits: dict[int, int] = {}
        self._first_batch = 0
        self._dispatcher, self._on_step = recorder.dispatcher, self._report.hook(self._note_step)
        #: Of the latest step: the id of its callbacks, its scope, and its model's `count_step`.
        self._latest: tuple[int, object, Callable[..., bool]] | None = None

    def patch_batches(self, module: ModuleType) -> None:
        def note(*_: Any, batch_size: int | None = None, **__: Any) -> None:
            self._report.config({"batch_size": batch_size} if batch_size else {})

        cls = module.EpochIterator
        cls.__init__ = call_before(cls.__init__, self._report.hook(note))

    def patch_callbacks(self, module: ModuleType) -> None:
        cls, hook = module.CallbackList, self._report.hook
        cls.on_train_begin = call_after(cls.on_train_begin, hook(self._on_train_begin))
        cls.on_train_batch_begin = call_after(cls.on_train_batch_begin, self._on_batch_begin)
        cls.on_train_batch_end = call_after(cls.on_train_batch_end, self._on_batch_end)
        cls.on_epoch_end = call_before(cls.on_epoch_end, hook(self._on_epoch_end))
        cls.on_train_end = call_after(cls.on_train_end, hook(self._on_train_end))
        cls.on_test_end = call_before(cls.on_test_end, hook(self._on_test_end))

    def _on_train_begin(self, callbacks: Any, logs: Any = None) -> None:
        model, keras = _model_of(callbacks), sys.modules["keras"]
        self._fits[id(callbacks)], self._latest = next(self._count), None
        self._report.settings(
            {
                "backend": keras.backend.backend(),
                "floatx": keras.config.floatx(),
                "epsilon": keras.config.epsilon(),
                "image_data_format": keras.config.image_data_format(),
                "dtype_policy": model.dtype_policy.name,
            }
        )
        self._report.config(_config_of(model, callbacks))
        self._stepped(model).begin(lambda: _arrays(model, "trainable"))

    def _stepped(self, model: Any) -> Any:
        number = self._numbers.setdefault(model, self._fits[next(reversed(self._fits))])
        return self._report.fingerprints.model(("Keras", number))

    def _on_batch_begin(self, _callbacks: Any, batch: int, logs: Any = None) -> None:
        self._first_batch = batch

    def _on_batch_end(self, callbacks: Any, batch: int, logs: Any = None) -> None:
        """With `steps_per_execution`, one call stands for several steps."""
        is_plain = type(batch) is type(self._first_batch) is int
        count, latest = max(1, batch - self._first_batch + 1) if is_plain else 1, self._latest
        is_same = latest and latest[0] == id(callbacks) and latest[1] is self._dispatcher.scope
        if not (latest and is_same and latest[2](count)):
            self._on_step(callbacks, count)

    def _note_step(self, callbacks: Any, count: int) -> None:
        if id(callbacks) in self._fits:
            model = _model_of(callbacks)
            stepped = self._stepped(model)
            readers = lambda: _arrays(model, "trainable"), lambda: _arrays(model, "non_trainable")
            count_step = functools.partial(stepped.count_step, *readers)
            self._latest = id(callbacks), self._dispatcher.scope, count_step
            stepped.step(*readers, count)

    def _on_epoch_end(self, callbacks: Any, epoch: int, logs: Any = None) -> None:
        self._report.metrics(logs or {}, epoch + 1, self._fits.get(id(callbacks)))

    def _on_train_end(self, callbacks: Any, logs: Any = None) -> None:
        """By now, early stopping has put the best weights back."""
        if id(callbacks) in self._fits:
            self._stepped(_model_of(callbacks)).finish()
            del self._fits[id(callbacks)]
            self._latest = None

    def _on_test_end(self, callbacks: Any, logs: Any = None) -> None:
        if id(callbacks) not in self._fits:  # Or it is a validation, which its epoch reports.
            self._report.metrics({"evaluate": logs or {}}, None)


def _model_of(callbacks: Any) -> Any:
    """Not its `model`, which on JAX copies all state back each time."""
    return getattr(callbacks._model, "module", callbacks._model)


def _arrays(model: Any, part: str) -> Iterator[tuple[str, Any]]:
    """Its `trainable` or `non_trainable` weights."""
    keras, latest = sys.modules["keras"], _values_apart(model, f"{part}_variables")
    is_readable = keras.backend.backend() == "jax"  # Keras's conversion would copy each once more.
    for variable in getattr(model, f"{part}_weights"):
        if (value := latest.get(id(variable))) is None:
            value = variable.value
        yield variable.path, value if is_readable else keras.ops.convert_to_numpy(value)


def _values_apart(model: Any, variables: str) -> dict[int, Any]:
    """Within an epoch, the JAX back end keeps the values apart from the model's variables.

    Having it copy them back would take longer than the fingerprint.
    """
    if getattr(model, "_jax_state_synced", True) or not getattr(model, "_jax_state", None):
        return {}
    values = model._jax_state.get(variables, ())
    return dict(zip(map(id, getattr(model, variables)), values, strict=False))


def _config_of(model: Any, callbacks: Any) -> dict[str, Any]:
    config = {"epochs": (callbacks.params or {}).get("epochs")}
    optimizer: Any = getattr(model, "optimizer", None)
    if hasattr(optimizer, "get_config"):
        config["optimizer"] = {**optimizer.get_config(), "name": type(optimizer).__name__}
    if loss := getattr(model, "loss", None):
        config["loss"] = getattr(loss, "name", loss)
    return config
