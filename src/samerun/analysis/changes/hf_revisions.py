"""A Hugging Face repository that moved is one Change, however many of its files were read."""

from ...model.change import Change
from ...model.hf_cache import revision_of
from ...model.setup import Setup


def by_revision(changes: list[Change], a: Setup, b: Setup) -> list[Change]:
    """The Change of a repository's commit takes the place of the first of its files."""
    old, new = _commits(a), _commits(b)
    moved = {name for name in {**old, **new} if old.get(name) != new.get(name)}
    folded = []
    for change in changes:
        revision = revision_of(f"/{change.name}") if change.kind == "input" else None
        if revision is None or (name := revision.repository) not in moved:
            folded.append(change)
        elif not any(earlier.name == name for earlier in folded):
            detail = f"{old.get(name, 'not loaded')} → {new.get(name, 'not loaded')}"
            folded.append(Change("input", name, old.get(name), new.get(name), detail=detail))
    return folded


def _commits(setup: Setup) -> dict[str, str]:
    revisions = sorted({item.revision for item in setup.inputs if item.revision})
    return {
        name: ", ".join(commit for other, commit in revisions if other == name)
        for name, _ in revisions
    }
