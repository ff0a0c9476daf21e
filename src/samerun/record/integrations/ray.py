"""Gives each of Ray's actors a record of its own, and records what Ray Train and Tune report.

A worker that runs tasks gets them by chance, so it is recorded as the worker of any other pool is.
"""

import sys
from types import ModuleType
from typing import Any

from ...store.metrics import Number
from ..core.patching import Patch, call_before, namespace_of, patch_function, wraps
from ..hooks.metric_capture import capture_disabled
from ..logs.metrics import flatten_numbers
from ..session.session import Session
from . import RecorderApi

_LIBRARY = "Ray Tune"
#: Tune adds these to a result, beside its `AUTO_RESULT_KEYS` and `DEBUG_METRICS`.
_FLAGS = ("done", "should_checkpoint")


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    def note_result(session: Session, trials: list[Any], trial: Any, result: Any, **_: Any) -> None:
        keys = sys.modules["ray.tune.result"]
        added = {*keys.AUTO_RESULT_KEYS, *keys.DEBUG_METRICS, *_FLAGS}
        reported = {key: value for key, value in result.items() if key not in added}
        row = _with_timers_named(flatten_numbers(reported, lambda _what, _why: None))
        # Which trial reports first is up to chance. The order in which they were made is not.
        sources = [(_LIBRARY, one.trial_id) for one in trials[: trials.index(trial) + 1]]
        session.metrics.number_curves(sources, row)
        session.metrics.capture(sources[-1], row, result.get(keys.TRAINING_ITERATION))

    def patch_tune(module: ModuleType) -> None:
        tell_callbacks = module.CallbackList.on_trial_result
        hook = recorder.metrics.hook(_LIBRARY, note_result)

        @wraps(tell_callbacks)
        def on_trial_result(callbacks: Any, **info: Any) -> None:
            hook(**info)
            with capture_disabled():  # They pass the results on to trackers, as they come.
                tell_callbacks(callbacks, **info)

        module.CallbackList.on_trial_result = on_trial_result

    def note_actor(session: Session) -> None:
        if session.role == "helper":
            session.become_a_program()
            recorder.generators.adopt(session)

    def patch_actors(module: ModuleType) -> None:
        manager = module.FunctionActorManager
        manager.load_actor_class = call_before(
            manager.load_actor_class, lambda *_, **__: recorder.dispatcher.dispatch(note_actor)
        )

    def patch_train(module: ModuleType) -> None:
        report = recorder.reporter("Ray Train")
        hook = report.hook(lambda metrics, *_, **__: report.metrics(metrics, None))
        patch_function(module, "report", hook)

    return {
        "ray._private.function_manager": patch_actors,
        "ray.train.v2.api.train_fn_utils": patch_train,
        "ray.tune.callback": patch_tune,
    }


def _with_timers_named(row: dict[str, Number]) -> dict[str, Number]:
    """RLlib has timers under names such as `env_runners/sample`, which do not say so."""
    constants = namespace_of(sys.modules.get("ray.rllib.utils.metrics"))
    timers = {key for name, key in constants.items() if name.endswith("_TIMER")}

    def named(name: str) -> str:
        section, _, key = name.rpartition("/")
        is_unmarked = section and key in timers and "timer" not in name
        return f"{name}_timer" if is_unmarked else name

    return {named(name): value for name, value in row.items()}
