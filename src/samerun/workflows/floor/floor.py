"""The oldest release of each of some packages with which a run still works."""

import functools
from collections.abc import Sequence

from packaging.requirements import Requirement
from packaging.version import Version

from ...analysis.changes.kinds.packages import InstalledPackage, package_part
from ...analysis.results.crashes import has_crashed
from ...environments.pinning import replacing_pins
from ...environments.releases import releases_before, version_of
from ...model.change import SetupPart
from ...model.errors import SamerunError
from ...model.gap import Gap
from ...model.named_tuple import NamedTuple
from ...model.progress import Progress
from ...model.setup import Package, canonical_name, packages_by_name
from ...runs.open import StoredRun
from ...trials.trial import TrialRunner
from ..bisect.narrow.releases import with_release
from ..search.binary import boundary, halvings
from ..search.criteria import ExactJudge, Judge, SuccessJudge
from ..search.oracle import OutOfTrialsError, SearchTrial, TrialOracle
from ..search.outcome import (
    FOUND,
    OUT_OF_TRIALS,
    SearchOutcome,
    flaky,
    not_reproduced,
    search_with_valid_cache,
)
from ..search.space import SearchOptions, SearchSpace, Variant
from .declared import DeclaredRequirement, declarations, may_declare, requirements_in

_AS_RECORDED = Variant({}, "the run")


class Floor(NamedTuple):
    package: str
    recorded: str
    floor: str
    #: The newest release under it that is known not to do, with the reason and its Trial's run.
    below: str | None = None
    error: str | None = None
    run: str | None = None
    #: Releases between the two that could not be installed or tried.
    untested: tuple[str, ...] = ()
    #: The packages that the floor requires to move, and to which releases.
    moved: dict[str, str] = {}
    declared: tuple[DeclaredRequirement, ...] = ()
    #: What kept the newest of the untested ones from being tried.
    why_untested: str | None = None


class Floors(NamedTuple):
    run: StoredRun
    outcome: SearchOutcome
    floors: tuple[Floor, ...] = ()


class FloorPlan(NamedTuple):
    space: SearchSpace
    judge: Judge
    packages: list[Package]


def plan_floors(
    run: StoredRun, names: Sequence[str], options: SearchOptions, *, same_result: bool
) -> FloorPlan:
    """Raises for a mistake in the request. Nothing is run."""
    if has_crashed(run.run.last.ending):
        raise SamerunError(f"{run.run.label} crashed; a floor needs a run that succeeded")
    space = SearchSpace(run, run, options)
    installed = packages_by_name(space.good.packages)
    packages = []
    for name, spelled in {canonical_name(name): name for name in names}.items():
        if (package := installed.get(name)) is None:
            raise SamerunError(
                f"{run.run.label} had no package {spelled}; `samerun freeze` lists them"
            )
        if package.origin != "index" or version_of(package.version) is None:
            raise SamerunError(f"{package.name} is no release from a package index")
        packages.append(package)
    return FloorPlan(space, ExactJudge(space) if same_result else SuccessJudge(space), packages)


def find_floors(plan: FloorPlan, runner: TrialRunner, progress: Progress) -> Floors:
    space, judge = plan.space, plan.judge
    oracle = TrialOracle(space, judge, runner, progress, failure_word="bad")
    outcome, floors = search_with_valid_cache(
        oracle, lambda: _FloorSearch(oracle, judge).run(plan.packages)
    )
    return Floors(space.records[0], outcome.with_totals(space, judge, oracle), floors)


