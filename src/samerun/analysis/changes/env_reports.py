"""The Changes between two environment reports.

Nothing ran, so nothing is known to be unused: nearly all is a suspect, in order of relevance.
"""

from collections.abc import Iterator

from ...model.change import Change, Suspicion
from ...model.env_report import EnvReport, is_relevant
from ...model.setup import Setup, Source, canonical_name
from .kinds import machine, packages, python, variables
from .pair import SetupPair, change, differing


def setup_of(report: EnvReport) -> Setup:
    return Setup(
        python=report.python,
        machine=report.machine,
        sources=report.sources,
        packages=report.packages,
        variables=report.variables,
    )


def find_changes(a: EnvReport, b: EnvReport) -> list[Change]:
    pair = SetupPair(setup_of(a), setup_of(b))
    relevant = {package.name for package in (*a.packages, *b.packages) if is_relevant(package)}
    changes = [
        *_source_changes(a, b),
        *(
            found._replace(
                suspicion=Suspicion.USED if found.name in relevant else Suspicion.UNKNOWN
            )
            for found in packages.find(pair)
        ),
        *variables.find(pair),
        *python.find(pair),
        *machine.find(pair),
    ]
    shadows = ({p.name: p.shadowed_by for p in side.packages} for side in (a, b))
    for name, old, new in differing(*shadows):
        spelled = (f"shadowed by {copy}" if copy else "not shadowed" for copy in (old, new))
        changes.append(change("package", name, next(spelled), next(spelled)))
    if a.torch and b.torch:  # Its version is a package's change, and its build follows from that.
        fields = (
            ("cuda_available", "xpu_available")
            if a.torch.version != b.torch.version
            else a.torch._fields
        )
        sides = ({field: getattr(torch, field) for field in fields} for torch in (a.torch, b.torch))
        for name, x, y in differing(*sides):
            changes.append(change("torch", name, x, y, suspicion=Suspicion.NUMERIC))
    for name, x, y in differing(a.tools, b.tools) if a.tools and b.tools else ():
        changes.append(change("machine", name, x, y, suspicion=Suspicion.UNKNOWN))
    return sorted(changes, key=lambda found: (not found.suspect, found.suspicion))


def _source_changes(a: EnvReport, b: EnvReport) -> Iterator[Change]:
    before = {canonical_name(source.name): source for source in a.sources}
    for new in b.sources:
        old = before.get(canonical_name(new.name))
        if old and old.content_hash != new.content_hash:
            yield from _within_source(old, new, a.edits.get(old.name), b.edits.get(new.name))


def _within_source(
    old: Source, new: Source, a: dict[str, str | None] | None, b: dict[str, str | None] | None
) -> list[Change]:
    found = []
    if old.commit != new.commit:
        found.append(
            change("file", f"{new.name}/", old.commit, new.commit, detail="at another commit")
        )
    if a is not None and b is not None and (old.commit is None) == (new.commit is None):
        for path in sorted({*a, *b}):
            if (path in a, a.get(path)) != (path in b, b.get(path)):
                only = None if path in a and path in b else f"only in {'A' if path in a else 'B'}"
                words = ("uncommitted edit", only) if new.commit else (only or "edited",)
                detail = ", ".join(filter(None, words))
                found.append(
                    change("file", f"{new.name}/{path}", a.get(path), b.get(path), detail=detail)
                )
    whole = change(
        "file", f"{new.name}/", old.content_hash, new.content_hash, detail="other content"
    )
    return found or [whole]
