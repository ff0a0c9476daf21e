"""Why two runs of one command differ: by `bisect` over their draws, and then by `trace`."""

from collections.abc import Iterator, Mapping

from ...analysis.chance.draws import (
    ChanceSource,
    differing_given_seeds,
    draws_between,
    seed_of_a_worker,
)
from ...analysis.chance.fixes import line_at
from ...analysis.changes import edits_of
from ...analysis.gpu_use import has_racing_xla
from ...analysis.results.noise.judge import DEFAULT_REPEATS, NoiseTest
from ...analysis.trace.steps import first_differing_steps
from ...model.gap import Gap
from ...model.listing import Listing
from ...model.named_tuple import NamedTuple
from ...model.operations import TraceRequest
from ...model.progress import Progress, TrialStatus
from ...model.result import Divergence, Noise
from ...runs.concurrency import starts_workers
from ...runs.open import StoredRun, read_run
from ...runs.repeats import Repeat, keep_repeats
from ...runs.result import used_code_of
from ...store.store import Store
from ...trials.trial import TrialRunner
from ..bisect.bisect import BisectPlan, search_for_causes
from ..search.criteria import ExactJudge
from ..search.oracle import TrialOracle
from ..search.space import SearchSpace, Variant
from ..trace.replays import REPEATS, CannotTraceError, Subject
from ..trace.unrepeated import Unrepeated, find_unrepeated

_ALL_RESTORED = Variant({}, "GOOD")
_UNKNOWN = ChanceSource(
    "unknown",
    "runs still differ with all their draws restored",
    "look for `os.urandom`, a clock or a process id that reaches the result, and for threads or "
    "workers that hand in their results as they finish",
)
_FOR_XLA = (
    "on a GPU, XLA's threads race and its kernels are picked by timing: put "
    "XLA_FLAGS=--xla_gpu_deterministic_ops=true in the environment, and check again"
)
_FOR_A_POOL = (
    "your code has workers, and chance decides which of them gets a task: seed `random`, NumPy and "
    "torch at the start of each task, and not only in the script; if you do, "
)
_HIDES_OTHERS = "since this hides any other source"


class Findings(NamedTuple):
    sources: tuple[ChanceSource, ...]
    #: Between runs with the same draws.
    noise: Noise | None
    trials: int
    gaps: tuple[Gap, ...]


