"""What a metric's name suggests. A name may order a list, but never decides a verdict alone."""

import fnmatch
import functools
import re
from collections.abc import Iterable

#: The words that name a step, the finest first. The finest on a line gives its step.
STEP_WORDS = ("step", "iter", "iteration", "it", "update", "episode", "round", "epoch")
#: Text that the name of a loss, accuracy, perplexity or reward must contain.
RESULT_HINTS = ("loss", "acc", "ppl", "perplexity", "rew")
_RESULT = re.compile(r"[a-z]*loss(es)?|acc|accuracy|accuracies|ppl|perplexity|rew|rewards?")
#: Alone, `error` is more often a message.
_ERROR = (
    r"(?:mean_[a-z]+|relative|train(?:ing)?|val(?:id|idation)?|dev|eval|test)_err(?:or)?(?![a-z])|"
    r"err(?:or)?_rate"
)
#: In reinforcement learning. Alone, `return` is more often code.
_RETURN = (
    r"(?<![a-z])(?:(?:mean|avg|average|ep|episod(?:e|ic)|train|eval|test)_returns?|"
    r"returns?_(?:mean|avg))(?![a-z])"
)
#: A measure of the top so many, such as `HR@10`, `P@1` or `pass@8`.
_AT_K = r"(?<=[a-z])@\d+(?![a-z0-9]|\.\d+\.)"
#: Alone, `precision` may be that of floats, or of a solver.
_PRECISION = r"(?<![a-z])(?:train|val|valid|dev|eval|test|avg|average|macro|micro)[_/]precision"
_SCORE = re.compile(
    r"f1|r2|au(ro|pr)?c|(roc|pr)auc|bleu\d?|rouge[\dl]?|(ms)?ssim|psnr|lpips|fid|m?iou|dice|"
    r"mae|r?mse|[sw]?mape|mase|nrmse|crps|roc|ap|@\d+|"
    rf"{_PRECISION}|recall|ndcg|mrr|[cw]er|nll|elbo|bp[bcd]|rmsle|mcc|{_ERROR}|{_RETURN}"
)
#: Text that the name of such a score must contain.
SCORE_HINTS = (
    *("f1", "r2", "auc", "auroc", "auprc", "bleu", "rouge", "ssim", "psnr", "lpips", "fid", "iou"),
    *("dice", "mae", "mape", "mse", "recall", "ndcg", "mrr", "cer", "wer", "nll", "elbo", "bpb"),
    "precision",
    *("bpc", "bpd", "rmsle", "mcc", "mase", "crps", " roc", "_roc", " ap", "_ap", "@"),
    *(" err", "_err", "error rate", "error_rate", " return", "_return", "return_"),
)
#: These words name a score only on a line that reports on training.
_VAGUE_SCORE = re.compile(r"score|returns?")
_HELD_OUT = re.compile(r"val|valid|validation|dev|eval|test")
#: With one of these words, as in `loss_scale`, the metric is a setting and not a result.
_SETTING = re.compile(
    r"scale|scaler|scaling|weights?|coef+|factor|fn|type|steps|grad|threshold|every"
)
_MEASUREMENT = re.compile(
    r"[sfitwqu]ps|wall|mfu|hfu|t?flops|(run|wall|up|cpu|gpu)?times?|timing|timestamp|elapsed|took|"
    r"timer|dt|eta|dur|duration|latency|speed|throughput|secs?|seconds?|[mun]s|minutes|hours|"
    r"mem|memory|v?ram|rss|[kmg]i?b|bytes|allocated|reserved|util|utilization"
)
#: Words that qualify a measurement, as in `step_time_avg`, and are skipped to find what it is.
_QUALIFIER = re.compile(
    r"avg|average|mean|median|std|min|max|peak|total|sum|p|last|ema|smoothed|used|usage|taken|"
    r"spent|left|remaining|percent|pct|step|iter|iteration|batch|epoch|sample|token|gpu|cpu|"
    r"device|rank|in|of|train|val|eval|test|data|load|loading|forward|backward|fwd|bwd"
)
_TIMERS = "times?|timings?|timers?|profiler?"
#: A prefix under which a metric is a measurement, as in `perf/collect` or `times.fit`.
_SECTION = re.compile(
    rf"(?i)(^|[/.])({_TIMERS}|perf|performance|system|sys|speed|mem(ory)?|\w*throughput)[/.]"
)
#: Under these, even a name such as `loss` is that of the code that was timed.
_TIMER_SECTION = re.compile(rf"(?i)(^|[/.])({_TIMERS})[/.]")
_RATE = re.compile(r"(?i)(/|per_?)(s|sec|second|min|minute|h|hour)(?![a-z])|_s$")
#: What is timed may come after the word, as in `time_since_restore`.
_TIME_OF = re.compile(r"(?i)(^|/)time_(since|between)_[a-z_]+$")
#: The suffix of a second writer's or another rank's curve.
_SIBLING = re.compile(r"(#\d+)*( \(rank \d+\))?$")


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


