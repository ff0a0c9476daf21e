"""The answer of `replay`: the verdict, the evidence, what was not restored, and the next step."""

import shlex
from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from ...analysis.variable_names import at_launch
from ...model.codec import encode
from ...model.run import Attempt
from ...model.setup import REDACTED
from ...runs.open import StoredRun
from ...text.ansi import printable
from ...workflows.replay import Replay
from ..formatting import command_text, ending_text, time_text
from .changes import (
    UNEXPLAINED,
    change_list,
    final_values,
    judgement_data,
    unjudged_lines,
    verdict_lines,
    verdict_text,
)
from .widgets import gap_lines, grid, heading, labelled_grid, plain

_SHOWN = 12
_SHOWN_GAPS = 8


def replay_data(replay: Replay) -> dict[str, Any]:
    return {
        "run": replay.run_id,
        "parent": replay.parent.run.info.id,
        "verdict": replay.verdict,
        **judgement_data(replay.judgement),
        "points": replay.judgement.points,
        "stopped": replay.was_stopped,
        "asked": encode(replay.asked),
        "unrestored": encode(replay.unrestored),
        "problem": replay.problem,
        "fix": replay.fix,
        "log": replay.log,
        "folder": replay.folder,
        "gaps": encode(replay.gaps),
    }


def replay_text(replay: Replay, *, everything: bool) -> Iterator[RenderableType]:
    run, attempt = replay.parent.run, replay.attempt
    yield verdict_text(_answer(replay), replay.verdict)
    facts = (run.label, run.info.id, time_text(attempt.started), ending_text(attempt.ending))
    rows = [[Text("run", "dim"), plain(", ".join(dict.fromkeys(facts)), "dim")]]
    if replay.run_id and replay.ending:
        ending = (
            "stopped after the steps to compare"
            if replay.was_stopped
            else ending_text(replay.ending)
        )
        rows.append([Text("replay", "dim"), plain(f"{replay.run_id}, {ending}", "dim")])
    if not replay.was_stopped:
        rows += final_values(replay.judgement)
    yield grid(rows)

    if replay.log:
        yield heading("The end of the replay's log")
        yield grid([line.expandtabs()] for line in replay.log.split("\n"))
    for title, changes in (
        ("Changed as you asked", replay.asked),
        ("Not restored", replay.unrestored),
    ):
        if changes:
            yield heading(title)
            yield from change_list(changes, _SHOWN, everything)
    if replay.is_unexplained:
        yield Text(f"\n{UNEXPLAINED}")
    yield from unjudged_lines(replay.judgement.unjudged, everything)
    yield from gap_lines(replay.gaps, None if everything else _SHOWN_GAPS)
    if replay.fix:
        yield Text.assemble("\n", ("Likely fix: ", "bold"), plain(replay.fix))
    if replay.folder:
        yield heading("To work in the rebuilt folder")
        activate = shlex.quote(f"{replay.folder}/activate")
        yield from (plain(f"  {line}") for line in (f". {activate}", command_text(replay.command)))


def _answer(replay: Replay) -> list[str]:
    if replay.problem:
        return [printable(f"Unverified: {replay.problem}")]
    if replay.ending is None:
        return ["Rebuilt, and not run"]
    if replay.verdict == "failed":
        how = replay.ending.error or f"the replay {ending_text(replay.ending)}"
        return [printable(f"Failed: {how}")]
    endings = replay.attempt.ending, replay.ending
    return verdict_lines(replay.judgement, ("the run", "the replay"), endings)


def pack_warning(stored: StoredRun, attempt: Attempt) -> Iterator[RenderableType]:
    """What a user should know before running a pack."""
    setup = attempt.setup
    yield plain(f"This runs code that {stored.run.info.user} packed, with your permissions:")
    secrets = [name for name, value in at_launch(setup).items() if REDACTED in value]
    built = [f"{p.name} ({p.url})" for p in setup.packages if p.origin in ("vcs", "local")]
    facts = {
        "command": command_text(setup.command),
        "sources": ", ".join(source.name for source in setup.sources),
        "packages": ", ".join([f"{len(setup.packages):,} in all", *built]),
        "your secrets": ", ".join(secrets),
    }
    yield labelled_grid(facts.items())
