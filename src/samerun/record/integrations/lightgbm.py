"""Records LightGBM's parameters, each round's evaluation, and the model that it fits."""

import inspect
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..core.patching import Patch, call_before, replace_everywhere, wraps
from . import RecorderApi


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    return {"lightgbm.engine": _LightGbmHooks(recorder).patch}


class _LightGbmHooks:
    def __init__(self, recorder: RecorderApi) -> None:
        self._report, self._current = recorder.reporter("LightGBM"), _Current()

    def patch(self, module: ModuleType) -> None:
        booster = module.Booster
        booster.model_from_string = call_before(booster.model_from_string, self._on_load)
        for name in ("train", "cv"):
            replace_everywhere(module, name, self._with_callback(getattr(module, name)))

    def _with_callback(self, train: Callable[..., Any]) -> Callable[..., Any]:
        report, signature = self._report, inspect.signature(train)

        @wraps(train)
        def wrapper(*arguments: Any, **options: Any) -> Any:
            try:
                call = signature.bind(*arguments, **options)
            except TypeError:  # LightGBM's own error says more.
                return train(*arguments, **options)
            if report.is_within_a_search():
                return train(*arguments, **options)
            training = _Training(report)
            report.hook(training.begin)(call.arguments["params"])
            call.arguments["callbacks"] = [*(call.arguments.get("callbacks") or ()), training]
            outer, self._current.training = self._current.training, training
            try:
                return report.wrap(train, training.end)(*call.args, **call.kwargs)
            finally:
                self._current.training = outer
                training.close()

        return wrapper

    def _on_load(self, booster: Any, model_str: Any = None, *_: Any, **__: Any) -> None:
        if training := self._current.training:
            training.loaded = booster, model_str


class _Current(threading.local):
    training: "_Training | None" = None


class _Training:
    """A callback of LightGBM's."""

    def __init__(self, report: Any) -> None:
        self._report = report
        self.order = 0  # Before early stopping, which ends a round by raising.
        self._rounds: Any = None
        #: `train` ends by saving its model as text and loading that, which need not be done twice.
        self.loaded: tuple[Any, Any] = None, None

    def begin(self, params: Any) -> None:
        self._report.config(params)
        self._rounds = self._report.rounds()

    def __call__(self, env: Any) -> None:
        if self._rounds:
            self._rounds.add(lambda: _latest_round(env))

    def close(self) -> None:
        if self._rounds:
            self._rounds.close()

    def end(self, booster: Any, *_: Any, **__: Any) -> None:
        if hasattr(booster, "model_to_string"):  # `cv` gives only its scores.
            text = self.loaded[1] if self.loaded[0] is booster else None
            self._report.fitted_model(lambda: _trees(text or booster.model_to_string()))


def _latest_round(env: Any) -> tuple[dict[str, float], int]:
    scores = env.evaluation_result_list or ()
    return {f"{one[0]}/{one[1]}": one[2] for one in scores}, env.iteration + 1


def _trees(text: str) -> dict[str, bytes]:
    """The saved model without its header and its parameters."""
    trees = text.partition("\nTree=0")[2].partition("end of trees")[0]
    return {"LightGBM's trees": trees.encode()}
