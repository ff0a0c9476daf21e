"""Why two runs differ, or how the present differs from a run."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..analysis.changes import find_changes, reports
from ..analysis.divergence import judge
from ..analysis.flops import incomparable
from ..analysis.weights import compare_weights, with_weights
from ..model.change import DEFAULT_RTOL, Change, History, Judgement
from ..model.errors import FormatError, SamerunError, reason
from ..model.gap import Gap
from ..model.manifest import File
from ..model.report import Report
from ..model.run import Attempt
from ..model.setup import REDACTED
from ..probes.project import find_store
from ..probes.redaction import Redactor
from ..probes.variables import inherited_variables
from ..store.catalog import find_run
from ..store.files import read_whole
from ..store.objects import Objects
from . import history
from .environment import active_python, report_of, report_of_run
from .metrics import series_of_all_ranks
from .present import present_of
from .runs import Stored, open_run, unpacked
from .saved_report import read_report
from .weights import weights_of

NOW = "now"
#: No patch is made of a larger file, nor, unless patches were asked for, of more files than this.
MAX_PATCH_BYTES = 1024 * 1024
_MAX_UNASKED_TEXTS = 400


class Side(NamedTuple):
    """`stored` is None for the present, and for a report."""

    label: str
    attempt: Attempt
    stored: Stored | None


class Diff(NamedTuple):
    a: Side
    b: Side
    judgement: Judgement
    changes: list[Change]
    histories: list[History]
    gaps: list[Gap]

    @property
    def has_findings(self) -> bool:
        """Whether there is a suspect or a divergence."""
        return self.judgement.verdict == "diverged" or any(c.suspect for c in self.changes)


def diff(
    a: str,
    b: str,
    *,
    patches: bool = False,
    rtol: float = DEFAULT_RTOL,
    scrape: Iterable[str] = (),
    ignore_metrics: Iterable[str] = (),
) -> Diff:
    if a == NOW:
        raise SamerunError("`now` can only come second, as in `samerun diff last now`")
    redactor = Redactor()
    redactor.variables(inherited_variables())  # So that patches hide the secrets known here.
    a, b = unpacked(a), unpacked(b)
    if _is_file(a) or _is_file(b):
        return _diff_reports(a, b, redactor)
    first, gaps = open_run(a), list[Gap]()
    if b == NOW:
        sides = _side(first), Side(NOW, present_of(first, redactor), None)
        judgement = Judgement("unverified")
    else:
        second = open_run(b)
        sides = _side(first, second), _side(second, first)
        # A name that either run was told to scrape is looked for in both.
        rules = [*scrape, *(r for s in (first, second) for t in s.run.attempts for r in t.scrape)]
        judgement = _judge((first, second), gaps, rules, list(ignore_metrics), rtol)

    texts = _Texts(sides, redactor, gaps, None if patches else _MAX_UNASKED_TEXTS)
    diverged = judgement.verdict in ("diverged", "close")
    changes = find_changes(sides[0].attempt, sides[1].attempt, texts.read, diverged=diverged)
    gaps += incomparable(sides[0].attempt.setup.flops, sides[1].attempt.setup.flops)
    moves = list(history.histories(sides[0].attempt, sides[1].attempt, redactor))
    changes = [
        _with_patch(c, moves, redactor) if patches else c._replace(patch=None) for c in changes
    ]
    gaps = [*judgement.gaps, *gaps, *_gaps_of(*sides)]
    if diverged and all(change.kind == "seed" for change in changes if change.suspect):
        gaps += _blind_spots(sides[1].attempt)
    return Diff(*sides, judgement, changes, [move for move, _ in moves], list(dict.fromkeys(gaps)))


def _judge(
    runs: tuple[Stored, Stored], gaps: list[Gap], rules: list[str], ignore: list[str], rtol: float
) -> Judgement:
    a, b = (series_of_all_ranks(stored, gaps, rules, ignore) for stored in runs)
    endings = runs[0].run.last.ending, runs[1].run.last.ending
    judgement = judge((a, b), endings, rtol)
    if len({len(stored.run.attempts) for stored in runs}) > 1:
        if any(any(weights_of(stored, stored.run.last, []).values()) for stored in runs):
            gaps.append(
                Gap(
                    "weights",
                    "weights",
                    "not compared, since steps count from each attempt's start",
                )
            )
        return judgement
    ours, theirs = (weights_of(stored, stored.run.last, gaps) for stored in runs)
    is_running = any(ending.status == "running" for ending in endings)
    weights = compare_weights(ours, theirs, to_the_end=not is_running)
    return with_weights(judgement, weights, is_running=is_running)


def _is_file(reference: str) -> bool:
    """A file that happens to have a run's name does not hide the run, unless given as a path."""
    if reference == NOW or not os.path.exists(reference) or os.path.isdir(reference):
        return False
    with contextlib.suppress(SamerunError):
        return "/" in reference or not find_run(find_store(), reference)
    return True


