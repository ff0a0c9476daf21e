"""The parts that `diff`, `replay` and `bisect` share: a verdict in words, and changes."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from ...analysis.changes.data_folders import joined_by_folder
from ...model.change import Change
from ...model.codec import encode
from ...model.paths import path_and_parents
from ...model.result import Divergence, Hyperparameter, Judgement, Unjudged
from ...model.run import Ending
from ...text.ansi import printable
from ...text.plural import abbreviated_list, count
from ..formatting import ending_text, numbers, shorten_hashes, value_text
from .noise import noise_data, noise_line, within_noise_lines
from .resume import resumed_data, resumed_lines
from .widgets import grid, heading, plain, shortened

UNEXPLAINED = "No recorded change explains the difference. The gaps below could."
VERDICT_STYLES = {
    "identical": "bold green",
    "within-noise": "bold green",
    "repeatable": "bold green",
    "not-repeatable": "bold red",
    "close": "bold yellow",
    "diverged": "bold red",
    "failed": "bold red",
}
_SHOWN_METRICS = 4
_SHOWN_UPSTREAM = 5
_SHOWN_EFFECTS = 10
_LONG_VALUE = 60
UNJUDGED = "Differs, and was not judged"
FINAL_MODELS = {
    "identical": "Final model: identical weights",
    "different": "Final model: different weights",
}
_FIRST_PARTS = {
    "optimizer-state": "the optimizer's state first differs",
    "hyperparameters": "the hyperparameters first differ",
    "batch": "the batch first differs",
    "random-state": "the random state first differs",
    "gradients": "the gradients first differ",
}
_WHY_UNJUDGED = {
    "undecided": "it may measure time or memory; use --ignore-metric if it does, and "
    "--judge-metric if not",
    "not-in-suite": "not among the suite's metrics (the values are from one seed)",
    "reporting": "the two runs do not report it in the same way",
    "deduplicated": "Ray showed only some of its lines; set RAY_DEDUP_LOGS=0",
    "sparse": "logged at different intervals, with too few points to compare; log both at the "
    "same interval, or replay one whole if it logs every so many seconds",
    "timer": "logged at other steps in every run, as by a timer; the weights are equal",
    "interval": "logged at different intervals; the points that can be compared agree",
    "printed": "printed, but not read as a metric; use --scrape to judge it",
    "output": "written with other bytes, if only in a time stamp or a path",
    "resumed": "logged only before the checkpoint, or computed over the steps after it alone",
    "ignored": "left out by --ignore-metric",
    "measurement": "measures time or memory; use --judge-metric to judge it",
}

#: What to call runs A and B.
SideNames = tuple[str, str]


def verdict_lines(
    judgement: Judgement,
    sides: SideNames,
    endings: tuple[Ending, Ending],
    *,
    is_measured: bool = False,
) -> list[str]:
    """The verdict, then where the weights differ, what only one run logs, and the final model.

    With `is_measured`, the caller goes on to say how large the difference is.
    """
    divergence, verdict = judgement.divergence or Divergence(), judgement.verdict
    if verdict == "unverified":
        lines = [f"Unverified: {judgement.problem}"]
    elif verdict == "identical":
        lines = [_identical_text(judgement)]
    elif verdict == "within-noise" and judgement.noise:
        lines = within_noise_lines(judgement.noise)
    elif judgement.finding == "ending":
        a, b = (
            f"{side} {_ending_with_error(ending)}"
            for side, ending in zip(sides, endings, strict=True)
        )
        lines = [f"The runs diverged in how they ended: {a}, and {b}"]
        if judgement.longer is not None:
            lines.append(_agreement_text(divergence, sides[1 - judgement.longer]))
    elif judgement.finding == "longer":
        longer, shorter = sides[::-1] if judgement.longer else sides
        lines = [
            f"{longer.capitalize()} only goes on longer: {_agreement_text(divergence, shorter)}"
        ]
    elif verdict == "close":
        lines = [f"Close, not identical: {_values_text(divergence, 'differs from')}"]
    elif judgement.finding == "weights":
        lines = [f"Diverged: {_weights_text(divergence)}"]
        if judgement.points and not (judgement.noise or is_measured):
            lines.append("how far apart they are is unknown: they are compared by checksum")
    elif judgement.finding == "missing":
        lines = [_missing_text(judgement, divergence, sides)]
    else:
        lines = [_values_text(divergence, "diverged at")]
    if divergence.parameter is not None and judgement.finding != "weights":
        lines.append(_weights_text(divergence))
    is_explained = verdict == "diverged" and judgement.finding in ("value", "weights")
    # Noise alters the gradients from the first step on, and may alter a computed initialisation.
    noise = judgement.noise
    is_noisy_start = divergence.first == "initial-weights" and noise and noise.part == "metrics"
    is_noise = (divergence.first == "gradients" or is_noisy_start) and (
        noise and noise.finding != "exact"
    )
    if is_explained and not is_noise and (cause := _first_part_text(divergence)):
        lines[:1] = f"Diverged: {cause}", lines[0].removeprefix("Diverged: ")
    lines += resumed_lines(judgement, sides)
    for side, names in zip(sides, judgement.only_in, strict=True):
        if names and (names != (divergence.metric,) or judgement.finding != "missing"):
            lines.append(f"only {side} logs {abbreviated_list(names)}")
    lines += noise_line(judgement.noise), final_model_text(judgement)
    return [printable(line) for line in lines if line]


def verdict_text(lines: list[str], verdict: str) -> Text:
    answer, *details = lines
    return Text("\n").join([Text(answer, VERDICT_STYLES.get(verdict, "bold")), *map(Text, details)])


def final_model_text(judgement: Judgement) -> str:
    if judgement.final_model is None:
        return ""
    line = FINAL_MODELS[judgement.final_model]
    has_other_interval = any(one.why in ("interval", "timer") for one in judgement.unjudged)
    if not judgement.is_training_same or not (judgement.differs or has_other_interval):
        return line
    line += ". Training is the same as far as the weights show"
    if judgement.finding == "value":
        return f"{line}; the difference may be in evaluation or in logging"
    if judgement.finding == "ending":
        return line
    return f"{line}; the runs differ in what they logged"


def _identical_text(judgement: Judgement) -> str:
    parts = []
    if judgement.points:
        parts.append(
            f"{count(judgement.points, 'point')} of {count(len(judgement.last), 'metric')}"
        )
    if judgement.fingerprints:
        parts.append(f"{count(judgement.fingerprints, 'fingerprint')} of the weights")
    if judgement.outputs:
        parts.append(count(judgement.outputs, "output"))
    how = " as printed" if judgement.evidence == ("printed",) else ""
    return f"Identical{how}: {' and '.join(parts)}"


def _ending_with_error(ending: Ending) -> str:
    return ending_text(ending) + (f" ({ending.error})" if ending.error else "")


def _values_text(divergence: Divergence, verb: str) -> str:
    assert divergence.a is not None
    assert divergence.b is not None
    values = " → ".join(numbers(divergence.a, divergence.b))
    earlier = divergence.earlier_at_step
    again = f", after {count(earlier, 'equal point')} at that step" if earlier else ""
    return f"{divergence.metric} {verb} step {divergence.step}{again}: {values}"


def _agreement_text(divergence: Divergence, shorter: str) -> str:
    parts = []
    if divergence.metric is not None:
        parts.append(f"{divergence.metric} is equal as far as {shorter} goes")
    if (step := divergence.last_equal_optimizer_step) is not None:
        parts.append(f"the weights are equal through optimizer step {step}")
    return ", and ".join(parts)


def _missing_text(judgement: Judgement, divergence: Divergence, sides: SideNames) -> str:
    index = 1 if divergence.a is None else 0
    side = sides[index]
    if divergence.metric in judgement.only_in[index]:
        return f"Diverged: only {side} logs {divergence.metric}"
    return f"{divergence.metric} diverged at step {divergence.step}: only {side} has a point there"


def _weights_text(divergence: Divergence) -> str:
    step, equal = divergence.optimizer_step, divergence.last_equal_optimizer_step
    if step is None:
        return f"the saved or final tensors differ, first in {divergence.parameter}"
    if step == 0:
        when = "before the first step"
    elif equal in (None, step - 1):
        when = f"at optimizer step {step}"
    else:
        when = f"after optimizer step {equal}, by step {step}"
    tensors = "buffers" if divergence.first == "buffers" else "weights"
    return f"the {tensors} first differ {when}, in {divergence.parameter}"


def _first_part_text(divergence: Divergence) -> str | None:
    """What differed before the weights did, if anything is known to have."""
    step, equal = divergence.first_step, divergence.last_equal_optimizer_step
    if divergence.first == "initial-weights":
        return "the initial weights differ"
    if step is None or (subject := _FIRST_PARTS.get(divergence.first or "")) is None:
        return None
    when = f"at step {step}" if equal is None or step <= equal + 1 else f"by step {step}"
    values = list(map(_hyperparameter_text, divergence.hyperparameters))
    when += "" if divergence.first == "optimizer-state" else " of the optimizer"
    return f"{subject} {when}" + (f": {abbreviated_list(values)}" if values else "")


def _hyperparameter_text(one: Hyperparameter) -> str:
    are_floats = isinstance(one.a, float) and isinstance(one.b, float)
    a, b = numbers(one.a, one.b) if are_floats else (one.a, one.b)
    return f"{one.name} {a} → {b}"


def judgement_data(judgement: Judgement) -> dict[str, Any]:
    """The JSON keys that `diff` and `replay` share."""
    return {
        "evidence": list(judgement.evidence),
        "divergence": encode(judgement.divergence),
        "finding": judgement.finding,
        "final_model": judgement.final_model,
        "noise": noise_data(judgement.noise),
        "resumed": resumed_data(judgement.resumed),
        "only_in": dict(zip("ab", map(list, judgement.only_in), strict=True)),
        "unjudged": encode(judgement.unjudged),
    }


def unjudged_rows(unjudged: Sequence[Unjudged], everything: bool = True) -> list[tuple[str, str]]:
    """For each reason not to judge a metric: the metrics with their last values, and the reason."""
    rows = []
    for why, reason in _WHY_UNJUDGED.items():
        names = [one.metric + _last_values(one) for one in unjudged if one.why == why]
        if why == "output" and len(names) > 1:
            names = _with_their_folder_once(names)
        if names:
            rows.append((", ".join(names) if everything else abbreviated_list(names), reason))
    return rows


def _with_their_folder_once(paths: list[str]) -> list[str]:
    around = path_and_parents(os.path.dirname(paths[0]))
    folder = next((f for f in around if all(path.startswith(f"{f}/") for path in paths)), "")
    if "/" not in folder.strip("/"):  # It is too short to be in the way.
        return paths
    first, *rest = (path.removeprefix(f"{folder}/") for path in paths)
    return [f"in {folder}: {first}", *rest]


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


def final_values(judgement: Judgement) -> Iterator[list[Text]]:
    """A row for each of the first few metrics whose last values differ."""
    divergence = judgement.divergence
    reported = divergence and (divergence.metric, divergence.a, divergence.b)
    last = [item for item in judgement.last if repr(item[1]) != repr(item[2]) and item != reported]
    unjudged = {one.metric for one in judgement.unjudged}  # They have a list of their own.
    for name, a, b in [item for item in last if item[0] not in unjudged][:_SHOWN_METRICS]:
        yield [Text(), plain(f"{name} at the end: {' → '.join(numbers(a, b))}")]


def change_table(changes: Sequence[Change], everything: bool) -> RenderableType:
    rows: list[list[RenderableType]] = []
    for change in changes:
        what = plain(change_text(change, everything))
        if change.cleared:
            what.append(f" ({change.cleared})", "dim")
        rows.append([Text(change.kind, "dim"), plain(change.name, "bold"), what])
        effects, more = shortened(change.effects, None if everything else _SHOWN_EFFECTS, 0)
        for effect in effects:
            name = plain(f"└ {effect.kind} {effect.name}", "dim")
            rows.append([Text(), name, plain(change_text(effect, everything), "dim")])
        rows += ([Text(), line, Text()] for line in more)
        rows += _upstream_rows(change, everything)
    return grid(rows)


def _upstream_rows(
    change: Change, everything: bool, indent: str = ""
) -> Iterator[list[RenderableType]]:
    """The runs that wrote the two sides of an input, and the suspects between them."""
    if not change.written_by:
        return
    writers = " → ".join(change.written_by)
    if not change.upstream:
        writers += ", with no suspect between them"
    yield [Text(), plain(f"{indent}└ written by", "dim"), plain(writers, "dim")]
    shown = shortened(change.upstream, None if everything else _SHOWN_UPSTREAM)[0]
    for cause in shown:
        name = Table.grid(padding=(0, 1))  # A long name is wrapped beside its branch.
        name.add_column(no_wrap=True)
        name.add_column(overflow="fold")
        name.add_row(plain(f"{indent}  └ {cause.kind}"), plain(cause.name))
        yield [Text(), name, plain(change_text(cause, everything))]
        yield from _upstream_rows(cause, everything, f"{indent}    ")
    if more := len(change.upstream) - len(shown):
        yield [Text(), plain(f"{indent}  └ and {more:,} more", "dim"), Text()]


def change_list(
    changes: Sequence[Change], limit: int, everything: bool
) -> Iterator[RenderableType]:
    """A table of the first `limit` changes and a count of the rest, unless all are wanted."""
    shown, more = (changes, []) if everything else shortened(joined_by_folder(changes), limit)
    yield from (change_table(shown, everything), *more)


def change_text(change: Change, everything: bool) -> str:
    if change.kind in ("file", "cell", "input", "listing", "seed"):
        return change.detail or ""
    if change.kind == "config" and change.a is None and change.b is None and change.detail:
        return f"none, {change.detail}"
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
    """Cut two long values, such as PATHs, down to the part where they begin to differ."""
    same = len(os.path.commonprefix([a, b]))  # noqa: RUF071
    start = max(same - _LONG_VALUE // 3, 0) if max(len(a), len(b)) > _LONG_VALUE else 0
    end = start + _LONG_VALUE

    def excerpt(text: str) -> str:
        return ("…" if start else "") + text[start:end] + ("…" if len(text) > end else "")

    return excerpt(a), excerpt(b)
