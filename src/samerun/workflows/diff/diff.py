"""Why two runs differ, or how the present differs from a run."""

import contextlib
import functools
import os
from collections.abc import Iterable

from ...analysis.blind_spots import blind_spots
from ...analysis.changes import env_reports, find_changes
from ...analysis.changes.kinds.seeds import can_be_repeated, unseeded_gaps
from ...analysis.changes.pair import SetupPair
from ...analysis.replayable import is_runnable
from ...analysis.results.compare import compare_results
from ...analysis.results.flops import incomparable
from ...analysis.results.noise.judge import NoiseTest
from ...analysis.results.resume import aligned
from ...analysis.used_code import UsedCode
from ...environments.active import active_python
from ...git import history
from ...model.change import Change, History
from ...model.content import DIFFERENT
from ...model.env_report import EnvReport
from ...model.errors import FormatError, SamerunError, reason
from ...model.gap import Gap
from ...model.manifest import File
from ...model.named_tuple import NamedTuple
from ...model.progress import SILENT, Progress
from ...model.result import ComparisonRules, Judgement, Noise
from ...model.run import FINISHED, PRESENT, Attempt
from ...probes.project import find_store
from ...redaction.redactor import Redactor
from ...runs.lineage import Lineage, Use
from ...runs.open import StoredRun, files_in, open_run, read_run, unpacked
from ...runs.other_numbers import with_other_printed
from ...runs.result import result_of, used_code_of
from ...runs.timings import TimingClassifier
from ...scanning.scanner import SecretScanner
from ...store.catalog import find_run
from ...store.files import read_whole
from ...store.objects import ObjectStore
from ...store.store import Store
from ..env.report import build_report, build_run_report
from ..env.saved_report import read_report
from ..noise import could_act_later, is_worth_measuring, stored_repeats
from .now import current_attempt
from .upstream import Reader, UpstreamSearch

NOW = "now"
#: No patch is made of a larger file, nor, unless patches were asked for, of more files than this.
MAX_PATCH_BYTES = 1024 * 1024
_MAX_UNASKED_TEXTS = 400
_DEFAULTS = ComparisonRules()


class DiffSide(NamedTuple):
    """`stored` is None for the present, and for a report."""

    label: str
    attempt: Attempt
    stored: StoredRun | None


class Diff(NamedTuple):
    a: DiffSide
    b: DiffSide
    judgement: Judgement
    changes: list[Change]
    histories: list[History]
    gaps: list[Gap]
    #: False if a run is known to have drawn from a seed that is not on record.
    can_be_repeated: bool = True

    @property
    def has_findings(self) -> bool:
        """Whether there is a suspect or a divergence."""
        return self.judgement.verdict == "diverged" or any(c.suspect for c in self.changes)

    @property
    def is_unexplained(self) -> bool:
        return self.judgement.differs and not any(c.could_explain for c in self.changes)

    @property
    def may_be_noise(self) -> bool:
        return self.judgement.noise is not None and self.judgement.noise.finding == "unsettled"

    @property
    def can_be_bisected(self) -> bool:
        """Whether both runs can be run again, and a Trial can apply what may have done it."""
        if self.is_unexplained:
            changes = [change for change in self.changes if change.kind == "seed"]
        else:
            changes = [change for change in self.changes if change.could_explain]
        are_runnable = all(is_runnable(side.attempt) for side in (self.a, self.b))
        # A seed that differs with no cause came from a clock or the like, and would differ again.
        are_seeds_known = all(change.all_edits for change in changes if change.kind == "seed")
        are_steady = self.can_be_repeated and are_seeds_known
        return are_runnable and are_steady and any(change.all_edits for change in changes)


