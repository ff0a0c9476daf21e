"""The Changes between two environment reports.

Nothing ran, so nothing is known to be unused: nearly all is a suspect, in order of relevance.
"""

from collections.abc import Iterator

from ...model.change import Change
from ...model.env_report import EnvReport, is_relevant
from ...model.run import PRESENT, Attempt, Ending, Process
from ...model.setup import Setup, Source, canonical_name
from .kinds import machine, packages, variables
from .pair import Pair, Ranked, Suspicion, change, differing


def as_attempt(report: EnvReport) -> Attempt:
    setup = Setup(
        python=report.python,
        machine=report.machine,
        sources=report.sources,
        packages=report.packages,
        variables=report.variables,
    )
    process = Process("", (), report.python, report.packages, {})
    return Attempt(PRESENT, None, Ending("finished"), setup, (process,), gaps=report.gaps)


def find_changes(a: EnvReport, b: EnvReport) -> list[Change]:
    pair = Pair(as_attempt(a), as_attempt(b))
    relevant = {package.name for package in (*a.packages, *b.packages) if is_relevant(package)}
    ranked = [
        *_source_changes(a, b),
        *(
            (Suspicion.USED if found.name in relevant else Suspicion.UNKNOWN, found)
            for _, found in packages.changes(pair)
        ),
        *variables.launch_changes(pair),
        *machine.python_changes(pair),
        *machine.machine_changes(pair),
    ]
    shadows = ({p.name: p.shadowed_by for p in side.packages} for side in (a, b))
    for name, old, new in differing(*shadows):
        spelled = (f"shadowed by {copy}" if copy else "not shadowed" for copy in (old, new))
        ranked.append((Suspicion.USED, change("package", name, next(spelled), next(spelled))))
    if a.torch and b.torch:  # Its version is a package's change, and its build follows from that.
        fields = (
            ("cuda_available", "xpu_available")
            if a.torch.version != b.torch.version
            else a.torch._fields
        )
        sides = ({field: getattr(torch, field) for field in fields} for torch in (a.torch, b.torch))
        ranked += ((Suspicion.NUMERIC, change("torch", *item)) for item in differing(*sides))
    if a.tools and b.tools:
        ranked += (
            (Suspicion.UNKNOWN, change("machine", *item)) for item in differing(a.tools, b.tools)
        )
    ranked.sort(key=lambda item: (not item[1].suspect, item[0]))
    return [found for _, found in ranked]


def _source_changes(a: EnvReport, b: EnvReport) -> Iterator[Ranked]:
    before = {canonical_name(source.name): source for source in a.sources}
    for new in b.sources:
        old = before.get(canonical_name(new.name))
        if old and old.content_hash != new.content_hash:
            found = _within_source(old, new, a.edits.get(old.name), b.edits.get(new.name))
            yield from ((Suspicion.USED, item) for item in found)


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
