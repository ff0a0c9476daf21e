"""Changes to the files of sources."""

import posixpath
from collections.abc import Iterator

from ....model.manifest import File
from ....model.paths import PYTHON_SUFFIXES, innermost, is_code, is_lock_file, path_and_parents
from ....model.setup import Source
from ..cosmetic import suspicion_of_edit
from ..pair import Pair, Ranked, Suspicion, change, differing, paired_sources
from ..patches import changed_lines, make_patch, read_texts

_DOCUMENT_SUFFIXES = (".md", ".markdown", ".rst", ".adoc", ".tex", ".bib", ".pdf", ".log", ".cff")
_DOCUMENT_NAMES = ("readme", "license", "licence", "changelog", "notice", "authors", "contributing")
_DOCUMENT_FOLDERS = ("docs/", "doc/", ".github/")
_GIT_FILES = (".gitignore", ".gitattributes", ".gitkeep", ".gitmodules")
_SLIGHT = {
    Suspicion.COSMETIC: ", only of comments or layout",
    Suspicion.REPORTING: ", only of docstrings or of statements that print or plot",
}


def changes(pair: Pair) -> Iterator[Ranked]:
    for a, b in paired_sources(pair.a, pair.b):
        if a and b:
            yield from _within_source(pair, a, b)
        elif (source := a or b) and source.role == "path":  # An editable one is a package's change.
            hashes = (a and a.content_hash, b and b.content_hash)
            detail = f"{source.path}, a folder of code that only {'A' if a else 'B'} used"
            yield Suspicion.USED, change("file", f"{source.name}/", *hashes, detail=detail)


def _within_source(pair: Pair, a: Source, b: Source) -> Iterator[Ranked]:
    manifests = pair.a.setup.manifests.get(a.path), pair.b.setup.manifests.get(b.path)
    if a.content_hash == b.content_hash:
        return
    if manifests[0] is None or manifests[1] is None:
        detail = "its content differs, but a list of its files is missing"
        yield (
            Suspicion.USED,
            change("file", f"{b.name}/", a.content_hash, b.content_hash, detail=detail),
        )
        return
    roots = [{source.path for source in side.setup.sources} for side in pair.sides]
    used = [side.setup.used for side in pair.sides]
    read = [{side.setup.absolute(item.path) for item in side.setup.inputs} for side in pair.sides]
    written = [
        {side.setup.absolute(output.path) for output in side.setup.outputs} for side in pair.sides
    ]
    for name, old, new in differing(manifests[0], manifests[1]):
        paths = posixpath.join(a.path, name), posixpath.join(b.path, name)
        if old and new and (old.hash, old.kind) == (new.hash, new.kind):
            continue
        if all(is_lock_file(name, file.size) for file in (old, new) if file):
            continue
        if innermost(paths[0], roots[0]) != a.path and innermost(paths[1], roots[1]) != b.path:
            continue  # A source within this one tells of it.
        is_used = any(not used[n].isdisjoint(path_and_parents(paths[n])) for n in (0, 1))
        is_written = any(paths[n] in written[n] for n in (0, 1)) or (
            None in (old, new)
            and any(not written[n].isdisjoint(path_and_parents(paths[n])) for n in (0, 1))
        )
        if is_written and not is_used:
            cleared: str | None = "an output of one of the runs"
        else:
            is_link = any(file and file.kind == "link" for file in (old, new))
            cleared = None if is_used or is_link else _evidence_against(name, pair.watched)
        is_uncommitted = any(name in (source.uncommitted or ()) for source in (a, b))
        texts = read_texts(pair, paths, (old, new))
        patch = make_patch(f"{b.name}/{name}", (old, new), texts)
        slight = suspicion_of_edit(name, *texts) if old and new and old.kind == new.kind else None
        detail = _describe(old, new, patch, is_uncommitted)
        found = change(
            "file",
            f"{b.name}/{name}",
            old and old.hash,
            new and new.hash,
            cleared,
            detail=detail + _SLIGHT[slight] if slight else detail,
            patch=patch,
            cosmetic=slight == Suspicion.COSMETIC,
        )
        is_data = not is_code(name) and any(read[n] & {*path_and_parents(paths[n])} for n in (0, 1))
        used_as = Suspicion.DATA if is_data else Suspicion.USED
        yield slight or (used_as if is_used else Suspicion.UNKNOWN), found


def _evidence_against(name: str, watched: bool) -> str | None:
    """Native code reads data and settings unseen, but neither Python files nor documents."""
    base = posixpath.basename(name).lower()
    is_document = (
        base.endswith(_DOCUMENT_SUFFIXES)
        or base in _GIT_FILES
        or (
            not is_code(name)
            and (base.startswith(_DOCUMENT_NAMES) or name.startswith(_DOCUMENT_FOLDERS))
        )
    )
    if is_document:
        return "a document that neither run was seen to read"
    # Cython's files act through the extension that is built from them, which is recorded if used.
    return "never used by either run" if watched and name.endswith(PYTHON_SUFFIXES) else None


def _describe(old: File | None, new: File | None, patch: str | None, is_uncommitted: bool) -> str:
    if old and new and old.hash == new.hash:
        return f"{old.kind} → {new.kind}"
    if old and new:
        what = "uncommitted edit" if is_uncommitted else "edited"
    else:
        what = ("added" if new else "removed") + (", uncommitted" if is_uncommitted else "")
    if not patch:
        return what
    signs = [line[0] for line in changed_lines(patch)]
    return f"{what}, +{signs.count('+')} −{signs.count('-')}"
