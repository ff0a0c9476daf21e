"""The answer of `bisect`: the verdict, each cause with its evidence, and what is left open."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from ...model.codec import encode
from ...text.plural import count
from ...workflows.bisect.bisect import Bisection, Cause
from ..formatting import command_text, numbers, shorten_hashes
from .changes import change_list, final_model_text
from .diff import patch_lines
from .noise import noise_data, noise_line, within_noise_lines
from .resume import resumed_data, resumed_lines
from .search import closing, outcome_data, problem_text, trials_text
from .widgets import heading, labelled_grid, plain

_SHOWN = 12
_SHOWN_PATCH_LINES = 40


def bisection_data(answer: Bisection) -> dict[str, Any]:
    single = [cause for cause in answer.causes if len(cause.blame.changes) == 1]
    ranges = [
        {"changes": encode(cause.blame.changes), **_proof_data(cause)}
        for cause in answer.causes
        if len(cause.blame.changes) > 1
    ]
    return outcome_data(
        answer.outcome,
        good=answer.good.run.info.id,
        bad=answer.bad.run.info.id,
        causes=[{**encode(cause.blame.changes[0]), **_proof_data(cause)} for cause in single],
        ranges=ranges,
        undecided=encode(answer.undecided),
        final_model=answer.judgement.final_model,
        noise=noise_data(answer.judgement.noise),
        stop_step=answer.stop_step,
        resumed=resumed_data(answer.judgement.resumed),
        unjudged=encode(answer.unjudged),
    )


def _proof_data(cause: Cause) -> dict[str, Any]:
    blame, commit = cause.blame, cause.blame.commit
    return {
        "commit": commit and commit.hash,
        "subject": commit and commit.subject,
        "undone": bool(commit and commit.undone),
        "files": list(blame.files),
        "among": list(blame.among),
        "subjects": dict(blame.subjects),
        "needs": encode(blame.needs),
        "beside": list(cause.beside),
        "effect": encode(cause.effect),
        "final_model": cause.final_model,
        "before": cause.before,
        "after": cause.after,
        "replay": command_text(cause.replay) if cause.replay else None,
    }


def bisection_text(answer: Bisection, *, everything: bool) -> Iterator[RenderableType]:
    outcome = answer.outcome
    yield problem_text(outcome) if outcome.problem else plain(_headline(answer), "bold green")
    noise = answer.judgement.noise
    if noise and outcome.verdict == "within-noise":
        yield from map(plain, within_noise_lines(noise)[1:])
    elif noise and answer.causes:
        yield plain(noise_line(noise))
    yield from map(plain, resumed_lines(answer.judgement, ("GOOD", "BAD")))
    if line := final_model_text(answer.judgement):
        yield Text(line)
    for cause in answer.causes:
        changes = list(cause.blame.changes)
        yield heading("One or more of these") if len(changes) > 1 else Text()
        yield from change_list(changes, _SHOWN, everything)
        yield labelled_grid(
            (*_facts(cause, answer.stop_step), _trace_hint(answer, cause)), indent=4
        )
        if len(changes) == 1 and changes[0].patch:
            yield from _patch(changes[0].patch, everything)
    if answer.undecided:
        yield heading("Not ruled out")
        yield from change_list(answer.undecided, _SHOWN, everything)
    yield from closing(outcome, answer.unjudged, everything=everything)


def _headline(answer: Bisection) -> str:
    if answer.outcome.verdict == "same":
        return f"Same: {answer.bad.run.label} has the result of {answer.good.run.label}"
    if answer.outcome.verdict == "within-noise" and answer.judgement.noise:
        return within_noise_lines(answer.judgement.noise)[0]
    found = f"{count(len(answer.causes), 'cause')} among {count(answer.changes, 'change')}"
    steps = (
        f", with {answer.outcome.steps:,} steps in all"
        if answer.stop_step and answer.outcome.steps
        else ""
    )
    return f"Found {found}, in {trials_text(answer.outcome)}{steps}"


def _facts(cause: Cause, stop_step: int | None) -> Iterator[tuple[str, str | None]]:
    blame, effect = cause.blame, cause.effect
    if commit := blame.commit:
        undone = " (which GOOD has and BAD lacks)" if commit.undone else ""
        yield "commit", f"{shorten_hashes(commit.hash)[0]} {commit.subject}{undone}"
    titled = (f"{name} {blame.subjects.get(name, '')}".strip() for name in blame.among)
    yield "one of", ("; " if blame.subjects else ", ").join(shorten_hashes(*titled))
    yield "files", ", ".join(blame.files)
    if effect and repr(effect.a) != repr(effect.b):
        when = f" by step {stop_step:,}" if stop_step else ""
        yield "effect", f"{effect.metric} {' → '.join(numbers(effect.a, effect.b))}{when}"
    elif effect and stop_step:
        yield "effect", f"the run differs, but by step {stop_step:,} its metrics do not show it"
    elif effect:
        yield "effect", "the run differs along the way, but its metrics end at the same values"
    if cause.final_model == "identical":
        yield (
            "weights",
            "the final weights are the same without it",
        )
    if cause.is_data_gone:
        yield (
            "proof",
            "one run's data is gone; on today's data, its code gives the other run's result",
        )
    yield "crash", cause.error
    yield "together with", ", ".join(cause.beside)
    needs = (f"{c.name} {c.b}" if c.kind == "package" and c.b else c.name for c in blame.needs)
    yield "needs", ", ".join(shorten_hashes(*needs))
    yield "reproduce", command_text(cause.replay) if cause.replay else None
    if cause.before and cause.after:
        yield "compare", f"samerun diff {cause.before} {cause.after}"


def _trace_hint(answer: Bisection, cause: Cause) -> tuple[str, str | None]:
    """`trace` needs a step of `torch.optim` at which the weights differ."""
    divergence = answer.judgement.divergence
    has_step = divergence is not None and divergence.optimizer_step is not None
    has_step &= answer.bad.run.last.has_torch_steps and not answer.bad.run.last.trains_concurrently
    applies = has_step and cause.before and cause.after and cause.final_model != "identical"
    return "find the line", f"samerun trace {cause.before} {cause.after}" if applies else None


def _patch(patch: str, everything: bool) -> Iterator[RenderableType]:
    lines = patch.removesuffix("\n").split("\n")
    shown = lines if everything else lines[:_SHOWN_PATCH_LINES]
    yield from (Text(), patch_lines("\n".join(shown)))
    if len(shown) < len(lines):
        yield Text(f"and {count(len(lines) - len(shown), 'more line')} (--all shows them)", "dim")
