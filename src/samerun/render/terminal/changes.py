"""The parts that all comparisons of two runs have: a verdict in words, and a table of Changes."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from ...model.change import Change
from ...model.codec import encode
from ...model.result import Divergence, Judgement, Unjudged
from ...model.run import Ending
from ...text.ansi import printable
from ...text.plural import count
from .widgets import ending_text, grid, heading, numbers, plain, shorten_hashes, value_text

VERDICT_STYLES = {
    "identical": "bold green",
    "close": "bold yellow",
    "diverged": "bold red",
    "failed": "bold red",
}
_SHOWN_METRICS = 4
_SHOWN_NAMES = 8
_LONG_VALUE = 60
UNJUDGED = "Differs, and was not judged"
FINAL_MODELS = {
    "identical": "Final model: identical weights",
    "different": "Final model: different weights",
}
_WEIGHTS_ALONE = "no loss shows how far apart they are, and a checksum cannot tell"
_WHY_UNJUDGED = {
    "undecided": "it may measure time or memory; say so with --ignore-metric, or else "
    "count it with --judge-metric",
    "not-in-suite": "not among the suite's metrics (values are of one seed)",
    "reporting": "the two runs do not report it in the same way",
    "sparse": "logged at two intervals, with too little to compare; log both at one",
    "interval": "logged at two intervals, and no point speaks against their being one curve",
    "printed": "printed, and not read as a metric; --scrape counts one",
    "ignored": "left out by --ignore-metric",
    "measurement": "time or memory; --judge-metric counts one",
}

#: What to call A and B.
Sides = tuple[str, str]


def verdict_lines(judgement: Judgement, sides: Sides, endings: tuple[Ending, Ending]) -> list[str]:
    """The verdict; then where the weights part, what a side lacks, and how the models end."""
    found, verdict = judgement.divergence or Divergence(), judgement.verdict
    if verdict == "unverified":
        lines = [f"Unverified: {judgement.problem}"]
    elif verdict == "identical":
        lines = [_identity(judgement)]
    elif judgement.finding == "ending":
        a, b = (f"{side} {_ending(ending)}" for side, ending in zip(sides, endings, strict=True))
        lines = [f"The runs diverged in how they ended: {a}, and {b}"]
        if judgement.longer is not None:
            lines.append(_agreement(found, sides[1 - judgement.longer]))
    elif judgement.finding == "longer":
        longer, shorter = sides[::-1] if judgement.longer else sides
        lines = [f"{longer.capitalize()} only goes on longer: {_agreement(found, shorter)}"]
    elif verdict == "close":
        lines = [f"Close, not identical: {_values(found, 'differs from')}"]
    elif judgement.finding == "weights":
        lines = [f"Diverged: {_weights(found)}", _WEIGHTS_ALONE if judgement.points else ""]
    elif judgement.finding == "missing":
        lines = [_missing(judgement, found, sides)]
    else:
        lines = [_values(found, "diverged at")]
    if found.parameter is not None and judgement.finding != "weights":
        lines.append(_weights(found))
    for side, names in zip(sides, judgement.only_in, strict=True):
        if names and (names != (found.metric,) or judgement.finding != "missing"):
            lines.append(f"only {side} logs {some_of(names)}")
    return [printable(line) for line in (*lines, final_model_text(judgement)) if line]


def verdict_text(lines: list[str], verdict: str) -> Text:
    answer, *details = lines
    return Text("\n").join([Text(answer, VERDICT_STYLES.get(verdict, "bold")), *map(Text, details)])


def final_model_text(judgement: Judgement) -> str:
    if judgement.final_model is None:
        return ""
    line = FINAL_MODELS[judgement.final_model]
    is_relogged = any(one.why == "interval" for one in judgement.unjudged)
    if not judgement.is_training_same or not (judgement.differs or is_relogged):
        return line
    line += ". Training is the same"
    if judgement.finding == "value":  # A buffer has a fingerprint only if it was saved.
        buffer = "an unsaved buffer such as BatchNorm's statistics"
        return f"{line} as far as they show; the evaluation, the reporting or {buffer} differs"
    if judgement.finding == "ending":
        return f"{line} as far as they show"
    return f"{line} as far as they show; what was reported differs"


def _identity(judgement: Judgement) -> str:
    parts = []
    if judgement.points:
        parts.append(
            f"{count(judgement.points, 'point')} of {count(len(judgement.last), 'metric')}"
        )
    if judgement.fingerprints:
        parts.append(f"{count(judgement.fingerprints, 'fingerprint')} of the weights")
    how = " as printed" if judgement.evidence == ("printed",) else ""
    return f"Identical{how}: {' and '.join(parts)}"


def _ending(ending: Ending) -> str:
    return ending_text(ending) + (f" ({ending.error})" if ending.error else "")


def _values(found: Divergence, verb: str) -> str:
    assert found.a is not None
    assert found.b is not None
    return f"{found.metric} {verb} step {found.step}: {' → '.join(numbers(found.a, found.b))}"


def _agreement(found: Divergence, shorter: str) -> str:
    parts = []
    if found.metric is not None:
        parts.append(f"{found.metric} is equal as far as {shorter} goes")
    if (step := found.last_equal_optimizer_step) is not None:
        parts.append(f"the weights are equal through optimizer step {step}")
    return ", and ".join(parts)


def _missing(judgement: Judgement, found: Divergence, sides: Sides) -> str:
    side = sides[found.a is None]
    if found.metric in judgement.only_in[found.a is None]:
        return f"Diverged: only {side} logs {found.metric}"
    return f"{found.metric} diverged at step {found.step}: only {side} has a point there"


def _weights(found: Divergence) -> str:
    step, equal = found.optimizer_step, found.last_equal_optimizer_step
    if step is None:
        return f"the saved or final tensors differ, first in {found.parameter}"
    if step == 0:
        when = "before the first step"
    elif equal in (None, step - 1):
        when = f"at optimizer step {step}"
    else:
        when = f"after optimizer step {equal}, by step {step}"
    return f"the weights first differ {when}, in {found.parameter}"


def judgement_data(judgement: Judgement) -> dict[str, Any]:
    """The keys that `diff` and `replay` share."""
    return {
        "evidence": list(judgement.evidence),
        "divergence": encode(judgement.divergence),
        "finding": judgement.finding,
        "final_model": judgement.final_model,
        "only_in": dict(zip("ab", map(list, judgement.only_in), strict=True)),
        "unjudged": encode(judgement.unjudged),
    }


def unjudged_rows(unjudged: Sequence[Unjudged], everything: bool = True) -> list[tuple[str, str]]:
    """The metrics with their last values, and why they were not judged."""
    rows = []
    for why, reason in _WHY_UNJUDGED.items():
        names = [one.metric + _last_values(one) for one in unjudged if one.why == why]
        if names:
            rows.append((", ".join(names) if everything else some_of(names), reason))
    return rows


def _last_values(one: Unjudged) -> str:
    if one.a is None and one.b is None:
        return ""
    if one.a is None or one.b is None:
        return " (newly logged)" if one.a is None else " (no longer logged)"
    return "" if repr(one.a) == repr(one.b) else f" ({' → '.join(numbers(one.a, one.b))})"


def unjudged_lines(unjudged: Sequence[Unjudged], everything: bool) -> Iterator[RenderableType]:
    if rows := unjudged_rows(unjudged, everything):
        yield heading(UNJUDGED)
        yield grid([Text.assemble(plain(names), (f": {why}", "dim"))] for names, why in rows)


def some_of(names: Sequence[str]) -> str:
    rest = len(names) - _SHOWN_NAMES
    return ", ".join(names[:_SHOWN_NAMES]) + (f" and {rest:,} more" if rest > 0 else "")


def final_values(judgement: Judgement) -> Iterator[list[Text]]:
    found = judgement.divergence
    told = found and (found.metric, found.a, found.b)
    last = [item for item in judgement.last if repr(item[1]) != repr(item[2]) and item != told]
    for name, a, b in last[:_SHOWN_METRICS]:
        yield [Text(), plain(f"{name} at the end: {' → '.join(numbers(a, b))}")]


def change_table(changes: list[Change], everything: bool) -> RenderableType:
    rows = []
    for change in changes:
        what = plain(change_text(change, everything))
        if change.cleared:
            what.append(f" ({change.cleared})", "dim")
        rows.append([Text(change.kind, "dim"), plain(change.name, "bold"), what])
        for effect in change.effects:
            name = plain(f"└ {effect.kind} {effect.name}", "dim")
            rows.append([Text(), name, plain(change_text(effect, everything), "dim")])
    return grid(rows)


def change_text(change: Change, everything: bool) -> str:
    if change.kind in ("file", "input", "seed"):
        return change.detail or ""
    missing = {"variable": "unset", "package": "not installed", "argument": "not given"}
    a, b = (
        missing.get(change.kind, "none") if value is None else value_text(value)
        for value in (change.a, change.b)
    )
    if change.kind == "argument":
        a, b = (
            "given" if value is True else text for value, text in ((change.a, a), (change.b, b))
        )
    if change.kind == "package":
        a, b = shorten_hashes(a, b)
    elif not everything:
        a, b = _around_the_difference(a, b)
    return f"{a} → {b}" + (f", {change.detail}" if change.detail else "")


def _around_the_difference(a: str, b: str) -> tuple[str, str]:
    """Of two long values, such as PATHs, the part in which they begin to differ."""
    same = next(
        (n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b))
    )
    start = max(same - _LONG_VALUE // 3, 0) if max(len(a), len(b)) > _LONG_VALUE else 0
    end = start + _LONG_VALUE
    x, y = ("…" * bool(start) + text[start:end] + "…" * (len(text) > end) for text in (a, b))
    return x, y
