"""A comparison from the request on: its sides and suite, and then its plan or its verdict."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ...config.find import executor_settings_for, read_suite
from ...config.suite import Suite
from ...config.suite_file import SUITE_FILE, select_experiments
from ...git import checkout
from ...git.refs import WORKING_TREE, Ref, parse_ref
from ...model.errors import BuildError, SamerunError, reason
from ...model.gap import Gap
from ...model.progress import Progress
from ...probes import git
from ...probes.host.gpu import visible_gpus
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
from ..env.report import active_python
from .cache.reuse import Cache
from .cache.undeclared_data import LeftOut
from .schedule import Schedule, setback_of
from .sides.data import SuiteData
from .sides.side import Contender
from .sides.sources import Project, SideSources
from .verdict.records import ROLES, ComparedRef, Comparison, Role
from .verdict.summary import comparison_of


class Request(NamedTuple):
    """The options of `samerun compare`, as the user spelled them."""

    ref: str = WORKING_TREE
    against: str | None = None
    only: tuple[str, ...] = ()
    fresh: bool = False
    current_env: bool = False
    allow_network: bool = False
    #: The secret variables that a fork may have.
    passed: tuple[str, ...] = ()
    placing: Mapping[str, Any] = {}


class Planned(NamedTuple):
    experiment: str
    role: Role
    seed: int
    key: str | None
    #: The run that stands for it already; or else why there is none, and whether it is run
    #: itself, and does not share the run of another with its key.
    run_id: str | None
    miss: str | None
    is_due: bool


class Plan(NamedTuple):
    reference: ComparedRef
    candidate: ComparedRef
    trials: tuple[Planned, ...]
    gaps: tuple[Gap, ...]


class Contest:
    """Two sides that are checked out, and a suite that has been checked. No code has run yet."""

    def __init__(self, request: Request, codes: tuple[SideSources, SideSources]) -> None:
        self._request, self._project = request, codes[0].project
        self._suite, is_trusted = _suite_of(*codes)
        if request.allow_network or not is_trusted:
            self._suite = _with_network(self._suite, is_allowed=request.allow_network)
        self.experiments = select_experiments(self._suite, request.only)
        #: Those of the options and of the suite.
        self.executor_settings = executor_settings_for(
            request.placing, self._suite if is_trusted else Suite(experiments=())
        )
        self._data = SuiteData(self._project)
        for step in (*self.experiments, *filter(None, [self._suite.prepare])):
            list(map(self._data.declared, step.data))
            if not self._suite.prepare and not any(
                os.path.isdir(f"{c.checkout}/{step.cwd}") for c in codes
            ):
                raise SamerunError(f"experiments.{step.name}.cwd is {step.cwd}, which is no folder")
        reference, candidate = (
            Contender(role, code, self._suite, self._data, request.passed)
            for role, code in zip(ROLES, codes, strict=True)
        )
        self._contenders = reference, candidate

    @property
    def forks(self) -> list[ComparedRef]:
        return [one.side for one in self._contenders if one.side.is_fork]

    def plan(self, pool: TrialRunner, board: Progress, *, is_confirmed: bool) -> Plan:
        """Unless `is_confirmed`, not even a fork's build script is run."""
        if pool.executor == "local":
            self._check_room(pool)
        schedule = self._schedule(pool.executor, board, is_confirmed=is_confirmed)
        due = schedule.due()
        trials = (
            Planned(
                slot.experiment.name,
                slot.contender.role,
                slot.seed,
                slot.key and slot.key.digest,
                cached.stored.run.info.id if cached and cached.stored else None,
                None if cached else slot.miss,
                slot in due,
            )
            for slot in schedule.slots
            for cached in [None if slot in due else slot.chosen or next(iter(slot.cached), None)]
        )
        gaps = [
            Gap("package", f"the packages of {c.code.name}", str(m.problem))
            for c, m in schedule.setbacks.items()
        ]
        if pool.executor != "local":
            why = "a cached run counts only if the other side's ran on the same, so more may be run"
            gaps.append(Gap("trial", "the workers' hardware", why))
        reference, candidate = (one.side for one in self._contenders)
        return Plan(reference, candidate, tuple(trials), (*gaps, *self._gaps()))

    def run(self, pool: TrialRunner, board: Progress) -> Comparison:
        self._check_room(pool)
        schedule = self._schedule(pool.executor, board, is_confirmed=True)
        schedule.run(pool, board)
        board.update("Judging")
        return comparison_of(schedule, self._gaps())

    def place_report(self, chosen: str | None) -> str:
        return os.path.abspath(chosen) if chosen else new_report_path(self._project.store)

    def _check_room(self, pool: TrialRunner) -> None:
        for experiment in self.experiments:
            try:
                pool.check(experiment.resources)
            except SamerunError as error:
                fix = (
                    "ask for less in the suite, leave it out with --only, or use another --executor"
                )
                raise SamerunError(f"experiments.{experiment.name}: {error}; {fix}") from None

    def _schedule(self, executor: str, board: Progress, *, is_confirmed: bool) -> Schedule:
        request, active, setbacks = self._request, active_python(), {}
        for contender in self._contenders:
            may_build = is_confirmed or not contender.side.is_fork
            try:
                contender.take_stock(
                    self.experiments,
                    active,
                    board,
                    is_fresh=not request.current_env,
                    may_build=may_build,
                )
            except BuildError as error:
                setbacks[contender] = setback_of(error, contender)
        host = None
        if executor == "local":
            here = machine([])
            gpus = visible_gpus(here, os.environ.get("CUDA_VISIBLE_DEVICES"))
            host = hardware_of(here, list(gpus.values()))
        suite, data = self._suite, self._data
        left_out = LeftOut([one.code for one in self._contenders], suite, data)
        cache = None if request.fresh else Cache(self._project.store, suite, data, left_out, host)
        schedule = Schedule(self._contenders, self.experiments, cache, left_out, executor)
        schedule.setbacks.update(setbacks)
        return schedule

    def _gaps(self) -> list[Gap]:
        gaps = [gap for one in self._contenders for gap in one.code.gaps]
        return list(dict.fromkeys((*gaps, *self._data.gaps, *self._lag())))

    def _lag(self) -> Iterator[Gap]:
        root, ref = self._project.root, self._contenders[0].code.ref
        upstream = None if ref.url else checkout.resolve_commit(root, f"{ref.name}@{{upstream}}")
        if upstream and (behind := git.log(root, f"{ref.name}..{upstream}", "--")):
            why = f"it lacks {len(behind):,} of its upstream's commits; pull, or name that"
            yield Gap("history", f"the reference {ref.name}", why)


@contextlib.contextmanager
def contest(request: Request, board: Progress, *, saves: bool) -> Iterator[Contest]:
    """Raises for a mistake in the request or the suite. Only if it `saves` can it be run."""
    root = git.top_level(os.getcwd())
    if root is None:
        raise SamerunError("this is no git repository, so there are no refs to compare")
    store, redactor = find_store(), SecretScanner()
    variables = without_recorder(inherited_variables())
    redactor.variables(variables)
    if unset := [name.partition("=")[0] for name in request.passed if name not in variables]:
        raise SamerunError(f"--pass-env {unset[0]}: give the name of a variable that is set")
    texts = (request.against or checkout.default_branch(root), request.ref)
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
        root, store, store.objects if saves else NullObjectStore(), variables, redactor
    )
    with workspace.new_workspace("trials") as folder:
        board.update("Checking out")
        reference, candidate = (
            SideSources(text, ref, project, f"{folder}/{role}")
            for text, ref, role in zip(texts, refs, ROLES, strict=True)
        )
        yield Contest(request, (reference, candidate))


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
