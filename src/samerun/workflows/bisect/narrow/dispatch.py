"""From the Changes that a search has found to the releases, commits and files to blame."""

from collections.abc import Collection, Iterable, Sequence

from ....analysis.changes.kinds.packages import InstalledPackage, packages_of
from ....environments.releases import version_of
from ....model.change import SetupPart
from ....model.errors import SamerunError
from ....model.gap import Gap
from ....model.setup import Package
from .files import Checkouts, to_edits
from .git_package import to_revisions
from .releases import to_releases, with_release
from .search import Blame, Narrowing


def narrowed(
    narrowing: Narrowing,
    whole: Blame,
    edited_parts: Sequence[SetupPart],
    held: Collection[SetupPart],
) -> list[Blame]:
    """`whole` blames its parts as they stand, which is the answer where nothing is closer.

    `held` are the parts of the other causes.
    """
    checkouts = Checkouts(narrowing.space)
    try:
        if checkout := checkouts.holding(edited_parts):
            return to_edits(narrowing, checkouts, checkout, whole, held) or [whole]
        if all(part.kind == "package" for part in edited_parts):
            return list(_to_version(narrowing, whole, edited_parts)) or [whole]
    except SamerunError as error:
        why = f"not narrowed: {narrowing.space.redactor.text(str(error))}"
        narrowing.oracle.gaps.append(
            Gap("history", ", ".join(change.name for change in whole.changes), why)
        )
    return [whole]


def _to_version(
    narrowing: Narrowing, whole: Blame, edited_parts: Sequence[SetupPart]
) -> Iterable[Blame]:
    """Of several packages that run only together, by the one that requires the others."""
    space = narrowing.space

    def leads(package: Package) -> bool:
        moved = with_release(space, whole.before.edits, package.name, package.version)
        return moved.keys() >= set(edited_parts)

    sides = packages_of(space.good), packages_of(space.bad)
    for old, new in ([side.get(part) for side in sides] for part in edited_parts):
        if isinstance(old, InstalledPackage) and isinstance(new, InstalledPackage):
            a, b = ends = old.package, new.package
            if a.commit and b.commit and a.commit != b.commit and len(edited_parts) == 1:
                return to_revisions(narrowing, ends, whole)
            versions = {version_of(a.version), version_of(b.version)} - {None}
            are_releases = a.origin == b.origin == "index" and len(versions) == 2
            if are_releases and (len(edited_parts) == 1 or leads(b)):
                return to_releases(narrowing, ends, whole)
    return ()
