"""Changes to the files of sources."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from ....model.change import Change, Edits, SetupPart, Suspicion
from ....model.content import UNPROVED
from ....model.manifest import File, content_hash
from ....model.paths import (
    PYTHON_SUFFIXES,
    SUITE_FILE,
    absolute,
    innermost,
    is_code,
    is_lock_file,
    is_within,
    path_and_parents,
    relative,
)
from ....model.setup import Setup, Source, updated
from ..cosmetic import suspicion_of_edit
from ..pair import SetupPair, change, differing
from ..patches import SLIGHT_EDITS, line_counts, make_patch, read_texts
from ..relocation import paired_sources
from . import ChangeKind, inputs

_DOCUMENT_SUFFIXES = (".md", ".markdown", ".rst", ".adoc", ".tex", ".bib", ".pdf", ".log", ".cff")
_DOCUMENT_NAMES = ("readme", "license", "licence", "changelog", "notice", "authors", "contributing")
_DOCUMENT_FOLDERS = ("docs/", "doc/", ".github/")
_GIT_FILES = (".gitignore", ".gitattributes", ".gitkeep", ".gitmodules")


def find(pair: SetupPair) -> Iterator[Change]:
    for a, b in paired_sources(pair.a, pair.b):
        if a and b and a.content_hash != b.content_hash:
            yield from _within_source(pair, a, b)
        if a and b:
            yield from _between_samples(pair, a, b)


def apply(setup: Setup, files: Mapping[str, File | None]) -> Setup:
    """A file goes into every source that holds it, since one source may lie within another."""
    sources, manifests = [], dict(setup.manifests)
    for source in setup.sources:
        root, uncommitted = source.path, source.uncommitted
        edits = {relative(path, root): f for path, f in files.items() if is_within(path, root)}
        if edits and root in manifests:
            manifests[root] = updated(manifests[root], edits)
            source = source._replace(
                content_hash=content_hash(manifests[root]),
                dirty=True if source.commit else None,
                uncommitted=None if uncommitted is None else tuple(sorted({*uncommitted, *edits})),
            )
        sources.append(source)
    # An input that was saved under the same path would overwrite the new file.
    replaced = {path: None for path, file in files.items() if file is None or file.kept}
    large = {path: version for path, version in setup.large_files.items() if path not in files}
    setup = setup._replace(sources=tuple(sources), manifests=manifests, large_files=large)
    return inputs.apply(setup, replaced)


def files_of(setup: Setup) -> Edits:
    """Every file of the sources, as an edit would have it. An inner source wins."""
    return {
        SetupPart("file", absolute(name, root)): file
        for root, manifest in sorted(setup.manifests.items())
        for name, file in manifest.items()
    }


def _within_source(pair: SetupPair, a: Source, b: Source) -> Iterator[Change]:
    manifests = pair.a.manifests.get(a.path), pair.b.manifests.get(b.path)
    if manifests[0] is None or manifests[1] is None:
        detail = "its content differs, but a list of its files is missing"
        yield change("file", f"{b.name}/", a.content_hash, b.content_hash, detail=detail)
        return
    roots = [{source.path for source in side.sources} for side in pair.sides]
    used = [side.used for side in pair.sides]
    read = [{side.absolute(item.path): item for item in side.inputs} for side in pair.sides]
    written = [{side.absolute(output.path) for output in side.outputs} for side in pair.sides]
    output_shapes = {_without_numbers(path) for paths in written for path in paths}
    for name, old, new in differing(manifests[0], manifests[1]):
        paths = posixpath.join(a.path, name), posixpath.join(b.path, name)
        if old and new and old.has_content_of(new):
            continue
        if all(is_lock_file(name, file.size) for file in (old, new) if file):
            continue
        if innermost(paths[0], roots[0]) != a.path and innermost(paths[1], roots[1]) != b.path:
            continue  # A source within this one tells of it.
        is_used = any(not used[n].isdisjoint(path_and_parents(paths[n])) for n in (0, 1))
        if name.endswith(".ipynb") and pair.a.cells and pair.b.cells:  # Its folder says nothing.
            is_used = any(paths[n] in used[n] for n in (0, 1))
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
        shapes = path_and_parents(_without_numbers(paths[1]))
        if not (is_used or is_written or output_shapes.isdisjoint(shapes)):
            slight = Suspicion.LEFT_OVER
        detail = _describe(old, new, patch, is_uncommitted)
        is_read = any(not read[n].keys().isdisjoint(path_and_parents(paths[n])) for n in (0, 1))
        used_as = Suspicion.DATA if is_read and not is_code(name) else Suspicion.USED
        edits: dict[SetupPart, object] = {SetupPart("file", paths[0]): new}
        if new and not new.kept and is_read:  # Only its record as an input can restore it.
            edits[SetupPart("input", paths[0])] = pair.moved_to_a(read[1].get(paths[1]))
        yield change(
            "file",
            f"{b.name}/{name}",
            old and old.hash,
            new and new.hash,
            cleared,
            detail=detail + SLIGHT_EDITS[slight] if slight else detail,
            patch=patch,
            cosmetic=slight == Suspicion.COSMETIC,
            suspicion=slight or (used_as if is_used else Suspicion.UNKNOWN),
            edits=edits,
        )


def _without_numbers(path: str) -> str:
    """The outputs of a script's runs are often named alike, but for a time, a count or a score."""
    return re.sub(r"\d+", "0", path)


def _between_samples(pair: SetupPair, a: Source, b: Source) -> Iterator[Change]:
    """Large files that are alike in the manifests. The store lacks them, so there are no edits."""
    read = [{side.absolute(item.path) for item in side.inputs} for side in pair.sides]
    for path, old in pair.a.large_files.items():
        name = relative(path, a.path)
        new = pair.b.large_files.get(other := posixpath.join(b.path, name))
        if new is None or innermost(path, pair.a.manifests) != a.path or old.match(new) == "same":
            continue
        is_told = pair.a.manifests[a.path].get(name) != pair.b.manifests.get(b.path, {}).get(name)
        is_input = all(
            not own.isdisjoint(path_and_parents(place))
            for own, place in zip(read, (path, other), strict=True)
        )
        if not is_told and not is_input:
            is_used = path in pair.a.used or other in pair.b.used
            yield change(
                "file",
                f"{b.name}/{name}",
                old.hash or old.stamp,
                new.hash or new.stamp,
                None if is_used else _evidence_against(name, pair.watched),
                detail="edited" if old.match(new) == "changed" else UNPROVED,
                suspicion=Suspicion.USED if is_used else Suspicion.UNKNOWN,
            )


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
    if name.lower() == SUITE_FILE:
        return "the suite of `compare`, which neither run was seen to read"
    # Cython's files act through the extension that is built from them, which is recorded if used.
    return "never used by either run" if watched and name.endswith(PYTHON_SUFFIXES) else None


def _describe(old: File | None, new: File | None, patch: str | None, is_uncommitted: bool) -> str:
    if old and new and old.hash == new.hash:
        return f"{old.kind} → {new.kind}"
    if old and new:
        what = "uncommitted edit" if is_uncommitted else "edited"
    else:
        what = ("added" if new else "removed") + (", uncommitted" if is_uncommitted else "")
    return f"{what}, {line_counts(patch)}" if patch else what


KIND = ChangeKind("file", find, apply=apply, position=30)
