"""Records the parameters of each scikit-learn model that the script fits, and what it learns."""

import collections
import hashlib
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from ..core.patching import Patch, wraps
from . import RecorderApi

#: What a model has learned is in attributes whose names end in `_`, and in these.
_ALSO_LEARNED = ("steps", "_predictors", "nodes", "_baseline_prediction")
#: The attributes with a score for each round, by the name of their metric.
_CURVES = {
    "train_loss": "loss_curve_",
    "validation_score": "validation_scores_",
    "train_score": "train_score_",
    "valid_score": "validation_score_",
}
#: Timings, logs that may hold some, the parameters that a search tried, and a solver's iterations.
_NOT_LEARNED = re.compile(
    r"time|(?<![a-z])(dur|duration|elapsed|secs?|seconds|history|logs?_?$)(?![a-z])|^param|^n_iter"
)
_MAX_DEPTH = 12
#: Only the first so many fits give parameters and curves.
_DESCRIBED_FITS = 16


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    return {"sklearn.base": _SklearnHooks(recorder).patch}


class _SklearnHooks:
    def __init__(self, recorder: RecorderApi) -> None:
        self._report = recorder.reporter("scikit-learn")
        self._after_fit = self._report.hook(self._note_model)

    def patch(self, module: ModuleType) -> None:
        """Each estimator has a `fit` of its own, and most are yet to be defined."""
        base = module.BaseEstimator
        inherited = base.__init_subclass__.__func__

        def init_subclass(cls: type, /, **options: Any) -> None:
            inherited(cls, **options)
            self._patch_class(cls)

        base.__init_subclass__ = classmethod(init_subclass)
        waiting, defined = [base], set()
        while waiting:
            defined.add(cls := waiting.pop())
            waiting += set(cls.__subclasses__()) - defined
        for cls in defined:
            self._patch_class(cls)

    def _patch_class(self, cls: Any) -> None:
        """A class of the user's stays as it is, since joblib may pickle it whole."""
        fit = vars(cls).get("fit")
        if isinstance(fit, FunctionType) and cls.__module__.startswith("sklearn."):
            cls.fit = self._noting_model(fit)

    def _noting_model(self, fit: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(fit)
        def wrapper(model: Any, /, *arguments: Any, **options: Any) -> Any:
            result = fit(model, *arguments, **options)
            if not str(sys._getframe(1).f_globals.get("__name__")).startswith("sklearn."):
                self._after_fit(model)
            return result

        return wrapper

    def _note_model(self, model: Any) -> None:
        if not hasattr(model, "predict") or self._report.is_within_a_search():
            return  # A scaler or an encoder only prepares the data.
        name, fit = type(model).__name__, self._report.next_training()
        if fit <= _DESCRIBED_FITS:
            self._report.config(_parameters(model))
            for metric, attribute in _CURVES.items():
                curve = vars(model).get(attribute)
                for step, value in enumerate(curve if hasattr(curve, "__len__") else (), 1):
                    self._report.metrics({metric: value}, step, fit)
        self._report.fitted_model(lambda: _learned(name, model))


def _parameters(model: Any) -> dict[str, Any]:
    """Those of a pipeline's steps are named as a grid search names them. A step is its class."""
    return {
        name: type(value).__name__ if hasattr(value, "get_params") else value
        for name, value in {"estimator": model, **model.get_params()}.items()
        if not name.endswith(("steps", "transformers", "transformer_list", "estimators"))
        or not isinstance(value, list)
    }


def _learned(name: str, model: Any) -> dict[str, bytes]:
    """A digest for each attribute, so that one which a newer release adds changes no other."""
    digests: dict[str, Any] = collections.defaultdict(hashlib.sha256)
    for path, numbers in _numbers_in(name, model, _MAX_DEPTH):
        digests[path].update(numbers)
    return {path: digest.digest() for path, digest in digests.items()}


def _numbers_in(path: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """The buffers of its floats and arrays. All the items of a list have one path."""
    numpy = sys.modules["numpy"]
    if isinstance(value, float | numpy.ndarray) and numpy.asarray(value).dtype.kind in "biufc":
        yield path, numpy.ascontiguousarray(value)
    elif depth:
        for name, part in _parts_of(value):
            yield from _numbers_in(f"{path}.{name}" if name else path, part, depth - 1)


def _parts_of(value: Any) -> Iterable[tuple[str, Any]]:
    module = type(value).__module__
    if isinstance(value, sys.modules["numpy"].ndarray):
        if fields := value.dtype.names:  # The padding between them holds anything.
            return ((field, value[field]) for field in fields)
        return (("", item) for item in value.flat if value.dtype.kind == "O")
    if isinstance(value, list | tuple):
        return (("", item) for item in value)
    if module == "sklearn.tree._tree":
        return _parts_of(value.__getstate__())
    if module.startswith("scipy.sparse"):
        return (("", getattr(value, part, None)) for part in ("data", "indices", "indptr"))
    if isinstance(value, dict):
        return (("", part) for key, part in value.items() if not _NOT_LEARNED.search(str(key)))
    if module.startswith("sklearn.") or hasattr(value, "get_params"):
        return (item for item in getattr(value, "__dict__", {}).items() if _is_learned(item[0]))
    return ()


def _is_learned(name: str) -> bool:
    is_public = name.endswith("_") and not name.startswith("_")
    return (is_public or name in _ALSO_LEARNED) and not _NOT_LEARNED.search(name)
