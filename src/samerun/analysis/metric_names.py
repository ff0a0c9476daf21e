"""What a metric's name says of it."""

import fnmatch
import functools
import re
from collections.abc import Iterable

#: Text that the name of a loss, accuracy, perplexity or reward must contain.
RESULT_HINTS = ("loss", "acc", "ppl", "perplexity", "rew")
_RESULT = re.compile(r"[a-z]*loss(es)?|acc|accuracy|accuracies|ppl|perplexity|rew|rewards?")
#: With one of these, as in `loss_scale`, the name is that of a setting.
_SETTING = re.compile(
    r"scale|scaler|scaling|weights?|coef+|factor|fn|type|steps|grad|threshold|every"
)
_MEASUREMENT = re.compile(
    r"perf|sps|fps|mfu|t?flops|flos|(run|wall)?time|timestamp|elapsed|eta|duration|latency|speed|"
    r"throughput|secs?|seconds?|ms|mem|memory|vram|util|utilization"
)


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


@functools.lru_cache(maxsize=4096)
def is_result(name: str) -> bool:
    """Whether it is a loss, an accuracy, a perplexity or a reward."""
    words = _words(name)
    is_timing = bool(words) and _MEASUREMENT.fullmatch(words[-1])
    return (
        any(map(_RESULT.fullmatch, words))
        and not any(map(_SETTING.fullmatch, words))
        and not is_timing
    )


def is_measurement(name: str, also: Iterable[str] = ()) -> bool:
    """Times, rates and memory differ between equal runs. `also` has more names or patterns."""
    if any(name == pattern or fnmatch.fnmatchcase(name, pattern) for pattern in also):
        return True
    is_rate = name.endswith("/s") or name.startswith(("Perf/", "system/"))
    return is_rate or (any(map(_MEASUREMENT.fullmatch, _words(name))) and not is_result(name))
