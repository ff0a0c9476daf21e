"""Changes to the data and settings that runs read."""

import posixpath
from collections.abc import Iterator, Mapping

from ....model.change import Change, Edits, SetupPart, Suspicion
from ....model.content import DIFFERENT
from ....model.gap import of_kind
from ....model.library_files import is_dataset_info
from ....model.manifest import File
from ....model.paths import innermost, is_within, path_and_parents, relative
from ....model.setup import Input, Setup, updated
from ...default_settings import default_settings
from ..input_details import describe_difference, moved_link
from ..pair import SetupPair, change, differing
from ..patches import make_patch, read_texts
from ..relocation import paired_sources
from . import ChangeKind

_Inputs = tuple[Input | None, Input | None]
_SAME_CONTENT = "no difference was found in what it leads to"
_REST_OF_FOLDER = "the files in it that both runs read are compared themselves"


def find(pair: SetupPair) -> Iterator[Change]:
    read = by_name(pair.a), by_name(pair.b)
    changed = {name: (a, b) for name, a, b in differing(*read) if not _is_same(pair, a, b)}
    # A file that both runs read says more than its folder; a folder, more than its other files.
    explained = {
        folder for name, (a, b) in changed.items() if a and b for folder in _folders_above(name)
    }
    folders = {name for name, items in changed.items() if any(i and i.files for i in items)}
    folders -= explained
    saved = _files_in_folders(read[1])
    edits: dict[str, dict[SetupPart, Input | None]] = {}
    for name, (old, new) in changed.items():
        if not _is_told_by_a_source(pair, old, new):
            outermost = [name, *(folder for folder in _folders_above(name) if folder in folders)][
                -1
            ]
            edits.setdefault(outermost, {}).update(_edits(pair, old, new or saved.get(name)))
    defaults = {**default_settings(pair.a), **default_settings(pair.b)}
    for name, (old, new) in changed.items():
        if name in edits and name not in explained:
            yield _change(pair, name, (old, new), defaults)._replace(edits=edits[name])
        elif pair.is_now or not folders.isdisjoint(_folders_above(name)):
            continue
        elif old and new and old.saved_files and new.saved_files:
            yield from _unread_files(pair, name, (old, new), read)
        elif name in edits:
            found = _change(pair, name, (old, new), defaults)
            yield found._replace(suspect=False, cleared=_REST_OF_FOLDER, edits=edits[name])
    for name, old, new in differing(*read):
        if old and new and name not in changed and (detail := moved_link(pair, old, new)):
            yield change("input", name, old.target, new.target, _SAME_CONTENT, detail=detail)


def apply(setup: Setup, values: Mapping[str, Input | None]) -> Setup:
    """A folder in which a file is replaced becomes its files or, if unsaved, is left unchecked."""
    inputs = {setup.absolute(item.path): item for item in setup.inputs}
    for folder in {folder for path in values for folder in _folders_above(path)} - values.keys():
        if folder in inputs and inputs[folder].saved_files:
            inputs = {**_files_in_folders({folder: inputs.pop(folder)}), **inputs}
        elif folder in inputs:
            inputs[folder] = inputs[folder]._replace(fingerprint=None)
    return setup._replace(inputs=tuple(updated(inputs, values).values()))


def _change(pair: SetupPair, name: str, items: _Inputs, defaults: Mapping[str, str]) -> Change:
    old, new = items
    present = [item for item in items if item]
    is_output = any(name == output.path for side in pair.sides for output in side.outputs)
    is_unread = all(item.via == "argument" for item in present)
    cleared = "an output of the other run" if is_output and is_unread else None
    detail = _describe(pair, old, new)
    if len(present) == 1 and name in defaults:
        if defaults[name] == present[0].fingerprint:
            cleared = "default settings, as the other run wrote them on first use"
        elif not cleared:
            detail = f"other content than {'B' if old else 'A'} wrote there on first use"
    elif len(present) == 1 and not pair.is_now:
        detail += _as_the_other_wrote_it(present[0], pair.b if old else pair.a, "B" if old else "A")
    return change(
        "input",
        name,
        old and old.identity,
        new and new.identity,
        cleared,
        detail=detail,
        patch=_patch(pair, name, old, new),
        suspicion=Suspicion.DATA if (old and new) or name in defaults else Suspicion.UNKNOWN,
    )


def _as_the_other_wrote_it(item: Input, other: Setup, label: str) -> str:
    """As with a cache: one run computes it, and the next only reads it."""
    hashes = (output.hash for output in other.outputs if output.path == item.path)
    return f", as {label} wrote it" if item.whole_hash and item.whole_hash in hashes else ""


def _edits(pair: SetupPair, old: Input | None, new: Input | None) -> Edits:
    new = pair.moved_to_a(new and new._replace(listed_files={}))
    if (item := old or new) is None or (old and new and old.match(new) not in DIFFERENT):
        return {}
    return {SetupPart("input", pair.a.absolute(item.path)): new}