@functools.lru_cache(maxsize=4096)
def suggests_result(name: str) -> bool:
    """Whether a metric is named like a loss, an accuracy, a perplexity or a reward."""
    return has_result_word(name) and not _TIMER_SECTION.search(name)


def has_result_word(name: str) -> bool:
    """As `suggests_result`, but also for `time/loss`, which may be the time that the loss takes."""
    words = _words(base_name(name))
    is_timing = bool(words) and _MEASUREMENT.fullmatch(words[-1])
    return (
        any(map(_RESULT.fullmatch, words))
        and not any(map(_SETTING.fullmatch, words))
        and not is_timing
    )


def is_score(name: str, *, or_vaguely: bool = False) -> bool:
    """Whether a metric is named after a well-known measure of quality, such as F1 or BLEU."""
    words = re.findall(rf"{_ERROR}|{_RETURN}|{_PRECISION}|{_AT_K}|[a-z0-9]+", name.lower())
    is_a_setting = any(map(_SETTING.fullmatch, words))
    is_known = any(map(_SCORE.fullmatch, words)) or (
        or_vaguely and any(map(_VAGUE_SCORE.fullmatch, words[-1:]))
    )
    return is_known and not (is_a_setting or suggests_measurement(name))


def suggests_held_out_data(name: str) -> bool:
    """As `val_kappa` and `test` do."""
    return any(map(_HELD_OUT.fullmatch, _words(name)))


def is_a_training_loss(name: str) -> bool:
    words = _words(name)
    return any(word.endswith("loss") for word in words) and not suggests_held_out_data(name)


def order_of_interest(name: str) -> int:
    """Losses and the like come first, then scores, and times and memory last."""
    if suggests_result(name) or is_score(name, or_vaguely=True):
        return 0 if suggests_result(name) else 1
    return 3 if suggests_measurement(name) else 2


@functools.lru_cache(maxsize=4096)
def suggests_measurement(name: str) -> bool:
    """Whether a metric is named like a time, a rate or an amount of memory.

    Its last meaningful word decides, so `val_ms_ssim` and `wind_speed_rmse` are not.
    """
    name = base_name(name)
    words = _words(name)
    words = words[: words.index("per")] if "per" in words else words
    last_word = next((word for word in reversed(words) if not _QUALIFIER.fullmatch(word)), "")
    is_named_like_one = (
        _MEASUREMENT.fullmatch(last_word) or _RATE.search(name) or _SECTION.search(name)
    ) or _TIME_OF.search(name)
    return bool(is_named_like_one) and not suggests_result(name)


def base_name(name: str) -> str:
    """`loss`, for `loss#2` and `loss (rank 1)`."""
    return _SIBLING.sub("", name, count=1)


def without_curve_number(name: str) -> str:
    """`loss (rank 1)`, for `loss#2 (rank 1)`."""
    return _SIBLING.sub(r"\2", name, count=1)


def siblings_of(metric: str, names: Iterable[str]) -> list[str]:
    """The names `loss#2`, `loss#3` and so on of a metric's other curves, in order."""
    found = (name for name in names if re.fullmatch(rf"(?i){re.escape(metric)}(#\d+)+", name))
    return sorted(set(found), key=lambda name: (len(name), name))


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    """Whether a user's name or glob pattern matches. `loss` also matches `loss#2` and so on."""
    spellings = name, name.partition(" (rank ")[0], base_name(name)
    return any(s == p or fnmatch.fnmatchcase(s, p) for p in patterns for s in spellings)
