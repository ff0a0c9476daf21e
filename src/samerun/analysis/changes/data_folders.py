"""Joins the Changes to many files of one data set, such as its shards, into one."""

from collections import defaultdict
from collections.abc import Sequence
from posixpath import dirname

from ...model.change import Change
from ...model.paths import SETTINGS_SUFFIXES
from ...text.plural import count

#: So many files, or subfolders, make their folder stand for them.
_MANY = 4


def joined_by_folder(changes: Sequence[Change]) -> list[Change]:
    """Each folder takes the place of its first file. Only files that changed alike are joined."""
    entries = defaultdict[object, set[str]](set)
    for one in filter(_is_of_data, changes):
        for entry in (one.name, dirname(one.name)):
            entries[dirname(entry), entry == one.name, _sort_of(one)].add(entry)

    def folder_of(change: Change) -> str | None:
        parent = dirname(change.name)
        for folder, is_parent in ((dirname(parent), False), (parent, True)):
            if folder.strip("/") and len(entries[folder, is_parent, _sort_of(change)]) >= _MANY:
                return folder
        return None

    groups: dict[tuple[str | None, object], list[Change]] = {}
    for place, one in enumerate(changes):
        folder = folder_of(one) if _is_of_data(one) else None
        groups.setdefault((folder, _sort_of(one) if folder else place), []).append(one)
    return [_joined(folder, own) if folder else own[0] for (folder, _), own in groups.items()]


def _is_of_data(change: Change) -> bool:
    is_plain = change.kind == "input" and not change.effects
    return is_plain and not change.name.endswith(SETTINGS_SUFFIXES)


def _sort_of(change: Change) -> tuple[str | None, str | None, tuple[str, ...]]:
    how = change.detail if None in (change.a, change.b) else "changed"
    return how, change.cleared, change.written_by


def _joined(folder: str, changes: list[Change]) -> Change:
    """Its `a` and `b` are the number of files, on each side that has them."""
    first, number = changes[0], len(changes)
    return first._replace(
        name=f"{folder}/",
        a=first.a and number,
        b=first.b and number,
        detail=f"{count(number, 'file')} {_sort_of(first)[0]}",
        patch=None,
        edits={part: value for one in changes for part, value in one.edits.items()},
    )
