"""Records XGBoost's parameters, each round's evaluation, and the model that it fits."""

import json
import re
import weakref
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

from ..core.patching import Patch, call_after, replace_everywhere
from . import RecorderApi

#: The arrays that decide a prediction.
_LEARNED = (b"left_children", b"split_indices", b"split_conditions", b"default_left", b"weights")
#: In UBJSON: a key's length, the key, and its array's type and length.
_ARRAY = re.compile(rb"(?s)L\0{7}.(categories|%b)\[\$([UiIlLdD])#L(.{8})" % b"|".join(_LEARNED))
_ITEM_BYTES = {b"U": 1, b"i": 1, b"I": 2, b"l": 4, b"L": 8, b"d": 4, b"D": 8}
_ROUNDS_PER_SLICE = 200


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    report = recorder.reporter("XGBoost")
    #: The rounds of each training, by its callbacks. One within a search has none.
    trainings = weakref.WeakKeyDictionary[Any, Any]()

    def before_rounds(_model: Any, callbacks: Any, *_: Any, **__: Any) -> None:
        if not report.is_within_a_search():
            trainings[callbacks] = report.rounds()

    def after_rounds(_model: Any, callbacks: Any, *_: Any, **__: Any) -> None:
        if rounds := trainings.pop(callbacks, None):
            rounds.close()

    def after_round(callbacks: Any, *arguments: Any, **options: Any) -> None:
        if rounds := trainings.get(callbacks):
            rounds.add(lambda: _latest_round(callbacks, *arguments, **options))

    def after_training(booster: Any, params: Any, *_: Any, **__: Any) -> None:
        if not report.is_within_a_search():
            report.config(
                {name: value for name, value in dict(params).items() if value is not None}
            )
            report.fitted_model(lambda: _learned(booster))

    def patch_rounds(module: ModuleType) -> None:
        container = module.CallbackContainer
        container.before_training = report.wrap(container.before_training, before_rounds)
        container.after_iteration = call_after(container.after_iteration, after_round)
        container.after_training = report.wrap(container.after_training, after_rounds)

    def patch_training(module: ModuleType) -> None:
        replace_everywhere(module, "train", report.wrap(module.train, after_training))

    return {"xgboost.callback": patch_rounds, "xgboost.training": patch_training}


def _latest_round(
    callbacks: Any, model: Any, epoch: int, *_: Any, **__: Any
) -> tuple[dict[str, float], int]:
    """The scores are named as XGBoost prints them. Of a cross-validation, they are the means."""
    scores = {
        f"{data}-{metric}": values[-1][0] if isinstance(values[-1], tuple) else values[-1]
        for data, curves in callbacks.history.items()
        for metric, values in curves.items()
    }
    return scores, epoch


def _learned(booster: Any) -> dict[str, bytes]:
    """Not the saved model, which also holds the parameters and XGBoost's version."""
    learner = json.loads(booster.save_config())["learner"]
    has_plain_leaves = learner["learner_train_param"].get("multi_strategy") != "multi_output_tree"
    is_linear = learner["gradient_booster"]["name"] == "gblinear"
    trees = _plain_trees([booster] if is_linear else _slices(booster)) if has_plain_leaves else None
    start = learner["learner_model_param"]["base_score"]
    return {
        "XGBoost's trees": trees or "".join(booster.get_dump()).encode(),
        "XGBoost's base_score": start.strip("[]").encode(),
    }


def _slices(booster: Any) -> Iterator[Any]:
    """To save a model takes several times its memory, of which the booster keeps a part."""
    rounds = booster.num_boosted_rounds()
    for first in range(0, rounds, _ROUNDS_PER_SLICE):
        yield booster[first : min(first + _ROUNDS_PER_SLICE, rounds)]


def _plain_trees(boosters: Iterable[Any]) -> bytes | None:
    """Far faster than `get_dump`. None for splits on categories, whose format varies."""
    arrays = bytearray()
    for booster in boosters:
        saved = memoryview(booster.save_raw("ubj"))
        for found in _ARRAY.finditer(saved):
            (key, kind, count), start = found.groups(), found.end()
            size = int.from_bytes(count, "big") * _ITEM_BYTES[kind]
            if key == b"categories" and size:
                return None
            arrays += saved[start : start + size]
    return bytes(arrays)
