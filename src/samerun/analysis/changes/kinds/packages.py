"""Changes to installed packages."""

from collections.abc import Iterator

from ....model.run import Attempt, Process
from ....model.setup import Package, canonical_name
from ..pair import Pair, Ranked, Suspicion, change, differing

NOT_IMPORTED = "never imported by either run"


def changes(pair: Pair) -> Iterator[Ranked]:
    """Those of the main process, then those of other scripts in environments of their own."""
    seen = set()
    for a, b in zip(_environments(pair.a), _environments(pair.b), strict=False):
        by_name = ({canonical_name(p.name): p for p in side.packages} for side in (a, b))
        for name, old, new in differing(*by_name):
            spelled = _spell(old, new)
            if spelled[0] != spelled[1] and (name, spelled) not in seen:
                seen.add((name, spelled))
                yield _ranked(pair, old, new, spelled)


def _environments(attempt: Attempt) -> list[Process]:
    by_prefix: dict[str | None, Process] = {}
    for process in attempt.processes:
        by_prefix.setdefault(process.python.prefix if process.python else None, process)
    return list(by_prefix.values())


def _ranked(
    pair: Pair, old: Package | None, new: Package | None, spelled: tuple[str | None, str | None]
) -> Ranked:
    present = [package for package in (old, new) if package]
    cleared = None
    if pair.watched and all(package.imported is False for package in present):
        cleared = NOT_IMPORTED
    elif old and new and old.origin == new.origin == "editable":
        cleared = "installed from a source, whose files are compared themselves"
    elif old and new and old.digest and _content(old) == _content(new):
        cleared = "the same files, from another place"
    is_used = any(package.imported for package in present)
    found = change("package", present[-1].name, *spelled, cleared)
    return Suspicion.NUMERIC if is_used else Suspicion.UNKNOWN, found


def _content(package: Package) -> tuple[object, ...]:
    return package.version, package.commit, package.digest, package.edited


def _spell(old: Package | None, new: Package | None) -> tuple[str | None, str | None]:
    """Each side in the fewest words that tell it from the other."""
    if old is None or new is None:
        return _release(old) if old else None, _release(new) if new else None
    for spelling in (_release, _with_origin, _with_build, _with_edits):
        if spelling(old) != spelling(new):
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
