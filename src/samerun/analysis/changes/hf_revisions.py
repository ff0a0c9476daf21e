"""A Hugging Face repository that moved is one Change, however many of its files were read."""

from ...model.change import Change
from ...model.hf_cache import revision_of
from ...model.setup import Setup
from .kinds.inputs import by_name
from .pair import SetupPair


def merge_by_revision(pair: SetupPair, changes: list[Change]) -> list[Change]:
    """The Change of a repository's commit takes the place of the first of its files."""
    old, new = _commits(pair.a), _commits(pair.b)
    revisions = {name: i.revision for side in pair.sides for name, i in by_name(side).items()}
    merged: dict[str | int, Change] = {}
    for number, change in enumerate(changes):
        revision = revisions.get(change.name) or revision_of(f"/{change.name}")
        if (
            change.kind != "input"
            or revision is None
            or old.get(name := revision.repository) == new.get(name)
        ):
            merged[number] = change
            continue
        detail = f"{old.get(name, 'not loaded')} → {new.get(name, 'not loaded')}"
        edits = {**merged[name].edits, **change.all_edits} if name in merged else change.all_edits
        merged[name] = Change(
            "input", name, old.get(name), new.get(name), detail=detail, edits=edits
        )
    return list(merged.values())


def _commits(setup: Setup) -> dict[str, str]:
    revisions = sorted({item.revision for item in setup.inputs if item.revision})
    return {
        name: ", ".join(commit for other, commit in revisions if other == name)
        for name, _ in revisions
    }
