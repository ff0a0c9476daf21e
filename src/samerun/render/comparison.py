"""The parts that all comparisons of two runs have: a verdict in words, and a table of Changes."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from ..model.change import Change, Divergence, Judgement
from ..model.terminal import printable
from .terminal import count, grid, numbers, plain, shorten_hashes, value_text

VERDICT_STYLES = {
    "identical": "bold green",
    "close": "bold yellow",
    "diverged": "bold red",
    "failed": "bold red",
}
_SHOWN_METRICS = 4
_LONG_VALUE = 60


def identity_text(judgement: Judgement) -> str:
    points = f"{count(judgement.points, 'point')} of {count(len(judgement.last), 'metric')}"
    weights = f"{count(judgement.fingerprints, 'fingerprint')} of the weights"
    compared = " and ".join(
        [points] * bool(judgement.points) + [weights] * bool(judgement.fingerprints)
    )
    return f"Identical{' as printed' if judgement.evidence == ('printed',) else ''}: {compared}"


def parting_text(found: Divergence, verdict: str, sides: tuple[str, str]) -> str:
    """A line on the metrics, a line on the weights, or both."""
    lines = filter(None, (_metric_parting(found, verdict, sides), _weights_parting(found)))
    text = "\n".join(map(printable, lines))
    if verdict == "close":
        return f"Close, not identical: {text}"
    return text if found.metric is not None else f"Diverged: {text}"


def _metric_parting(found: Divergence, verdict: str, sides: tuple[str, str]) -> str | None:
    if found.metric is None:
        return None
    if found.a is None or found.b is None:
        only = sides[found.a is None]
        return (
            f"{found.metric} diverged at step {found.step}: equal until then, only {only} goes on"
        )
    how = "differs from" if verdict == "close" else "diverged at"
    return f"{found.metric} {how} step {found.step}: {' → '.join(numbers(found.a, found.b))}"


def _weights_parting(found: Divergence) -> str | None:
    step, equal = found.optimizer_step, found.last_equal_optimizer_step
    if found.parameter is None:
        return (
            None
            if equal is None
            else f"equal weights to optimizer step {equal}, then only one goes on"
        )
    if step is None:
        return f"the saved tensors differ, first in {found.parameter}"
    when = (
        f"at optimizer step {step}"
        if equal in (None, step - 1)
        else f"after optimizer step {equal}, by step {step}"
    )
    when = "before the first step" if step == 0 else when
    return f"the weights first differ {when}, in {found.parameter}"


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
