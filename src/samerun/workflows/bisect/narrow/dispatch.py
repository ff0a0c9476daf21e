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
    inquiry: Narrowing, whole: Blame, slots: Sequence[SetupPart], held: Collection[SetupPart]
) -> list[Blame]:
    """`whole` blames its slots as they stand, which is the answer where nothing is closer.

    `held` are the slots of the other causes.
    """
    checkouts = Checkouts(inquiry.space)
    try:
        if checkout := checkouts.holding(slots):
            return to_edits(inquiry, checkouts, checkout, whole, held) or [whole]
        if all(slot.kind == "package" for slot in slots):
            return list(_to_version(inquiry, whole, slots)) or [whole]
    except SamerunError as error:
        why = f"not narrowed: {inquiry.space.redactor.text(str(error))}"
        inquiry.oracle.gaps.append(
            Gap("history", ", ".join(change.name for change in whole.changes), why)
        )
    return [whole]


def _to_version(inquiry: Narrowing, whole: Blame, slots: Sequence[SetupPart]) -> Iterable[Blame]:
    """Of several packages that run only together, by the one that requires the others."""
    space = inquiry.space

    def leads(package: Package) -> bool:
        moved = with_release(space, whole.before.edits, package.name, package.version)
        return moved.keys() >= set(slots)

    sides = packages_of(space.good), packages_of(space.bad)
    for old, new in ([side.get(slot) for side in sides] for slot in slots):
        if isinstance(old, InstalledPackage) and isinstance(new, InstalledPackage):
            a, b = ends = old.package, new.package
            if a.commit and b.commit and a.commit != b.commit and len(slots) == 1:
                return to_revisions(inquiry, ends, whole)
            versions = {version_of(a.version), version_of(b.version)} - {None}
            are_releases = a.origin == b.origin == "index" and len(versions) == 2
            if are_releases and (len(slots) == 1 or leads(b)):
                return to_releases(inquiry, ends, whole)
    return ()