class _Quiet(Progress):
    """The search speaks of GOOD and BAD, which mean nothing here."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def update(self, what: str, done: int = 0, total: int | None = None) -> None:
        self._progress.update(what, done, total)

    def trial(self, status: TrialStatus) -> None:
        self._progress.say(f"Trial {status.number}, with some draws restored: {status.run_id}")


class SourceSearch:
    def __init__(
        self,
        space: SearchSpace,
        listings: Mapping[str, Listing],
        runner: TrialRunner,
        progress: Progress,
    ) -> None:
        """`listings` are the orders in which the second run was given its folders."""
        self._space, self._runner, self._progress = space, runner, progress
        self._first = first = space.records[0]
        self._code = used_code_of(first, first.run.last)
        given = differing_given_seeds(space.good, space.bad)
        space.good = space.good._replace(pinned_seeds={pin: one[1] for pin, one in given.items()})
        self._draws = draws_between(
            space.good, space.bad._replace(listings=dict(listings)), self._code
        )
        self._judge = ExactJudge(space)
        self._judge.stop_past_first_difference()
        self._monitor = self._judge.monitor
        self._oracle = TrialOracle(space, self._judge, runner, _Quiet(progress))
        self._unknown = _UNKNOWN
        if starts_workers(first.attempt_folder(first.run.last), self._code):
            # No Trial can give each task to the worker that had it, so this cannot be proved.
            self._unknown = _UNKNOWN._replace(fix=_FOR_A_POOL + _UNKNOWN.fix)
        self._other_trials = 0
        self._gaps: list[Gap] = []

    def run(self) -> Findings:
        self._progress.say("The runs differ. Restoring their draws, group by group.")
        restored = self._run_with_all_restored()
        unlike = [one for one in restored if not self._judge.are_same(self._first, one)]
        noise = self._noise(restored) if unlike else None
        if not unlike:  # Then the second run would repeat as well.
            changes = (draw.change for draw in self._draws)
            self._oracle.adopt(Variant(edits_of(changes), "BAD"), self._space.records[1])
        is_searched = noise is None or noise.finding != "chance"
        sources = list(self._proved_sources()) if is_searched else []
        if unlike:
            source = self._source_beyond_the_draws(unlike[0])
            if not is_searched:
                source = source._replace(fix=f"{source.fix}; then check again, {_HIDES_OTHERS}")
            sources.append(source)
        elif not sources:
            sources.append(self._unknown._replace(what="no single draw could be proved to matter"))
        return Findings(
            tuple(map(self._with_line, self._with_first_draws(sources))),
            noise,
            self._oracle.trials_run + self._other_trials,
            tuple(self._gaps),
        )

    def _source_beyond_the_draws(self, unlike: StoredRun) -> ChanceSource:
        divergence = self._monitor.judge_metrics(unlike).divergence
        could_be_the_loader = divergence is None or divergence.first in (None, "batch", "metrics")
        if could_be_the_loader and (
            found := seed_of_a_worker(self._first.run.last.setup, unlike.run.last.setup)
        ):
            return found
        attempt = self._first.run.last
        unknown = self._unknown._replace(what=what_is_unknown(divergence))
        if attempt.has_torch_steps and not attempt.trains_concurrently:
            unrepeated = self._trace(unlike)
            return _of_an_operation(unrepeated, unknown) if unrepeated else unknown
        could_be_xla = has_racing_xla(attempt.setup) and self._test(unlike).could_be_noise
        return unknown._replace(fix=_FOR_XLA) if could_be_xla else unknown

    def _test(self, other: StoredRun) -> NoiseTest:
        return NoiseTest(*self._monitor.results(other), self._space.rules, has_suspects=False)

    def _run_with_all_restored(self) -> list[StoredRun]:
        """A difference as small as a race's may be gone from one run by luck, but not three."""
        restored: list[StoredRun] = []
        is_small = self._test(self._space.records[1]).could_be_noise
        for repeat in range(DEFAULT_REPEATS):
            trial = self._oracle.trial(_ALL_RESTORED, repeat)
            if trial.valid_run is None:
                self._gaps.append(Gap("trial", "a run with all draws restored", str(trial.problem)))
                break
            restored.append(trial.valid_run)
            is_exact = self._judge.are_same(self._first, trial.valid_run)
            if not (is_small if is_exact else self._test(trial.valid_run).could_be_noise):
                break
        return restored

    def _noise(self, restored: list[StoredRun]) -> Noise:
        """It is kept, so that the search judges by it."""
        unlike, *rest = sorted(restored, key=lambda one: self._judge.are_same(self._first, one))
        if not (test := self._test(unlike)).could_be_noise:
            return Noise("chance")
        for one in rest:
            test.add(1, self._monitor.results(one)[1])
        repeats = [Repeat(one, self._monitor.stop_step) for one in (self._first, *restored)]
        keep_repeats(Store(self._space.template.store), repeats)
        return test.settle()

    def _proved_sources(self) -> Iterator[ChanceSource]:
        plan = BisectPlan(self._space, self._judge, [draw.change for draw in self._draws], [])
        found = search_for_causes(plan, self._oracle)
        if found.outcome.verdict not in ("found", "within-noise"):
            self._gaps.append(Gap("trial", "the search of the draws", str(found.outcome.problem)))
        proved = {c.blame.changes[0].name for c in found.causes if len(c.blame.changes) == 1}
        return (draw.source for draw in self._draws if draw.change.name in proved)

    def _trace(self, unlike: StoredRun) -> Unrepeated | None:
        steps = first_differing_steps(*(one.weights for one in self._monitor.results(unlike)))
        if steps is None:
            return None
        self._progress.say(f"Runs differ with all draws restored. Tracing step {steps.last:,}.")
        self._other_trials += REPEATS
        trial = self._space.trial({})._replace(resources=self._space.resources)
        subject, request = (
            Subject(trial, self._first.run.last, "check"),
            TraceRequest(steps.last, steps.optimizer),
        )
        try:
            return find_unrepeated(subject, request, self._runner, self._progress)
        except CannotTraceError as error:
            self._gaps.append(Gap("trial", f"the operations of step {steps.last:,}", error.problem))
            return None

    def _with_first_draws(self, sources: list[ChanceSource]) -> Iterator[ChanceSource]:
        """One more Trial watches the global generators line by line, until each is drawn from."""
        names = {one.generator for one in sources if one.generator and one.generator != "cuda"}
        lines: dict[str, str] = {}

        def should_stop(folder: str) -> bool:
            is_done = names <= read_run(folder, with_files=False).run.last.first_draws.keys()
            return is_done or self._monitor.should_stop(folder, self._progress)

        if names:
            self._progress.say("Looking for the lines that draw.")
            self._other_trials += 1
            trial = self._space.trial({})._replace(
                name="check",
                resources=self._space.resources,
                last_step=self._monitor.last_step,
                watched_generators=tuple(sorted(names)),
            )
            if folder := self._runner.run(trial, should_stop).folder:
                lines = read_run(folder, with_files=False).run.last.first_draws
        return (
            one._replace(location=lines.get(one.generator or "", one.location)) for one in sources
        )

    def _with_line(self, source: ChanceSource) -> ChanceSource:
        line, mask = (
            source.location and line_at(source.location, self._code),
            self._space.redactor.text,
        )
        return source._replace(line=line and mask(line), fix=mask(source.fix))


def what_is_unknown(found: Divergence | None) -> str:
    """`found` is where two runs with the same draws first differ."""
    if found is None or found.first is None or found.first == "metrics" or not found.first_step:
        return _UNKNOWN.what
    where = f"the {found.first.replace('-', ' ')} of step {found.first_step:,}"
    return f"{_UNKNOWN.what}, first in {where}"


def _of_an_operation(unrepeated: Unrepeated, unknown: ChanceSource) -> ChanceSource:
    finding = unrepeated.finding
    operation = finding.origin or finding.operation
    where = operation.name + " in the backward pass" * (operation.phase == "backward")
    if unrepeated.setting:
        what = f"{where} gives another output from equal inputs"
        return ChanceSource("operation", what, unrepeated.setting, operation.site.location)
    what = f"{_UNKNOWN.what}, since {where} is given something else each time"
    return unknown._replace(what=what, location=operation.site.location)
