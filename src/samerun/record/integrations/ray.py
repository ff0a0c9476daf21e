"""Records what the trials of Ray Tune report, each as a curve of its own."""

import sys
from types import ModuleType
from typing import Any

from ..core.patching import Patch, wraps
from ..hooks.metric_capture import capture_disabled
from ..logs.metrics import flatten_numbers
from ..session.session import Session
from . import RecorderApi

_LIBRARY = "Ray Tune"
#: Tune adds these to a result, beside its `AUTO_RESULT_KEYS` and `DEBUG_METRICS`.
_FLAGS = ("done", "should_checkpoint")


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    def note(session: Session, trials: list[Any], trial: Any, result: Any, **_: Any) -> None:
        keys = sys.modules["ray.tune.result"]
        added = {*keys.AUTO_RESULT_KEYS, *keys.DEBUG_METRICS, *_FLAGS}
        reported = {key: value for key, value in result.items() if key not in added}
        row = flatten_numbers(reported, lambda _what, _why: None)
        # Which trial reports first is up to chance. The order in which they were made is not.
        sources = [(_LIBRARY, one.trial_id) for one in trials[: trials.index(trial) + 1]]
        session.metrics.number_curves(sources, row)
        session.metrics.capture(sources[-1], row, result.get(keys.TRAINING_ITERATION))

    def patch(module: ModuleType) -> None:
        tell_callbacks = module.CallbackList.on_trial_result
        hook = recorder.metrics.hook(_LIBRARY, note)

        @wraps(tell_callbacks)
        def on_trial_result(callbacks: Any, **info: Any) -> None:
            hook(**info)
            with capture_disabled():  # They pass the results on to trackers, as they come.
                tell_callbacks(callbacks, **info)

        module.CallbackList.on_trial_result = on_trial_result

    return {"ray.tune.callback": patch}
