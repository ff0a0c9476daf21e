"""A comparison from the request on: its sides and suite, and then its plan or its verdict."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

from ...analysis.gpu_use import seen_gpus
from ...config.find import executor_settings_for, read_suite
from ...config.suite import Suite
from ...config.suite_file import select_experiments
from ...environments.active import active_python
from ...git import checkout
from ...git.refs import WORKING_TREE, Ref, parse_ref
from ...model.errors import BuildError, SamerunError, reason
from ...model.gap import Gap
from ...model.named_tuple import NamedTuple
from ...model.paths import SUITE_FILE
from ...model.progress import Progress
from ...model.setup import Setup
from ...probes import git
from ...probes.host.machine import machine
from ...probes.process.variables import inherited_variables
from ...probes.project import find_store
from ...record.core.launch_context import without_recorder
from ...scanning.scanner import SecretScanner
from ...store.cache import workspace
from ...store.objects import NullObjectStore
from ...store.reports import new_report_path
from ...trials.hardware import hardware_of
from ...trials.trial import TrialRunner
from .cache.reuse import ReusableRuns
from .cache.undeclared_data import UndeclaredData
from .default_gpus import note_on_default_gpus, with_default_gpus
from .rounds import plan_for_the_most, run_until_settled
from .schedule import Schedule, failure_of
from .sides.data import SuiteData
from .sides.side import Side
from .sides.sources import Project, SideSources
from .verdict.records import ROLES, ComparedRef, Comparison, Role
from .verdict.summary import comparison_of


class CompareOptions(NamedTuple):
    """The options of `samerun compare`, as the user spelled them."""

    ref: str = WORKING_TREE
    against: str | None = None
    only: tuple[str, ...] = ()
    fresh: bool = False
    all_seeds: bool = False
    current_env: bool = False
    allow_network: bool = False
    #: The secret variables that a fork may have.
    passed: tuple[str, ...] = ()
    executor_flags: Mapping[str, Any] = {}


class PlannedTrial(NamedTuple):
    experiment: str
    role: Role
    seed: int
    key: str | None
    #: The run that stands for it already; or else why there is none, and whether it is run
    #: itself, and does not share the run of another with its key.
    run_id: str | None
    miss: str | None
    is_due: bool


class ComparePlan(NamedTuple):
    reference: ComparedRef
    candidate: ComparedRef
    trials: tuple[PlannedTrial, ...]
    gaps: tuple[Gap, ...]
    #: How many runs it makes before it first looks whether the verdicts are settled.
    first_round: int


class PreparedComparison:
    """Two sides that are checked out, and a suite that has been checked. No code has run yet."""

    def __init__(
        self, compare_options: CompareOptions, codes: tuple[SideSources, SideSources]
    ) -> None:
        self._options, self._project = compare_options, codes[0].project
        self._suite, is_trusted = _suite_of(*codes)
        if compare_options.allow_network or not is_trusted:
            self._suite = _with_network(self._suite, is_allowed=compare_options.allow_network)
        #: Those of the options and of the suite.
        self.executor_settings = executor_settings_for(
            compare_options.executor_flags, self._suite if is_trusted else Suite(experiments=())
        )
        self._machine = machine([])
        self._suite = with_default_gpus(self._suite, self._machine, self.executor_settings)
        self.experiments = select_experiments(self._suite, compare_options.only)
        self._data = SuiteData(self._project)
        for step in (*self.experiments, *filter(None, [self._suite.prepare])):
            list(map(self._data.declared, step.data))
            if not self._suite.prepare and not any(
                os.path.isdir(f"{c.checkout}/{step.cwd}") for c in codes
            ):
                raise SamerunError(f"experiments.{step.name}.cwd is {step.cwd}, which is no folder")
        reference, candidate = (
            Side(role, code, self._suite, self._data, compare_options.passed)
            for role, code in zip(ROLES, codes, strict=True)
        )
        self._sides = reference, candidate

    @property
    def forks(self) -> list[ComparedRef]:
        return [one.compared_ref for one in self._sides if one.compared_ref.is_fork]

    def plan(self, runner: TrialRunner, progress: Progress, *, is_confirmed: bool) -> ComparePlan:
        """Unless `is_confirmed`, not even a fork's build script is run."""
        if runner.executor == "local":
            self._check_room(runner)
        schedule = self._schedule(runner.executor, progress, is_confirmed=is_confirmed)
        schedule.add_stored_seeds()
        first_round = len(schedule.due())
        plan_for_the_most(schedule)
        due = schedule.due()
        trials = (
            PlannedTrial(
                experiment=trial.experiment.name,
                role=trial.side.role,
                seed=trial.seed,
                key=trial.key and trial.key.digest,
                run_id=cached.stored.run.info.id if cached and cached.stored else None,
                miss=None if cached else trial.miss,
                is_due=trial in due,
            )
            for trial in schedule.trials
            for cached in [None if trial in due else trial.chosen or next(iter(trial.cached), None)]
        )
        gaps = [
            Gap("package", f"the packages of {c.code.name}", str(m.problem))
            for c, m in schedule.side_failures.items()
        ]
        if runner.executor != "local":
            why = "a cached run counts only if the other side's ran on the same, so more may be run"
            gaps.append(Gap("trial", "the workers' hardware", why))
        reference, candidate = (one.compared_ref for one in self._sides)
        return ComparePlan(reference, candidate, tuple(trials), (*gaps, *self._gaps()), first_round)

    def run(self, runner: TrialRunner, progress: Progress) -> Comparison:
        self._check_room(runner)
        schedule = self._schedule(runner.executor, progress, is_confirmed=True)
        run_until_settled(schedule, runner, progress)
        return comparison_of(schedule, self._gaps())

    def place_report(self, chosen: str | None) -> str:
        return os.path.abspath(chosen) if chosen else new_report_path(self._project.store)

    def _check_room(self, runner: TrialRunner) -> None:
        for experiment in self.experiments:
            try:
                runner.check(experiment.resources)
            except SamerunError as error:
                fix = (
                    "ask for less in the suite, leave it out with --only, or use another --executor"
                )
                raise SamerunError(f"experiments.{experiment.name}: {error}; {fix}") from None

    def _schedule(self, executor: str, progress: Progress, *, is_confirmed: bool) -> Schedule:
        compare_options, active, side_failures = self._options, active_python(), {}
        for side in self._sides:
            may_build = is_confirmed or not side.compared_ref.is_fork
            try:
                side.resolve_environments(
                    self.experiments,
                    active,
                    progress,
                    is_fresh=not compare_options.current_env,
                    may_build=may_build,
                )
            except BuildError as error:
                side_failures[side] = failure_of(error, side)
        if note := note_on_default_gpus(self.experiments, self._sides, self.executor_settings):
            progress.warn(note)
        host = None
        if executor == "local":
            here = Setup(machine=self._machine, variables=self._project.variables)
            host = hardware_of(self._machine, seen_gpus(here))
        suite, data = self._suite, self._data
        undeclared = UndeclaredData([one.code for one in self._sides], suite, data)
        cache = (
            None
            if compare_options.fresh
            else ReusableRuns(self._project.store, suite, data, undeclared, host)
        )
        schedule = Schedule(
            self._sides,
            self.experiments,
            cache,
            undeclared,
            executor,
            all_seeds=compare_options.all_seeds,
        )
        schedule.side_failures.update(side_failures)
        return schedule

    def _gaps(self) -> list[Gap]:
        gaps = [gap for one in self._sides for gap in one.code.gaps]
        return list(dict.fromkeys((*gaps, *self._data.gaps, *self._lag())))

    def _lag(self) -> Iterator[Gap]:
        root, ref = self._project.root, self._sides[0].code.ref
        upstream = None if ref.url else checkout.resolve_commit(root, f"{ref.name}@{{upstream}}")
        if upstream and (behind := git.log(root, f"{ref.name}..{upstream}", "--")):
            why = f"it lacks {len(behind):,} of its upstream's commits; pull, or name that"
            yield Gap("history", f"the reference {ref.name}", why)


