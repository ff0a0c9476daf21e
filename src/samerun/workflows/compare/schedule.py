"""Gets a run for every experiment, seed and side, such that each pair had the same hardware."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ...config.suite import Experiment
from ...model.errors import BuildError
from ...model.progress import Progress, TrialStatus
from ...text.plural import count
from ...trials.trial import TrialRunner
from .cache.key import Key
from .cache.reuse import Cache
from .cache.undeclared_data import LeftOut
from .sides.side import Contender
from .trial_runs import Made, made_of, unbuilt

#: How often a reference is run in the hope that a cluster puts it on the candidate's hardware.
_PLACEMENTS = 3


@dataclass(eq=False)
class Slot:
    """One seed of one experiment on one side."""

    contender: Contender
    experiment: Experiment
    seed: int
    key: Key | None
    #: Runs from the store that would do, and why there is none or it does not.
    cached: list[Made] = field(default_factory=list)
    miss: str | None = None
    #: What this comparison has made for it, the newest first; and the one that stands for it.
    made: list[Made] = field(default_factory=list)
    chosen: Made | None = None

    @property
    def group(self) -> str:
        return f"{self.experiment.name}, {self.contender.role}"

    @property
    def name(self) -> str:
        return f"{self.group}, seed {self.seed}"

    @property
    def options(self) -> list[Made]:
        return [made for made in (*self.made, *self.cached) if not made.problem]


class Schedule:
    def __init__(
        self,
        contenders: tuple[Contender, Contender],
        experiments: Sequence[Experiment],
        cache: Cache | None,
        left_out: LeftOut,
        executor: str,
    ) -> None:
        """A contender that has no stock gets no runs."""
        self._cache, self._left_out, self._executor = cache, left_out, executor
        self.pairs = [
            (_slot(contenders[0], experiment, seed), _slot(contenders[1], experiment, seed))
            for experiment in experiments
            for seed in experiment.seeds
        ]
        self._was_readied: set[Contender] = set()
        #: Why a side can run nothing.
        self.setbacks: dict[Contender, Made] = {}

    @property
    def slots(self) -> list[Slot]:
        return [slot for pair in self.pairs for slot in pair]

    def due(self) -> list[Slot]:
        """The Trials to run next. Of those with one key, the first is run for all."""
        due: dict[object, Slot] = {}
        for reference, candidate in self.pairs:
            if not (reference.chosen and candidate.chosen):
                for slot in (reference, candidate):
                    self._look_up(slot)
                for slot in self._settle(reference, candidate):
                    due.setdefault(slot.key.digest if slot.key and self._cache else slot, slot)
        return list(due.values())

    def _look_up(self, slot: Slot) -> None:
        if self._cache is None:
            slot.miss = "--fresh was given"
        elif slot.key and not slot.made:
            slot.cached, why = self._cache.look_up(slot.contender, slot.experiment, slot.key)
            if why or not slot.cached:
                slot.miss = why or self._cache.why_new(slot.experiment.name, slot.key)

    def _settle(self, reference: Slot, candidate: Slot) -> Iterator[Slot]:
        """Choose the runs of a pair, or give those that must be made first."""
        old, new = reference.options, candidate.options
        if self._executor != "local":  # What a laptop made says nothing of a cluster's nodes.
            seen = {made.hardware for made in (*old, *new) if made.executor == self._executor}
            if new and not (new := [made for made in new if made.hardware in seen]):
                candidate.miss = f"its earlier run was not on {self._executor}'s hardware"
        for theirs in new:
            for ours in old:
                if ours.hardware == theirs.hardware:
                    reference.chosen, candidate.chosen = ours, theirs
                    return
        lacking = [slot for slot, runs in ((reference, old), (candidate, new)) if not runs]
        if untried := [slot for slot in lacking if not slot.made]:
            yield from untried
        elif lacking:
            for slot in (reference, candidate):
                slot.chosen = (slot.options or slot.made)[0]
        elif len(reference.made) < _PLACEMENTS and not any(m.problem for m in reference.made):
            reference.miss = f"the hardware changed: {_move(old[0], new[0])}"
            yield reference
        else:
            problem = f"it never came to run on the candidate's hardware: {_move(old[0], new[0])}"
            last = reference.made[0]
            reference.chosen = last if last.problem else last._replace(problem=problem)
            candidate.chosen = new[0]

    def run(self, pool: TrialRunner, board: Progress) -> None:
        reference, candidate = (slot.contender for slot in self.pairs[0])
        while not self.setbacks and (due := self.due()):
            needed = {slot.contender for slot in due}
            # The candidate is the likelier to be broken, and then the reference is not needed.
            if all(
                self._ready(one, pool, board) for one in (candidate, reference) if one in needed
            ):
                self._run_all(due, pool, board)
            elif not all(slot.options for _, slot in self.pairs):
                self._ready(candidate, pool, board)  # Its own failure is the graver news.
        has_failed = candidate in self.setbacks and self.setbacks[candidate].has_failed
        if has_failed and reference.stock and not any(slot.options for slot, _ in self.pairs):
            self._ready(reference, pool, board)  # It may fail in the same way.

    def _ready(self, contender: Contender, pool: TrialRunner, board: Progress) -> bool:
        if contender not in self._was_readied and (
            setback := _make_ready(contender, self._left_out, pool, board)
        ):
            self.setbacks[contender] = setback
        self._was_readied.add(contender)
        return contender not in self.setbacks

    def _run_all(self, due: list[Slot], pool: TrialRunner, board: Progress) -> None:
        def on_running(index: int, _folder: str) -> bool:
            board.trial(TrialStatus(due[index].name, "running", due[index].group))
            return False

        for (group, miss), number in Counter((slot.group, slot.miss) for slot in due).items():
            board.say(f"{group}: {count(number, 'run')} to make ({miss})")
        for slot in due:
            board.trial(TrialStatus(slot.name, "waiting", slot.group))
        board.update("Running")
        trials = [s.contender.trial(s.experiment, s.seed)._replace(name=s.name) for s in due]
        for number, (index, outcome) in enumerate(pool.run_all(trials, on_running), 1):
            slot = due[index]
            added = slot.contender.code.generated_paths
            made = made_of(outcome, slot.contender, self._executor, added)
            made = self._left_out.checked(made, slot.experiment, added)
            slot.made.insert(0, made)
            status = TrialStatus(
                slot.name,
                "invalid" if made.problem else "good",
                slot.group,
                result=made.problem or "finished",
                run_id=made.stored and made.stored.run.info.id,
                number=number,
                left=len(due) - number,
            )
            board.trial(status)


def _slot(contender: Contender, experiment: Experiment, seed: int) -> Slot:
    return Slot(
        contender, experiment, seed, contender.key(experiment, seed) if contender.stock else None
    )


def _move(old: Made, new: Made) -> str:
    assert old.hardware is not None
    assert new.hardware is not None
    return old.hardware.change_to(new.hardware)


def _make_ready(
    contender: Contender, left_out: LeftOut, pool: TrialRunner, board: Progress
) -> Made | None:
    """Install and prepare, here on the submitting host. It gives what went wrong, if anything."""
    try:
        contender.install(board)
    except BuildError as error:
        return setback_of(error, contender)
    if job := contender.preparation():
        board.update(f"Preparing {contender.code.name}")
        ((_, outcome),) = pool.run_all([job])
        made = made_of(outcome, contender, "local", contender.code.generated_paths)
        if (made := left_out.checked_preparation(made, contender.code.generated_paths)).problem:
            return made._replace(problem=f"in `prepare`, {made.problem}")
        contender.adopt(job, os.path.basename(str(outcome.folder)), outcome.written)
    return None


def setback_of(error: BuildError, contender: Contender) -> Made:
    return unbuilt(contender.code.project.redactor.text(str(error)), error.fix)
