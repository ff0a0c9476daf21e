"""Records CatBoost's parameters, each evaluation, and the model that it fits."""

from types import ModuleType
from typing import Any

from ..core.patching import Patch
from . import RecorderApi


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    report = recorder.reporter("CatBoost")

    def after_training(_: None, model: Any, _train: Any, _test: Any, params: Any, *__: Any) -> None:
        """A callback for each round would slow the training, so the curves are read at its end."""
        if report.is_within_a_search():
            return
        report.config({name: value for name, value in params.items() if name != "callbacks"})
        training = report.next_training()
        for step, scores in enumerate(_evaluations(model.get_evals_result()), 1):
            report.metrics(scores, step, training)
        report.fitted_model(lambda: _learned(model))

    def patch(module: ModuleType) -> None:
        """Every `fit`, `train` and the last fit of a `grid_search` go through this method."""
        module._CatBoostBase._train = report.wrap(module._CatBoostBase._train, after_training)

    return {"catboost.core": patch}


def _evaluations(history: dict[str, dict[str, list[float]]]) -> list[dict[str, float]]:
    """With `metric_period`, some curves have fewer points than there were rounds."""
    curves = {f"{data}/{name}": one for data, own in history.items() for name, one in own.items()}
    return [
        {name: curve[place] for name, curve in curves.items() if place < len(curve)}
        for place in range(max(map(len, curves.values()), default=0))
    ]


def _learned(model: Any) -> dict[str, bytes]:
    """Not the saved model, which also holds the time of its training and a random id."""
    return {
        "CatBoost's leaves": model.get_leaf_values().tobytes(),
        "CatBoost's borders": repr(sorted(model.get_borders().items())).encode(),
        "CatBoost's scale and bias": repr(model.get_scale_and_bias()).encode(),
    }