def diff(
    a: str,
    b: str,
    *,
    patches: bool = False,
    scrape: Iterable[str] = (),
    rules: ComparisonRules = _DEFAULTS,
    progress: Progress = SILENT,
) -> Diff:
    if a == NOW:
        raise SamerunError("`now` can only come second, as in `samerun diff last now`")
    redactor = SecretScanner()
    a, b = unpacked(a), unpacked(b)
    if _is_file(a) or _is_file(b):
        return _diff_reports(a, b, redactor)
    first, gaps = open_run(a), list[Gap]()
    if b == NOW:
        sides = _side(first), DiffSide(NOW, current_attempt(first, redactor, progress), None)
        judgement, pair = Judgement("unverified"), None
    else:
        second = open_run(b)
        sides = _side(first, second), _side(second, first)
        pair = _RunPair((first, second), scrape, rules)
        judgement = pair.judgement

    sides = _with_listed_files(*sides)
    old, new = (side.attempt for side in sides)
    code, finder = _used_code(sides), _ChangeFinder(redactor, gaps, patches)
    changes = finder.find(sides, judgement, code)
    if pair and is_worth_measuring(judgement):
        judgement = judgement.with_noise(pair.noise(changes))
    if judgement.verdict == "within-noise":  # Some are suspects only where the results differ.
        changes = _ChangeFinder(redactor, gaps, patches).find(sides, judgement, code)
    changes = finder.with_upstream(changes, sides)
    gaps += unseeded_gaps(old.setup, code) if b == NOW else ()
    gaps += incomparable(old.setup.flops, new.setup.flops)
    moves = list(history.find_histories(old.setup, new.setup, redactor))
    changes = [_with_patch(c, moves, redactor) if patches else _without_patch(c) for c in changes]
    own = _gaps_of(*sides)
    # One of a single run is given with that run's name.
    gaps += (gap for gap in judgement.gaps if gap not in (*old.gaps, *new.gaps))
    found = Diff(
        *sides,
        judgement,
        changes,
        [move for move, _ in moves],
        [*gaps, *own],
        can_be_repeated=all(can_be_repeated(side.setup, code) for side in (old, new)),
    )
    if found.is_unexplained:
        found.gaps.extend(blind_spots(old.setup, new.setup))
        found.gaps.sort(key=lambda gap: not gap.could_hide_a_change)
    return found._replace(gaps=list(dict.fromkeys(found.gaps)))


class _ChangeFinder:
    def __init__(self, redactor: Redactor, gaps: list[Gap], patches: bool) -> None:
        self._redactor, self._gaps = redactor, gaps
        self._budget = None if patches else _MAX_UNASKED_TEXTS

    def find(
        self, sides: tuple[DiffSide, DiffSide], judgement: Judgement, code: tuple[UsedCode, ...]
    ) -> list[Change]:
        texts = _Texts(sides, self._redactor, self._gaps, self._budget)
        old, new = (side.attempt for side in sides)
        return find_changes(
            SetupPair.of(
                old,
                new,
                judgement=judgement,
                code=code,
                read_text=texts.read,
                mask=self._redactor.text,
            )
        )

    def with_upstream(
        self, changes: list[Change], sides: tuple[DiffSide, DiffSide]
    ) -> list[Change]:
        """The present is looked up in the store of the run that it is held against."""
        folders = [side.stored.folder for side in sides if side.stored]
        lineage_of = functools.cache(lambda store: Lineage(Store(store)))
        a, b = (
            Reader(
                side.attempt,
                side.stored.objects if side.stored else None,
                lineage_of(Store.of_run(folder).path),
            )
            for side, folder in zip(sides, (folders[0], folders[-1]), strict=True)
        )
        return UpstreamSearch(self._between_writers).explain(changes, (a, b))

    def _between_writers(self, a: Use, b: Use) -> tuple[list[Change], tuple[Attempt, Attempt]]:
        def side(use: Use) -> DiffSide:
            stored = read_run(use.stored.folder)
            return DiffSide(stored.run.label, stored.run.attempt(use.attempt.number), stored)

        sides = _with_listed_files(side(a), side(b))
        changes = self.find(sides, Judgement("diverged"), _used_code(sides))
        return changes, (sides[0].attempt, sides[1].attempt)


def _used_code(sides: tuple[DiffSide, DiffSide]) -> tuple[UsedCode, ...]:
    return tuple(used_code_of(side.stored, side.attempt) for side in sides if side.stored)


def _with_listed_files(a: DiffSide, b: DiffSide) -> tuple[DiffSide, DiffSide]:
    """Fills in the files of the folders that both have, and that differ."""
    old, new = ({item.path: item for item in side.attempt.setup.inputs} for side in (a, b))
    paths = {path for path in old.keys() & new.keys() if old[path].match(new[path]) in DIFFERENT}

    def filled(side: DiffSide) -> DiffSide:
        if side.stored is None:
            return side
        inputs = tuple(
            item._replace(listed_files=files_in(item, side.stored.objects))
            if item.path in paths
            else item
            for item in side.attempt.setup.inputs
        )
        setup = side.attempt.setup._replace(inputs=inputs)
        return side._replace(attempt=side.attempt._replace(setup=setup))

    return filled(a), filled(b)


