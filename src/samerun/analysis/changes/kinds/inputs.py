"""Changes to the data and settings that runs read."""

from collections.abc import Iterator

from ....model.gap import of_kind
from ....model.manifest import File
from ....model.paths import innermost, is_within, path_and_parents, relative
from ....model.run import PRESENT, Attempt
from ....model.setup import Input
from ...default_settings import default_settings
from ..pair import Pair, Ranked, Suspicion, change, differing, paired_sources
from ..patches import make_patch, read_texts


def changes(pair: Pair) -> Iterator[Ranked]:
    inputs = _inputs_by_name(pair.a), _inputs_by_name(pair.b)
    changed = [(n, a, b) for n, a, b in differing(*inputs) if not _is_same(pair, a, b)]
    defaults = {**default_settings(pair.a), **default_settings(pair.b)}
    # A file that both runs read says more than its folder; a folder, more than its lone files.
    edited = {
        folder for name, a, b in changed if a and b for folder in list(path_and_parents(name))[1:]
    }
    folders = {
        name for name, a, b in changed if name not in edited and any(i and i.files for i in (a, b))
    }
    for name, old, new in changed:
        found = [(side, item) for side, item in enumerate((old, new)) if item]
        if name in edited or not folders.intersection(path_and_parents(name)) <= {name}:
            continue
        if any(_is_told_by_its_source(pair, *one, on_both_sides=len(found) == 2) for one in found):
            continue
        is_output = any(name == output.path for side in pair.sides for output in side.setup.outputs)
        is_unread = all(item.via == "argument" for _, item in found)
        cleared = "an output of the other run" if is_output and is_unread else None
        if len(found) == 1 and defaults.get(name, "") == found[0][1].fingerprint:
            cleared = "default settings, as the other run wrote them on first use"
        detail = _describe(pair, old, new)
        if len(found) == 1 and name in defaults and not cleared:
            detail = f"other content than {'B' if old else 'A'} wrote there on first use"
        more = {"detail": detail, "patch": _patch(pair, name, old, new)}
        prints = (item and item.fingerprint for item in (old, new))
        suspicion = Suspicion.DATA if (old and new) or name in defaults else Suspicion.UNKNOWN
        yield suspicion, change("input", name, next(prints), next(prints), cleared, **more)


def _patch(pair: Pair, name: str, old: Input | None, new: Input | None) -> str | None:
    if not (old and new and old.kept and new.kept) or old.files or new.files:
        return None
    files = File(0, old.size, str(old.fingerprint)), File(0, new.size, str(new.fingerprint))
    paths = pair.a.setup.absolute(old.path), pair.b.setup.absolute(new.path)
    return make_patch(name, files, read_texts(pair, paths, files))


def _inputs_by_name(attempt: Attempt) -> dict[str, Input]:
    """An input within another source is named by it, so that the source may move."""
    names = {source.path: source.name for source in attempt.setup.sources}
    named = {}
    for item in attempt.setup.inputs:
        root = innermost(item.path, names) if item.path.startswith("/") else None
        named[f"{names[root]}/{relative(item.path, root)}" if root else item.path] = item
    return named


def _is_same(pair: Pair, a: Input | None, b: Input | None) -> bool:
    """A fingerprint that is missing is a gap of its run, and no change. Nor is a mere listing of
    a folder that the other run did not list, or read from."""
    if a is None or b is None:
        return any(item and item.names_only for item in (a, b)) and pair.b.number != PRESENT
    # One that seemed to hold a credential has the fingerprint of its rest. Its source has it whole.
    withholding = pair.b if a.kept else pair.a
    is_withheld = a.kept != b.kept and of_kind(withholding.gaps, "secret")
    if (
        is_withheld
        and not withholding.setup.sandbox_variables
        and (file := _file_in_source(pair.a, a))
    ):
        return file.kept and file == _file_in_source(pair.b, b)
    are_unlike = a.names_only != b.names_only or None in (a.fingerprint, b.fingerprint)
    return are_unlike or a.fingerprint == b.fingerprint


def _file_in_source(attempt: Attempt, item: Input) -> File | None:
    path = attempt.setup.absolute(item.path)
    root = innermost(path, attempt.setup.manifests)
    return attempt.setup.manifests[root].get(relative(path, root)) if root else None


def _is_told_by_its_source(pair: Pair, side: int, item: Input, *, on_both_sides: bool) -> bool:
    """Whether the input lies in a source, whose files say all that there is to say of it."""
    path = pair.sides[side].setup.absolute(item.path)
    for a, b in paired_sources(pair.a, pair.b):
        if a is None or b is None or not is_within(path, root := (a, b)[side].path):
            continue
        name = relative(path, root)
        old, new = pair.a.setup.manifests.get(a.path, {}), pair.b.setup.manifests.get(b.path, {})
        if item.settings:  # A source has not even a hash of such a file.
            is_told = (name in old) != (name in new)
        elif item.files is not None:
            is_told = any(is_within(inner, name) for inner, _, _ in differing(old, new))
        else:  # A file that both have alike and only one read follows from some other change.
            is_told = old.get(name) != new.get(name) or (name in old and not on_both_sides)
        if is_told:
            return True
    return False


def _describe(pair: Pair, old: Input | None, new: Input | None) -> str:
    if old is None or new is None:
        return "gone" if pair.b.number == PRESENT else f"read only by {'A' if old else 'B'}"
    if old.names_only:
        return f"other names in it, {old.files:,} → {new.files:,}"
    if old.settings or new.settings:
        return "other settings"
    if old.files != new.files:
        return f"{old.files or 1:,} → {new.files or 1:,} files"
    sizes = f", {old.size:,} → {new.size:,} bytes" if old.size != new.size else ""
    return f"other content{sizes}"