@contextlib.contextmanager
def prepare_comparison(
    compare_options: CompareOptions, progress: Progress, *, saves: bool
) -> Iterator[PreparedComparison]:
    """Raises for a mistake in the request or the suite. Only if it `saves` can it be run."""
    root = git.top_level(os.getcwd())
    if root is None:
        raise SamerunError("this is no git repository, so there are no refs to compare")
    store, redactor = find_store(), SecretScanner()
    variables = without_recorder(inherited_variables())
    redactor.variables(variables)
    if unset := [
        name.partition("=")[0] for name in compare_options.passed if name not in variables
    ]:
        raise SamerunError(f"--pass-env {unset[0]}: give the name of a variable that is set")
    texts = (compare_options.against or checkout.default_branch(root), compare_options.ref)
    remotes = checkout.remote_urls(root)
    try:
        refs = [parse_ref(text, remotes) for text in texts]
    except SamerunError as error:
        raise SamerunError(redactor.text(str(error))) from None
    try:
        if saves:
            store.create()
    except OSError as error:
        problem = f"the store cannot be written ({reason(error)})"
        raise SamerunError(f"{problem}; SAMERUN_DIR chooses another folder") from None
    project = Project(
        root, store, store.objects if saves else NullObjectStore(), variables, redactor, progress
    )
    with workspace.new_workspace("trials") as folder:
        progress.update("Checking out")
        reference, candidate = (
            SideSources(text, ref, project, f"{folder}/{role}")
            for text, ref, role in zip(texts, refs, ROLES, strict=True)
        )
        yield PreparedComparison(compare_options, (reference, candidate))


def _with_network(suite: Suite, *, is_allowed: bool) -> Suite:
    return suite._replace(
        experiments=tuple(one._replace(allow_network=is_allowed) for one in suite.experiments),
        prepare=suite.prepare and suite.prepare._replace(allow_network=is_allowed),
    )


def _suite_of(reference: SideSources, candidate: SideSources) -> tuple[Suite, bool]:
    """The suite, and whether it is the user's own. A fork must not set its own standard."""
    asked = (reference, candidate) if candidate.ref.is_fork else (candidate,)
    for code in asked:
        suite = read_suite(code.checkout, None if code.ref == Ref(WORKING_TREE) else code.label)
        if suite and suite.experiments:
            return suite, not code.ref.is_fork
    raise SamerunError(
        f"{candidate.name} has no experiments; give it a {SUITE_FILE} with [experiments.tiny], "
        'command = "python train.py --seed {seed}" and metrics.val_loss = { better = "lower" }'
    )
