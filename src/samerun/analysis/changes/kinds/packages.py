"""Changes to installed packages."""

import re
from collections.abc import Iterator, Mapping

from ....model.change import Change, Edits, SetupPart, Suspicion
from ....model.named_tuple import NamedTuple
from ....model.run import Attempt
from ....model.setup import Package, Setup, canonical_name, packages_by_name, updated
from ..pair import SetupPair, change, differing
from ..relocation import paired_sources
from . import ChangeKind, sources

NOT_IMPORTED = "never imported by either run"
#: They draw bars and plots, or keep logs.
_ONLY_REPORT = (
    *("tqdm", "rich", "colorama", "termcolor", "tabulate", "loguru", "matplotlib", "seaborn"),
    *("plotly", "tensorboard", "tensorboardx", "wandb", "mlflow", "comet-ml", "clearml"),
)


class InstalledPackage(NamedTuple):
    """The value of a package's edit."""

    package: Package
    #: The manifest of its installed files, where the store has them.
    files: str | None = None


def package_part(name: str) -> SetupPart:
    return SetupPart("package", canonical_name(name))


def packages_of(setup: Setup) -> dict[SetupPart, InstalledPackage]:
    """Every package, as an edit would have it."""
    return {
        SetupPart("package", name): InstalledPackage(package, setup.installations.get(package.name))
        for name, package in packages_by_name(setup.packages).items()
    }


def find(pair: SetupPair) -> Iterator[Change]:
    """Those of the main process, then those of other scripts in environments of their own."""
    environments = [(pair.a.packages, pair.b.packages)] if pair.a.python and pair.b.python else []
    environments += zip(*map(_other_environments, pair.attempts), strict=False)
    seen = set()
    for number, sides in enumerate(environments):
        for name, old, new in differing(*map(packages_by_name, sides)):
            spelled = _spell(old, new)
            if spelled[0] != spelled[1] and (name, spelled) not in seen:
                seen.add((name, spelled))
                found = _change(pair, old, new, spelled)
                yield found._replace(edits={} if number else _edits(pair, name, old, new))


def apply(setup: Setup, values: Mapping[str, InstalledPackage | None]) -> Setup:
    before = {part.name: installed for part, installed in packages_of(setup).items()}
    after = updated(before, values).values()
    return setup._replace(
        packages=tuple(one.package for one in after),
        installations={one.package.name: one.files for one in after if one.files},
    )


def _other_environments(attempt: Attempt) -> list[tuple[Package, ...]]:
    by_prefix: dict[str | None, tuple[Package, ...]] = {}
    for process in attempt.processes:
        by_prefix.setdefault(process.python.prefix if process.python else None, process.packages)
    return list(by_prefix.values())[1:]


def _change(
    pair: SetupPair,
    old: Package | None,
    new: Package | None,
    spelled: tuple[str | None, str | None],
) -> Change:
    present = [package for package in (old, new) if package]
    cleared = None
    if pair.watched and all(package.imported is False for package in present):
        cleared = NOT_IMPORTED
    elif old and new and old.origin == new.origin == "editable":
        cleared = "installed from a source, whose files are compared themselves"
    elif old and new and old.digest and _content(old) == _content(new):
        cleared = "the same files, from another place"
    name, is_used = present[-1].name, any(package.imported for package in present)
    suspicion = _suspicion_if_used(pair, name) if is_used else Suspicion.UNKNOWN
    return change("package", name, *spelled, cleared, suspicion=suspicion)


def _suspicion_if_used(pair: SetupPair, name: str) -> Suspicion:
    errors = (canonical_name(attempt.ending.error or "") for attempt in pair.attempts)
    if any(re.search(rf"\b{re.escape(canonical_name(name))}\b", error) for error in errors):
        return Suspicion.USED
    return Suspicion.UNKNOWN if canonical_name(name) in _ONLY_REPORT else Suspicion.NUMERIC


def _edits(pair: SetupPair, name: str, old: Package | None, new: Package | None) -> Edits:
    files = new and pair.b.installations.get(new.name)
    if new and new.origin == "editable":
        # Its installed files only say where its source lies, so they are of no use elsewhere.
        if old and old.origin == "editable" and _release(old) == _release(new):
            return {}
        moved = pair.moved_to_a(new)
        new, files = moved, files if moved.url == new.url else None
    edits = {SetupPart("package", name): new and InstalledPackage(new, files)}
    for a, b in paired_sources(pair.a, pair.b):
        if (
            not (a and b)
            and (s := a or b)
            and s.role == "editable"
            and canonical_name(s.name) == name
        ):
            edits.update(sources.edits_for(pair, a, b))
    return edits


def _content(package: Package) -> tuple[object, ...]:
    return package.version, package.commit, package.digest, package.edited


def _spell(old: Package | None, new: Package | None) -> tuple[str | None, str | None]:
    """Each side in the fewest words that tell it from the other."""
    if old is None or new is None:
        return _release(old) if old else None, _release(new) if new else None
    for spelling in (_release, _with_origin, _with_build, _with_edits):
        # Of a package that was replaced after its import, only the version is known.
        is_unknown = spelling is _with_build and not all(p.digest or p.build for p in (old, new))
        if spelling(old) != spelling(new) and not is_unknown:
            break
    return spelling(old), spelling(new)


def _release(package: Package) -> str:
    return package.version + (f" at {package.commit}" if package.commit else "")


def _with_origin(package: Package) -> str:
    return f"{_release(package)} ({package.channel or package.origin})"


def _with_build(package: Package) -> str:
    return " ".join(filter(None, (_release(package), "build", package.build, package.digest)))


def _with_edits(package: Package) -> str:
    edits = ", ".join(f"{name} {digest}" for name, digest in sorted(package.edited.items()))
    return _release(package) + (f" with edited {edits}" if edits else "")


KIND = ChangeKind("package", find, apply=apply, position=40)