def _diff_reports(a: str, b: str, redactor: Redactor) -> Diff:
    """Where a side is a saved `env --json`, the other too is taken as a report."""

    def report(reference: str) -> Report:
        if reference == NOW:
            return report_of(active_python())
        return (
            read_report(reference)
            if _is_file(reference)
            else report_of_run(open_run(reference).run.last)
        )

    old, new = report(a), report(b)
    sides = Side(a, reports.as_attempt(old), None), Side(b, reports.as_attempt(new), None)
    moves = [move for move, _ in history.histories(sides[0].attempt, sides[1].attempt, redactor)]
    gaps = list(dict.fromkeys(_gaps_of(*sides)))
    return Diff(*sides, Judgement("unverified"), reports.find_changes(old, new), moves, gaps)


def _side(stored: Stored, other: Stored | None = None) -> Side:
    run = stored.run
    label = run.info.id if other and other.run.label == run.label else run.label
    return Side(label, run.last, stored)


def _gaps_of(a: Side, b: Side) -> list[Gap]:
    """Each run's own gaps weaken the answer too."""
    shared = set(a.attempt.gaps) & set(b.attempt.gaps)
    gaps = [
        gap if gap in shared else gap._replace(what=f"{gap.what} (in {side.label})")
        for side in (a, b)
        for gap in side.attempt.gaps
    ]
    sampled = {item.path for side in (a, b) for item in side.attempt.setup.inputs if item.sampled}
    why = "it is large, so only samples of it were compared"
    return gaps + [Gap("input", f"input {path}", why) for path in sorted(sampled)]


def _blind_spots(attempt: Attempt) -> Iterator[Gap]:
    """They hold for many runs, and are worth saying where nothing else explains a divergence."""
    setup = attempt.setup
    names = [name for name, value in setup.variables.items() if REDACTED in value]
    names += [name for name, value in setup.config.items() if REDACTED in str(value)]
    names += ["the command"] * any(REDACTED in word for word in setup.command)
    if names:
        yield Gap("secret", ", ".join(names), "redacted values cannot be compared")
    if attempt.start_number:
        yield Gap(
            "unseen-input",
            "files read before `samerun.start`",
            "not seen; name them with `inputs=`",
        )


def _with_patch(
    change: Change, moves: list[tuple[History, str | None]], redactor: Redactor
) -> Change:
    for move, folder in moves:
        if change.kind == "package" and change.name == move.name and folder:
            return change._replace(patch=history.patch_of(move, folder, redactor))
    return change


class _Texts:
    """Reads files for patches, with their secrets masked."""

    def __init__(
        self, sides: tuple[Side, Side], redactor: Redactor, gaps: list[Gap], budget: int | None
    ) -> None:
        self._objects: list[Objects | None] = [
            s.stored.objects if s.stored else None for s in sides
        ]
        self._redactor, self._gaps, self._budget = redactor, gaps, budget

    def read(self, side: int, path: str, file: File) -> str | None:
        if self._budget is not None:
            self._budget -= 1
        objects = self._objects[side]
        if not file.kept or file.size > MAX_PATCH_BYTES or (self._budget or 0) < 0:
            return None
        try:
            if objects:
                content = objects.get(file.hash)
            else:
                content = (
                    os.fsencode(os.readlink(path)) if file.kind == "link" else read_whole(path)
                )
        except (OSError, FormatError) as error:
            self._gaps.append(Gap("source", f"the content of {path}", reason(error)))
            return None
        return (
            None
            if b"\0" in content
            else self._redactor.text(content.decode("utf-8-sig", "replace"))
        )
