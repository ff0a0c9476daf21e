"""Gets a run for every experiment, seed and side, such that each pair had the same hardware."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ...analysis.metrics.sequential import Look, looks_for
from ...config.suite import Experiment
from ...model.errors import BuildError
from ...model.progress import Progress, TrialStatus
from ...text.plural import count
from ...trials.trial import TrialRunner
from .cache.key import CacheKey
from .cache.reuse import ReusableRuns
from .cache.undeclared_data import UndeclaredData
from .sides.side import Side
from .trial_runs import TrialRun, trial_run_of, unbuilt

#: How often a reference is run in the hope that a cluster puts it on the candidate's hardware.
_SUBMISSIONS = 3


@dataclass(eq=False)
class ScheduledTrial:
    """One seed of one experiment on one side."""

    side: Side
    experiment: Experiment
    seed: int
    key: CacheKey | None
    #: The runs from the store that can be reused, and why there is none.
    cached: list[TrialRun] = field(default_factory=list)
    miss: str | None = None
    #: The runs that this comparison has made, the newest first; and the one that is judged.
    made: list[TrialRun] = field(default_factory=list)
    chosen: TrialRun | None = None

    @property
    def group(self) -> str:
        return f"{self.experiment.name}, {self.side.role}"

    @property
    def name(self) -> str:
        return f"{self.group}, seed {self.seed}"

    @property
    def valid_runs(self) -> list[TrialRun]:
        return [made for made in (*self.made, *self.cached) if not made.problem]


#: The reference's, and the candidate's.
_Pair = tuple[ScheduledTrial, ScheduledTrial]


class Schedule:
    def __init__(
        self,
        sides: tuple[Side, Side],
        experiments: Sequence[Experiment],
        cache: ReusableRuns | None,
        undeclared: UndeclaredData,
        executor: str,
        *,
        all_seeds: bool,
    ) -> None:
        """It begins with the seeds of each experiment's first look, or with `all_seeds`.

        A side whose packages could not be resolved gets no runs.
        """
        self._cache, self._undeclared, self._executor = cache, undeclared, executor
        self._listed_pairs = {
            experiment.name: [
                (
                    _schedule_trial(sides[0], experiment, seed),
                    _schedule_trial(sides[1], experiment, seed),
                )
                for seed in experiment.seeds
            ]
            for experiment in experiments
        }
        #: By experiment: the present look, and then those to come.
        self._looks = {
            one.name: looks_for(len(one.seeds))[-1 if all_seeds else 0 :] for one in experiments
        }
        self._installed_sides: set[Side] = set()
        #: Why a side can run nothing.
        self.side_failures: dict[Side, TrialRun] = {}

    @property
    def pairs(self) -> list[_Pair]:
        """Those of the seeds that have been added so far."""
        listed = self._listed_pairs.items()
        return [pair for name, pairs in listed for pair in pairs[: self.look(name).seeds]]

    @property
    def trials(self) -> list[ScheduledTrial]:
        return [trial for pair in self.pairs for trial in pair]

    def look(self, experiment: str) -> Look:
        return self._looks[experiment][0]

    def add_seeds(self, experiment: str) -> None:
        """Go on to the experiment's next look."""
        del self._looks[experiment][0]

    def add_stored_seeds(self) -> None:
        """Go on to the last look that needs no new run, so that no stored evidence is left out."""
        for name, looks in self._looks.items():
            while looks[1:] and not self._due_of(self._listed_pairs[name][: looks[1].seeds]):
                self.add_seeds(name)

    def due(self) -> list[ScheduledTrial]:
        """The Trials to run next. Of those with one key, the first is run for all."""
        return self._due_of(self.pairs)

    def _due_of(self, pairs: Sequence[_Pair]) -> list[ScheduledTrial]:
        due: dict[object, ScheduledTrial] = {}
        for reference, candidate in pairs:
            if not (reference.chosen and candidate.chosen):
                for trial in (reference, candidate):
                    self._look_up(trial)
                for trial in self._choose_runs(reference, candidate):
                    due.setdefault(
                        trial.key.digest if trial.key and self._cache else trial,
                        trial,
                    )
        return list(due.values())

    def _look_up(self, trial: ScheduledTrial) -> None:
        if self._cache is None:
            trial.miss = "--fresh was given"
        elif trial.key and not trial.made:
            trial.cached, why = self._cache.look_up(trial.side, trial.experiment, trial.key)
            if why or not trial.cached:
                trial.miss = why or self._cache.why_new(trial.experiment.name, trial.key)

    def _choose_runs(
        self, reference: ScheduledTrial, candidate: ScheduledTrial
    ) -> Iterator[ScheduledTrial]:
        """Choose the runs of a pair, or give those that must be made first."""
        old, new = reference.valid_runs, candidate.valid_runs
        if self._executor != "local":  # What a laptop made says nothing of a cluster's nodes.
            seen = {made.hardware for made in (*old, *new) if made.executor == self._executor}
            if new and not (new := [made for made in new if made.hardware in seen]):
                candidate.miss = f"its earlier run was not on {self._executor}'s hardware"
        for theirs in new:
            for ours in old:
                if ours.hardware == theirs.hardware:
                    reference.chosen, candidate.chosen = ours, theirs
                    return
        lacking = [trial for trial, runs in ((reference, old), (candidate, new)) if not runs]
        if untried := [trial for trial in lacking if not trial.made]:
            yield from untried
        elif lacking:
            for trial in (reference, candidate):
                trial.chosen = (trial.valid_runs or trial.made)[0]
        elif len(reference.made) < _SUBMISSIONS and not any(m.problem for m in reference.made):
            reference.miss = f"the hardware changed: {_hardware_change(old[0], new[0])}"
            yield reference
        else:
            change = _hardware_change(old[0], new[0])
            problem = f"it never came to run on the candidate's hardware: {change}"
            last = reference.made[0]
            reference.chosen = last if last.problem else last._replace(problem=problem)
            candidate.chosen = new[0]

    def run(self, runner: TrialRunner, progress: Progress) -> None:
        reference, candidate = (trial.side for trial in self.pairs[0])
        while not self.side_failures and (due := self.due()):
            needed = {trial.side for trial in due}
            # The candidate is the likelier to be broken, and then the reference is not needed.
            if all(
                self._install(one, runner, progress)
                for one in (candidate, reference)
                if one in needed
            ):
                self._run_all(due, runner, progress)
            elif not all(trial.valid_runs for _, trial in self.pairs):
                # Its own failure is the graver news.
                self._install(candidate, runner, progress)
        has_failed = candidate in self.side_failures and self.side_failures[candidate].has_failed
        if (
            has_failed
            and reference.environment
            and not any(trial.valid_runs for trial, _ in self.pairs)
        ):
            self._install(reference, runner, progress)  # It may fail in the same way.

    def _install(self, side: Side, runner: TrialRunner, progress: Progress) -> bool:
        if side not in self._installed_sides and (
            failure := _install_and_prepare(side, self._undeclared, runner, progress)
        ):
            self.side_failures[side] = failure
        self._installed_sides.add(side)
        return side not in self.side_failures

    def _run_all(self, due: list[ScheduledTrial], runner: TrialRunner, progress: Progress) -> None:
        def on_running(index: int, _folder: str) -> bool:
            progress.trial(TrialStatus(due[index].name, "running", due[index].group))
            return False

        for (group, miss), number in Counter((trial.group, trial.miss) for trial in due).items():
            progress.say(f"{group}: {count(number, 'run')} to make ({miss})")
        for trial in due:
            progress.trial(TrialStatus(trial.name, "waiting", trial.group))
        progress.update("Running", 0, len(due))
        trials = [s.side.trial(s.experiment, s.seed)._replace(name=s.name) for s in due]
        first_to_say: dict[str, int] = {}
        for number, (index, result) in enumerate(runner.run_all(trials, on_running), 1):
            trial = due[index]
            added = trial.side.code.generated_paths
            made = trial_run_of(result, trial.side, self._executor, added)
            made = self._undeclared.checked_experiment(
                made, trial.experiment, added, trial.side.preparation_id
            )
            trial.made.insert(0, made)
            said = made.problem or "finished"
            if made.problem and (first := first_to_say.setdefault(said, number)) != number:
                said = f"the same problem as {first}"
            status = TrialStatus(
                trial.name,
                "invalid" if made.problem else "good",
                trial.group,
                result=said,
                run_id=made.stored and made.stored.run.info.id,
                number=number,
                left=len(due) - number,
            )
            progress.trial(status)
            progress.update("Running", number, len(due))


