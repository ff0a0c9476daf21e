"""Says in a few words how an input that both sides have differs."""

from ...model.content import UNPROVED, FileChange, changed_files
from ...model.setup import Input
from ...text.plural import abbreviated_list, count
from .pair import SetupPair

_NAMED_FILES = 3
_WORDS: dict[FileChange, str] = {
    "changed": "changed",
    "added": "added",
    "removed": "removed",
    "unproved": "written since, and not hashed",
}


def describe_difference(pair: SetupPair, old: Input, new: Input) -> str:
    return "; ".join(filter(None, (moved_link(pair, old, new), _of_content(old, new))))


def moved_link(pair: SetupPair, old: Input, new: Input) -> str | None:
    if old.target and new.target and old.target != pair.moved_to_a(new.target):
        return f"a link's target moved: {old.target} → {new.target}"
    return None


def _of_content(old: Input, new: Input) -> str:
    if old.names_only:
        return f"other names in it, {old.files:,} → {new.files:,}"
    if old.settings or new.settings:
        return "other settings"
    if old.listed_files and new.listed_files:
        changes = changed_files(old.listed_files, new.listed_files)
        if parts := [_files(changes, how) for how in _WORDS if how in changes.values()]:
            return "; ".join(parts)
    if old.match(new) == "unproved":
        return UNPROVED
    if old.files != new.files:
        return f"{old.files or 1:,} → {new.files or 1:,} files"
    sizes = f", {old.size:,} → {new.size:,} bytes" if old.size != new.size else ""
    return f"other content{sizes}"


def _files(changes: dict[str, FileChange], how: FileChange) -> str:
    names = [name for name, own in changes.items() if own == how]
    listed = abbreviated_list(names, _NAMED_FILES)
    return f"{count(len(names), 'file')} {_WORDS[how]}: {listed}"
