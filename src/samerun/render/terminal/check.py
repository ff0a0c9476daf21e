"""The answer of `check`: the verdict, then each source of chance with its line and its fix."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from ...analysis.chance.draws import ChanceSource
from ...model.codec import encode
from ...model.result import Noise
from ...text.ansi import printable
from ...text.plural import count
from ...workflows.check.check import Check
from .changes import unjudged_lines, verdict_lines, verdict_text
from .noise import noise_data
from .widgets import gap_lines, grid, heading, labelled_grid, plain

_WHAT_FOLLOWS = {
    "within": " replay, diff and bisect allow for such noise.",
    "chance": " That is far more than rounding, so it is not taken for noise.",
}
_SHOWN_GAPS = 8


def check_data(answer: Check) -> dict[str, Any]:
    return {
        "verdict": answer.verdict,
        "runs": list(answer.runs),
        "steps": answer.steps,
        "stopped": answer.is_partial,
        "sources": encode(answer.sources),
        "evidence": list(answer.judgement.evidence),
        "divergence": encode(answer.judgement.divergence),
        "noise": noise_data(answer.noise),
        "unjudged": encode(answer.judgement.unjudged),
        "trials": answer.trials,
        "problem": answer.problem,
        "fix": answer.fix,
        "log": answer.log,
        "gaps": encode(answer.gaps),
    }


def check_text(answer: Check, *, everything: bool) -> Iterator[RenderableType]:
    yield verdict_text(_answer(answer), answer.verdict)
    for source in answer.sources:
        yield from _source(source)
    if answer.noise and answer.noise.size:
        yield Text("\n" + _noise_text(answer.noise))
    if answer.log:
        yield heading("The end of its log")
        yield grid([line.expandtabs()] for line in answer.log.split("\n"))
    yield from unjudged_lines(answer.judgement.unjudged, everything)
    yield from gap_lines(answer.gaps, None if everything else _SHOWN_GAPS)
    if answer.fix:
        yield Text.assemble("\n", ("Next: ", "bold"), plain(answer.fix))


def _answer(answer: Check) -> list[str]:
    if answer.problem:
        return [printable(f"Unverified: {answer.problem}")]
    (first, second), sides = answer.endings, ("the first run", "another")
    details = verdict_lines(
        answer.judgement, sides, (first, second), is_measured=bool(answer.noise)
    )
    if answer.verdict == "not-repeatable":
        is_known = any(source.kind != "unknown" for source in answer.sources)
        found = f"found {count(len(answer.sources), 'source')}" if is_known else "cause unknown"
        shown = details[:2] if answer.judgement.differs else ["the files that they write differ"]
        return [f"Not repeatable: {found}, in {count(answer.trials, 'trial')}", *shown]
    length = f" of {count(answer.steps, 'step')}" if answer.steps else ""
    lines = [
        f"Repeatable: {count(len(answer.runs), 'run')}{length} gave the same result",
        details[0],
    ]
    if answer.is_partial:
        lines.append("The later steps were not run; --steps N looks further")
    return lines


def _source(source: ChanceSource) -> Iterator[RenderableType]:
    where = source.location or ""
    where = f"likely {where}" if source.is_location_a_guess else where
    yield Text.assemble("\n  ", (source.kind, "dim"), "  ", plain(where, "bold"))
    facts = ("line", source.line), ("why", source.what), ("fix", source.fix)
    yield labelled_grid(facts, indent=4)


def _noise_text(noise: Noise) -> str:
    share = "the main metric" if noise.is_size_of_a_metric else "how far the weights have moved"
    return (
        f"With all draws restored, runs are apart by {noise.size:.1g} of {share}, "
        f"at step {noise.through_step:,}.{_WHAT_FOLLOWS.get(noise.finding, '')}"
    )