def _schedule_trial(side: Side, experiment: Experiment, seed: int) -> ScheduledTrial:
    return ScheduledTrial(
        side, experiment, seed, side.key(experiment, seed) if side.environment else None
    )


def _hardware_change(old: TrialRun, new: TrialRun) -> str:
    assert old.hardware is not None
    assert new.hardware is not None
    return old.hardware.change_to(new.hardware)


def _install_and_prepare(
    side: Side, undeclared: UndeclaredData, runner: TrialRunner, progress: Progress
) -> TrialRun | None:
    """Install and prepare, here on the submitting host. It gives what went wrong, if anything."""
    try:
        side.install(progress)
    except BuildError as error:
        return failure_of(error, side)
    if preparation := side.preparation():
        progress.update(f"Preparing {side.code.name}")
        ((_, result),) = runner.run_all([preparation])
        made = trial_run_of(result, side, "local", side.code.generated_paths)
        if (made := undeclared.checked_preparation(made, side.code.generated_paths)).problem:
            return made._replace(problem=f"in `prepare`, {made.problem}")
        side.adopt(preparation, os.path.basename(str(result.folder)), result.written)
    return None


def failure_of(error: BuildError, side: Side) -> TrialRun:
    return unbuilt(side.code.project.redactor.text(str(error)), error.fix)