class _RunPair:
    """A name that either run was told to scrape is looked for in both."""

    def __init__(
        self, runs: tuple[StoredRun, StoredRun], scrape: Iterable[str], rules: ComparisonRules
    ) -> None:
        own = (
            rule for one in runs for attempt in one.run.attempts for rule in attempt.setup.scrape
        )
        self._runs, self._scrape, self._rules = runs, (*scrape, *own), rules
        results = result_of(runs[0], self._scrape), result_of(runs[1], self._scrape)
        self._results = TimingClassifier(rules, self._scrape).classify(runs, results)
        judgement = compare_results(*self._results, rules)
        self.judgement = with_other_printed(judgement, runs, results, rules)

    def noise(self, changes: list[Change]) -> Noise | None:
        """By the repeats in the store. None if the difference cannot be noise."""
        a, b, resumed, _ = aligned(*self._results)
        test = NoiseTest(a, b, self._rules, has_suspects=could_act_later(changes))
        if not test.could_be_noise:
            return None
        for side, repeat in stored_repeats(self._runs, self._rules, self._scrape):
            if not (resumed and resumed.is_one_sided):
                test.add(side, repeat)
            elif not repeat.start.is_resume:  # Any other has none of the noise before it began.
                test.add(side, aligned(repeat, self._results[resumed.side == "b"]).a)
        noise = test.settle()
        first = self.judgement.divergence and self.judgement.divergence.first
        return noise if noise.repeats or first != "hyperparameters" else None


def _is_file(reference: str) -> bool:
    """A file that happens to have a run's name does not hide the run, unless given as a path."""
    if reference == NOW or not os.path.exists(reference) or os.path.isdir(reference):
        return False
    with contextlib.suppress(SamerunError):
        return "/" in reference or not find_run(find_store(), reference)
    return True


def _diff_reports(a: str, b: str, redactor: Redactor) -> Diff:
    """Where a side is a saved `env --json`, the other too is taken as a report."""

    def report(reference: str) -> EnvReport:
        if reference == NOW:
            return build_report(active_python())
        return (
            read_report(reference)
            if _is_file(reference)
            else build_run_report(open_run(reference).run.last)
        )

    def side(label: str, report: EnvReport) -> DiffSide:
        setup = env_reports.setup_of(report)
        return DiffSide(label, Attempt(PRESENT, None, FINISHED, setup, gaps=report.gaps), None)

    old, new = report(a), report(b)
    sides = side(a, old), side(b, new)
    found = history.find_histories(sides[0].attempt.setup, sides[1].attempt.setup, redactor)
    moves = [move for move, _ in found]
    gaps = list(dict.fromkeys(_gaps_of(*sides)))
    return Diff(*sides, Judgement("unverified"), env_reports.find_changes(old, new), moves, gaps)


def _side(stored: StoredRun, other: StoredRun | None = None) -> DiffSide:
    run = stored.run
    label = run.info.id if other and other.run.label == run.label else run.label
    return DiffSide(label, run.last, stored)


def _gaps_of(a: DiffSide, b: DiffSide) -> list[Gap]:
    """Each run's own gaps weaken the answer too."""
    shared = set(a.attempt.gaps) & set(b.attempt.gaps)
    gaps = [
        gap if gap in shared else gap._replace(what=f"{gap.what} (in {side.label})")
        for side in (a, b)
        for gap in side.attempt.gaps
    ]
    inputs = (item for side in (a, b) for item in side.attempt.setup.inputs)
    sampled = {item.path for item in inputs if item.sampled and not item.version}
    why = "it is large, so only samples of it were compared"
    return gaps + [Gap("input", f"input {path}", why) for path in sorted(sampled)]


def _without_patch(change: Change) -> Change:
    return change._replace(patch=None, upstream=tuple(map(_without_patch, change.upstream)))


def _with_patch(
    change: Change, moves: list[tuple[History, str | None]], redactor: Redactor
) -> Change:
    for move, folder in moves:
        if change.kind == "package" and change.name == move.name and folder:
            return change._replace(patch=history.read_patch(move, folder, redactor))
    return change


class _Texts:
    """Reads files for patches, with their secrets masked."""

    def __init__(
        self,
        sides: tuple[DiffSide, DiffSide],
        redactor: Redactor,
        gaps: list[Gap],
        budget: int | None,
    ) -> None:
        self._objects: list[ObjectStore | None] = [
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
            self._gaps.append(Gap("other", f"the content of {path}", reason(error)))
            return None
        return (
            None
            if b"\0" in content
            else self._redactor.text(content.decode("utf-8-sig", "replace"))
        )