def _unread_files(
    pair: SetupPair, name: str, folders: tuple[Input, Input], read: tuple[dict[str, Input], ...]
) -> Iterator[Change]:
    """Those of a saved folder that no other Change tells of. Native code may have read them."""
    for inner, old, new in differing(*(_files_in_folders({name: one}) for one in folders)):
        is_told = any(inner in side for side in read) or _is_told_by_a_source(pair, old, new)
        if not is_told and (edits := _edits(pair, old, new)):
            detail = _describe(pair, old, new) if old and new else "added" if new else "removed"
            fingerprints = old and old.fingerprint, new and new.fingerprint
            cleared = "neither run was seen to read it"
            yield change("input", inner, *fingerprints, cleared, detail=detail, edits=edits)


def _files_in_folders(inputs: Mapping[str, Input]) -> dict[str, Input]:
    """The files of the saved folders among the inputs, each as an input of its own."""
    return {
        posixpath.normpath(f"{name}/{inner}"): Input(
            path=posixpath.normpath(f"{folder.path}/{inner}"),
            size=file.size,
            fingerprint=file.hash if file.kept else None,
            kept=file.kept,
            via=folder.via,
        )
        for name, folder in inputs.items()
        for inner, file in folder.saved_files.items()
    }


def _folders_above(path: str) -> list[str]:
    return list(path_and_parents(path))[1:]


def _patch(pair: SetupPair, name: str, old: Input | None, new: Input | None) -> str | None:
    if not (old and new and old.kept and new.kept) or old.files or new.files:
        return None
    files = File(0, old.size, str(old.fingerprint)), File(0, new.size, str(new.fingerprint))
    paths = pair.a.absolute(old.path), pair.b.absolute(new.path)
    return make_patch(name, files, read_texts(pair, paths, files))


def by_name(setup: Setup) -> dict[str, Input]:
    """An input within another source is named by it, so that the source may move."""
    names = {source.path: source.name for source in setup.sources}
    named = {}
    for item in setup.inputs:
        root = innermost(item.path, names) if item.path.startswith("/") else None
        named[f"{names[root]}/{relative(item.path, root)}" if root else item.path] = item
    return named


def _is_same(pair: SetupPair, a: Input | None, b: Input | None) -> bool:
    """A fingerprint that is missing is a gap of its run, and no change. Nor is a mere listing of
    a folder that the other run did not list, or read from."""
    if a is None or b is None:
        other = pair.a if a is None else pair.b
        if any(item and item.is_native for item in (a, b)) and not other.watched_native:
            return not pair.is_now  # The other run may well have read it, unseen.
        if _is_hidden_by_a_cache(a or b, other):
            return not pair.is_now
        return any(item and item.names_only for item in (a, b)) and not pair.is_now
    # One that seemed to hold a credential has the fingerprint of its rest. Its source has it whole.
    side = 1 if a.kept else 0
    gaps = pair.attempts[side].gaps if pair.attempts else ()
    is_withheld = a.kept != b.kept and of_kind(gaps, "secret")
    is_trial = bool(pair.sides[side].sandbox_variables)
    if is_withheld and not is_trial and (file := _file_in_source(pair.a, a)):
        return file.kept and file == _file_in_source(pair.b, b)
    are_unlike = a.names_only != b.names_only or None in (a.fingerprint, b.fingerprint)
    return are_unlike or a.match(b) not in DIFFERENT


def _is_hidden_by_a_cache(item: Input | None, other: Setup) -> bool:
    """Whether only one record looked behind the cache of `datasets`. An older one has the cache's
    own description of a data set in place of its files."""

    def is_description(found: Input) -> bool:
        return not found.is_behind_cache and is_dataset_info(found.path)

    if item and item.is_behind_cache:
        return any(map(is_description, other.inputs))
    return (
        item is not None and is_description(item) and any(i.is_behind_cache for i in other.inputs)
    )


def _file_in_source(setup: Setup, item: Input) -> File | None:
    path = setup.absolute(item.path)
    root = innermost(path, setup.manifests)
    return setup.manifests[root].get(relative(path, root)) if root else None


def _is_told_by_a_source(pair: SetupPair, old: Input | None, new: Input | None) -> bool:
    """Whether the input lies in a source, whose files say all that there is to say of it."""
    present = [(side, item) for side, item in enumerate((old, new)) if item]
    return any(_source_tells(pair, *one, on_both_sides=len(present) == 2) for one in present)


def _source_tells(pair: SetupPair, side: int, item: Input, *, on_both_sides: bool) -> bool:
    path = pair.sides[side].absolute(item.path)
    for a, b in paired_sources(pair.a, pair.b):
        if a is None or b is None or not is_within(path, root := (a, b)[side].path):
            continue
        name = relative(path, root)
        old, new = pair.a.manifests.get(a.path, {}), pair.b.manifests.get(b.path, {})
        if item.settings:  # A source has not even a hash of such a file.
            is_told = (name in old) != (name in new)
        elif item.files is not None:
            is_told = any(is_within(inner, name) for inner, _, _ in differing(old, new))
        else:  # A file that both have alike and only one read follows from some other change.
            is_told = old.get(name) != new.get(name) or (name in old and not on_both_sides)
        if is_told:
            return True
    return False


def _describe(pair: SetupPair, old: Input | None, new: Input | None) -> str:
    if old is None or new is None:
        return "gone" if pair.is_now else f"read only by {'A' if old else 'B'}"
    return describe_difference(pair, old, new)


KIND = ChangeKind("input", find, apply=apply, position=50)
