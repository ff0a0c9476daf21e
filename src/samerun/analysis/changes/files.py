"""Changes to the files of sources, and to inputs."""

import difflib
import posixpath
from collections.abc import Iterator

from ...model.manifest import File
from ...model.paths import PYTHON_SUFFIXES, is_code, is_within, lineage, relative
from ...model.run import Attempt
from ...model.setup import Input, Source
from ..sources import innermost
from .pair import Likelihood, Pair, Ranked, change, differing, in_full, paired_sources

_DOCUMENT_SUFFIXES = (".md", ".markdown", ".rst", ".adoc", ".tex", ".bib", ".pdf", ".log", ".cff")
_DOCUMENT_NAMES = ("readme", "license", "licence", "changelog", "notice", "authors", "contributing")
_DOCUMENT_FOLDERS = ("docs/", "doc/", ".github/")
_GIT_FILES = (".gitignore", ".gitattributes", ".gitkeep", ".gitmodules")


def file_changes(pair: Pair) -> Iterator[Ranked]:
    for a, b in paired_sources(pair.a, pair.b):
        if a and b:
            yield from _within_source(pair, a, b)
        elif (source := a or b) and source.role == "path":  # An editable one is a package's change.
            hashes = (a and a.content_hash, b and b.content_hash)
            detail = f"a folder of code that only {'A' if a else 'B'} used"
            yield Likelihood.USED, change("file", f"{source.name}/", *hashes, detail=detail)


def _within_source(pair: Pair, a: Source, b: Source) -> Iterator[Ranked]:
    manifests = pair.a.manifests.get(a.path), pair.b.manifests.get(b.path)
    if a.content_hash == b.content_hash:
        return
    if manifests[0] is None or manifests[1] is None:
        detail = "its content differs, but a list of its files is missing"
        yield (
            Likelihood.USED,
            change("file", f"{b.name}/", a.content_hash, b.content_hash, detail=detail),
        )
        return
    roots = [{source.path for source in side.setup.sources} for side in pair.sides]
    used = [side.used for side in pair.sides]
    written = [{in_full(side, output.path) for output in side.outputs} for side in pair.sides]
    for name, old, new in differing(manifests[0], manifests[1]):
        paths = posixpath.join(a.path, name), posixpath.join(b.path, name)
        if old and new and (old.hash, old.kind) == (new.hash, new.kind):
            continue
        if innermost(paths[0], roots[0]) != a.path and innermost(paths[1], roots[1]) != b.path:
            continue  # A source within this one tells of it.
        is_used = any(not used[n].isdisjoint(lineage(paths[n])) for n in (0, 1))
        if not is_used and any(not written[n].isdisjoint(lineage(paths[n])) for n in (0, 1)):
            cleared: str | None = "an output of one of the runs"
        else:
            is_link = any(file and file.kind == "link" for file in (old, new))
            cleared = None if is_used or is_link else _evidence_against(name, pair.watched)
        is_uncommitted = any(name in (source.uncommitted or ()) for source in (a, b))
        patch = _patch(pair, f"{b.name}/{name}", paths, (old, new))
        found = change(
            "file",
            f"{b.name}/{name}",
            old and old.hash,
            new and new.hash,
            cleared,
            detail=_describe(old, new, patch, is_uncommitted),
            patch=patch,
        )
        yield Likelihood.USED if is_used else Likelihood.UNKNOWN, found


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


def _patch(
    pair: Pair, name: str, paths: tuple[str, str], files: tuple[File | None, File | None]
) -> str | None:
    old, new = (pair.read_text(n, paths[n], file) if file else "" for n, file in enumerate(files))
    if old is None or new is None:
        return None
    labels = [
        f"{side}/{name}" if file else "/dev/null" for side, file in zip("ab", files, strict=True)
    ]
    lines = difflib.unified_diff(_lines(old), _lines(new), labels[0], labels[1])
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def _lines(text: str) -> list[str]:
    *whole, rest = text.split("\n")
    return [f"{line}\n" for line in whole] + [rest] * bool(rest)


def changed_lines(patch: str | None) -> list[str]:
    return [line for line in (patch or "").split("\n")[2:] if line.startswith(("+", "-"))]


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


def input_changes(pair: Pair) -> Iterator[Ranked]:
    inputs = _inputs_by_name(pair.a), _inputs_by_name(pair.b)
    changed = [(n, a, b) for n, a, b in differing(*inputs) if not _is_same(a, b)]
    for name, old, new in changed:
        found = [(side, item) for side, item in enumerate((old, new)) if item]
        if any(_is_told_by_its_source(pair, *one, on_both_sides=len(found) == 2) for one in found):
            continue
        if any(other != name and is_within(other, name) and a and b for other, a, b in changed):
            continue  # A file within this folder tells of it.
        is_output = any(name == output.path for side in pair.sides for output in side.outputs)
        is_unread = all(item.via == "argument" for _, item in found)
        patch = None
        if old and new and old.kept and new.kept and old.files is None and new.files is None:
            files = File(0, old.size, str(old.fingerprint)), File(0, new.size, str(new.fingerprint))
            patch = _patch(
                pair, name, (in_full(pair.a, old.path), in_full(pair.b, new.path)), files
            )
        yield (
            Likelihood.USED if old and new else Likelihood.UNKNOWN,
            change(
                "input",
                name,
                old and old.fingerprint,
                new and new.fingerprint,
                "an output of the other run" if is_output and is_unread else None,
                detail=_describe_input(old, new),
                patch=patch,
            ),
        )


def _inputs_by_name(attempt: Attempt) -> dict[str, Input]:
    """An input within another source is named by it, so that the source may move."""
    names = {source.path: source.name for source in attempt.setup.sources}
    named = {}
    for item in attempt.setup.inputs:
        root = innermost(item.path, names) if item.path.startswith("/") else None
        named[f"{names[root]}/{relative(item.path, root)}" if root else item.path] = item
    return named


def _is_same(a: Input | None, b: Input | None) -> bool:
    """A fingerprint that is missing is a gap of its run, and no change."""
    return (
        a is not None
        and b is not None
        and (a.fingerprint == b.fingerprint or None in (a.fingerprint, b.fingerprint))
    )


def _is_told_by_its_source(pair: Pair, side: int, item: Input, *, on_both_sides: bool) -> bool:
    """Whether the input lies in a source, whose files say all that there is to say of it."""
    path = in_full(pair.sides[side], item.path)
    for a, b in paired_sources(pair.a, pair.b):
        if a is None or b is None or not is_within(path, root := (a, b)[side].path):
            continue
        name = relative(path, root)
        old, new = pair.a.manifests.get(a.path, {}), pair.b.manifests.get(b.path, {})
        if item.files is not None:
            is_told = any(is_within(inner, name) for inner, _, _ in differing(old, new))
        else:  # A file that both have alike and only one read follows from some other change.
            is_told = old.get(name) != new.get(name) or (name in old and not on_both_sides)
        if is_told:
            return True
    return False


def _describe_input(old: Input | None, new: Input | None) -> str:
    if old is None or new is None:
        return f"read only by {'A' if old else 'B'}"
    if old.files != new.files:
        return f"{old.files or 1:,} → {new.files or 1:,} files"
    return "other content" + (
        f", {old.size:,} → {new.size:,} bytes" if old.size != new.size else ""
    )