class _FloorSearch:
    def __init__(self, oracle: TrialOracle, judge: Judge) -> None:
        self._oracle, self._judge, self._space = oracle, judge, oracle.space
        self._python, self._indexes = self._space.python_version({}), self._space.indexes({})

    def run(self, packages: list[Package]) -> tuple[SearchOutcome, tuple[Floor, ...]]:
        older = [self._releases(package) for package in packages]
        oracle, costs = self._oracle, [halvings(len(own) + 1) for own in older] + [len(older) > 1]
        oracle.left, oracle.ends = 1 + sum(costs), [_AS_RECORDED]
        counts = ", ".join(
            f"{len(own):,} of {p.name}" for p, own in zip(packages, older, strict=True)
        )
        say = oracle.progress.say
        say(f"Older releases to search: {counts}. That takes about {oracle.left} trials.")
        say(f"A trial is bad if {self._judge.meaning_of_bad}.")
        try:
            if failure := self._judge.reproduces(oracle, (_AS_RECORDED, _AS_RECORDED)):
                if failure[1]:
                    return flaky("the run", self._judge), ()
                return not_reproduced(oracle, _AS_RECORDED, 0), ()
        except OutOfTrialsError:
            return OUT_OF_TRIALS, ()
        requirements, found = self._requirements(), []
        for number, package in enumerate(packages):
            oracle.left = sum(costs[number:])
            found.append(self._floor(package, older[number], requirements))
        self._check_together(found)
        return OUT_OF_TRIALS if oracle.is_out_of_trials else FOUND, tuple(one for one, _ in found)

    def _releases(self, package: Package) -> list[str]:
        """Oldest first."""
        self._oracle.progress.update(f"Listing the releases of {package.name}")
        newest = Version(package.version)
        return list(releases_before(package.name, newest, self._python, self._indexes))[::-1]

    def _requirements(self) -> list[tuple[str, Requirement]]:
        good = self._space.good
        manifest = good.manifests.get(good.sources[0].path, {})
        if "setup.py" in manifest:
            self._oracle.gaps.append(Gap("package", "setup.py", "its requirements are not read"))
        saved = {n: self._space.contents.get(f.hash) for n, f in manifest.items() if may_declare(n)}
        files = {name: content for name, content in saved.items() if content is not None}
        return list(requirements_in(files, self._python, self._oracle.gaps))

    def _variant(self, name: str, release: str) -> Variant:
        try:
            moved = with_release(self._space, {}, name, release)
        except SamerunError as error:
            return Variant({}, f"{name} {release}", self._said(error))
        return Variant(moved, f"{name} {release}")

    def _fails(self, variant: Variant) -> bool | None:
        """None if it could not be installed or tried."""
        try:
            if self._judge.same(self._oracle, variant, _AS_RECORDED):
                return False
            return True if self._trial(variant).stored else None
        except OutOfTrialsError:
            return None

    def _trial(self, variant: Variant) -> SearchTrial:
        """The Trial that has been run of it, however far that came."""
        return self._oracle.trial(variant, stop_early=lambda _: True)

    def _floor(
        self, package: Package, older: list[str], requirements: list[tuple[str, Requirement]]
    ) -> tuple[Floor, Variant]:
        variant = functools.cache(lambda index: self._variant(package.name, older[index]))
        low, high = boundary(-1, len(older), lambda index: self._fails(variant(index)))
        lowest = variant(high) if high < len(older) else _AS_RECORDED
        release = [*older, package.version][high]
        own = package_part(package.name)
        moved = (one.package for part, one in lowest.edits.items() if part != own)
        below, untested = older[: low + 1], tuple(older[low + 1 : high])
        floor = Floor(
            package.name,
            package.version,
            release,
            untested=untested,
            moved={other.name: other.version for other in moved},
            declared=declarations(requirements, package.name, release, below, untested),
            why_untested=self._obstacle(variant(high - 1)) if untested else None,
        )
        if low >= 0:
            trial = self._trial(variant(low))
            floor = floor._replace(below=older[low], error=_error(trial), run=trial.run_id)
        if package.imported is False:
            self._oracle.gaps.append(
                Gap("package", package.name, "the run never imported it, so any release does")
            )
        if lowest.edits:
            self._check_dependents(lowest)
        return floor, lowest

    def _obstacle(self, variant: Variant) -> str:
        try:
            return (
                variant.problem
                or self._trial(variant).problem
                or "too many near it were untestable"
            )
        except OutOfTrialsError:
            return "the search was stopped by --max-trials"

    def _check_dependents(self, lowest: Variant) -> None:
        """A Trial installs a release even if another package bars it. An installer would not."""
        if conflict := self._conflict(lowest):
            why = "an installer would refuse it beside the other packages that the run imported"
            if self._conflict(_AS_RECORDED):
                why = "the recorded packages do not resolve, so it is unknown whether they admit it"
            self._oracle.gaps.append(Gap("package", lowest.label, f"{why}: {conflict}"))

    def _conflict(self, variant: Variant) -> str | None:
        packages = self._space.setup(variant.edits).packages
        used = (p for p in packages if p.origin == "index" and p.imported is not False)
        try:
            pins = [f"{p.name}=={p.version}" for p in used]
            replacing_pins(pins, packages, self._python, self._indexes)
        except SamerunError as error:
            return self._said(error)
        return None

    def _said(self, error: SamerunError) -> str:
        """The installer's own words. The user gave no `--with`."""
        words = str(error).removeprefix("uv could not resolve --with: ")
        return " ".join(self._space.redactor.text(words).split())

    def _check_together(self, found: list[tuple[Floor, Variant]]) -> None:
        """Each floor was found with the other packages as recorded."""
        lowered = [(floor, variant) for floor, variant in found if variant.edits]
        if len(lowered) > 1:
            edits: dict[SetupPart, InstalledPackage] = {
                k: v for _, s in lowered for k, v in s.edits.items()
            }
            for floor, variant in lowered:  # A floor comes before what another floor dragged along.
                part = package_part(floor.package)
                edits[part] = variant.edits[part]
            if (
                fails := self._fails(variant := Variant(edits, "all the floors at once"))
            ) is not False:
                why = (
                    f"they fail: {_error(self._trial(variant))}" if fails else "they were not tried"
                )
                self._oracle.gaps.append(Gap("package", "the floors together", why))


def _error(trial: SearchTrial) -> str:
    return trial.problem or "it gives another result"
