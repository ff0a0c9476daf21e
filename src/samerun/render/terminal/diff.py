"""The answer of `diff`: the verdict, the suspects, a count of the other changes, and the gaps."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from rich.console import RenderableType
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from ...model.change import Change, History
from ...model.codec import encode
from ...text.ansi import printable
from ...text.plural import count
from ...workflows.diff.diff import Diff, DiffSide
from ...workflows.noise import could_act_later
from ..formatting import command_text, ending_text, shorten_hashes, time_text
from .changes import (
    UNEXPLAINED,
    change_list,
    change_table,
    final_values,
    judgement_data,
    unjudged_lines,
    verdict_lines,
    verdict_text,
)
from .widgets import gap_lines, grid, heading, plain

_SHOWN_SUSPECTS = 25
_SHOWN_COMMITS = 5
_SHOWN_GAPS = 8
_PATCH_STYLES = {"+": Style(color="green"), "-": Style(color="red"), "@": Style(color="cyan")}


def diff_data(diff: Diff) -> dict[str, Any]:
    return {
        "a": diff.a.stored.run.info.id if diff.a.stored else diff.a.label,
        "b": diff.b.stored.run.info.id if diff.b.stored else diff.b.label,
        "verdict": diff.judgement.verdict,
        "problem": diff.judgement.problem,
        **judgement_data(diff.judgement),
        "changes": encode(diff.changes),
        "histories": encode(diff.histories),
        "gaps": encode(diff.gaps),
    }


def diff_text(diff: Diff, *, everything: bool) -> Iterator[RenderableType]:
    suspects = [change for change in diff.changes if change.suspect]
    others = [change for change in diff.changes if not change.suspect]
    if diff.judgement.verdict in ("identical", "within-noise") and not everything:
        # Any two runs differ in their seeds, and the second finds the folders of the first.
        others = [change for change in others if change.kind not in ("seed", "folder")]
    yield verdict_text(answer_lines(diff), diff.judgement.verdict)
    yield grid([_side_row("A", diff.a), _side_row("B", diff.b), *final_values(diff.judgement)])

    if diff.is_unexplained:
        yield Text(f"\n{UNEXPLAINED}")
    if suspects:
        yield heading(suspects_title(diff))
        yield from change_list(suspects, _SHOWN_SUSPECTS, everything)
    if others and everything:
        yield from (heading("Not suspects"), change_table(others, everything))
    elif others:
        if not suspects and not diff.is_unexplained:
            yield Text()
        yield Text(_count_of_others(others, after_suspects=bool(suspects)), "dim")

    for history in diff.histories:
        if everything or any(c.name.partition("/")[0] == history.name for c in suspects):
            yield from _history(history, everything)
    for patch in dict.fromkeys(_patches(diff.changes if everything else suspects)):
        yield from (Text(), patch_lines(patch))
    yield from unjudged_lines(diff.judgement.unjudged, everything)
    yield from gap_lines(diff.gaps, None if everything else _SHOWN_GAPS)


def suspects_title(diff: Diff) -> str:
    if not any(change.suspect for change in diff.changes):
        return "Changes"
    if diff.judgement.verdict == "identical":
        return "Suspects, though they did not change the results that were compared"
    if diff.judgement.verdict == "within-noise":
        return "Suspects, though no effect of theirs stands out from the noise"
    return "Suspects"


def _patches(changes: Iterable[Change]) -> Iterator[str]:
    for change in changes:
        if change.patch:
            yield change.patch
        yield from _patches(change.upstream)


def next_step(diff: Diff, references: tuple[str, str]) -> Iterator[RenderableType]:
    for title, command in next_commands(diff, references):
        yield Text.assemble("\n", (f"{title}: ", "bold"), plain(command))


def next_commands(diff: Diff, references: tuple[str, str]) -> Iterator[tuple[str, str]]:
    """What to run next, if anything, and why. `references` are what the user typed."""
    has_difference = diff.judgement.verdict == "diverged" or diff.judgement.different_outputs
    if has_difference and diff.may_be_noise and not could_act_later(diff.changes):
        yield (
            "Measure the noise, then diff again",
            command_text(("samerun", "replay", references[0])),
        )
    elif has_difference and diff.can_be_bisected:
        title = (
            "Test whether the initial random state is the cause"
            if diff.is_unexplained
            else "Prove it, or that it is noise"
            if diff.may_be_noise
            else "Prove it"
        )
        yield title, command_text(("samerun", "bisect", *references))


def answer_lines(diff: Diff) -> list[str]:
    if diff.a.stored is not None and diff.b.stored is not None:
        endings = diff.a.attempt.ending, diff.b.attempt.ending
        return verdict_lines(diff.judgement, ("A", "B"), endings)
    between = printable(f"from {diff.a.label} to {diff.b.label}")
    if suspects := sum(change.suspect for change in diff.changes):
        return [f"{count(suspects, 'change')} {between} could alter a result"]
    if any(gap.could_hide_a_change for gap in diff.gaps):
        return [f"No suspect was found {between}, but the gaps below could alter a result"]
    return [f"No change {between} could alter a result"]


def _side_row(letter: str, side: DiffSide) -> list[Text]:
    if side.stored is None:
        return [Text(letter, "dim"), plain(side.label, "dim")]
    ending = side.attempt.ending
    parts = [
        side.label,
        side.stored.run.info.id,
        time_text(side.attempt.started),
        ending_text(ending),
    ]
    return [
        Text(letter, "dim"),
        plain(", ".join(filter(None, dict.fromkeys([*parts, ending.error]))), "dim"),
    ]


def _count_of_others(others: list[Change], *, after_suspects: bool) -> str:
    kinds = ", ".join(count(n, kind) for kind, n in Counter(c.kind for c in others).most_common())
    subject = count(len(others), "other change" if after_suspects else "change")
    verb = "is not a suspect" if len(others) == 1 else "are not suspects"
    return f"{subject} {verb}: {kinds} (--all shows why)"


def _history(history: History, everything: bool) -> Iterator[RenderableType]:
    commits = history.commits if everything else history.commits[:_SHOWN_COMMITS]
    a, b, *hashes = shorten_hashes(history.a, history.b, *(commit.hash for commit in commits))
    title = Text.assemble("\n", plain(history.name, "bold"), f" moved from {a} to {b}")
    yield title if commits else title.append("; the commits in between are not available", "dim")
    rows = [
        [Text(short, "yellow"), plain(commit.subject + (" (only in A)" if commit.undone else ""))]
        for short, commit in zip(hashes, commits, strict=True)
    ]
    if len(commits) < len(history.commits) or history.cut:
        rows.append([Text("…"), Text("and more", "dim")])
    if rows:
        yield grid(rows)


def patch_lines(patch: str) -> Segments:
    """A coloured patch. Its lines are neither wrapped nor cut off, and keep their tabs."""
    segments: list[Segment] = []
    for line in patch.removesuffix("\n").split("\n"):
        text = "\t".join(map(printable, line.split("\t")))
        segments += Segment(text, _PATCH_STYLES.get(line[:1])), Segment.line()
    return Segments(segments)
