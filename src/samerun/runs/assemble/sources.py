"""The sources as they ran: each snapshot, plus the code that was imported, less the outputs."""

import stat
from collections.abc import Callable

from ...model.events import CodeFile
from ...model.gap import Gap
from ...model.manifest import File, Manifest, content_hash
from ...model.paths import innermost, relative
from ...model.setup import Input, Output, Source

_ROLES = ("project", "editable", "path")


def sources_as_run(
    snapshots: list[Source],
    code: list[CodeFile],
    inputs: list[Input],
    outputs: list[Output],
    load_manifest: Callable[[Source, list[Gap]], Manifest | None],
    gaps: list[Gap],
) -> tuple[tuple[Source, ...], dict[str, Manifest]]:
    """The sources, with unique names and the project first, and each one's manifest by path."""
    first = {source.path: source for source in reversed(snapshots)}
    used = {file.path for file in code} | {item.path for item in inputs}
    sources, manifests, names = [], {}, set()
    for source in sorted(first.values(), key=lambda s: (_ROLES.index(s.role), s.name, s.path)):
        candidates = (
            f"{source.name}~{n}" if n > 1 else source.name for n in range(1, len(first) + 1)
        )
        source = source._replace(name=next(n for n in candidates if n not in names))
        names.add(source.name)
        written = {relative(o.path, source.path) for o in outputs if o.path not in used}
        edited: set[str] = set()
        if (snapshot := load_manifest(source, gaps)) is not None:
            # A file that the run only overwrote is an earlier run's output, and not a source.
            manifest = {name: file for name, file in snapshot.items() if name not in written}
            own = [file for file in code if innermost(file.path, first) == source.path]
            _add_code(source, manifest, own, gaps)
            if manifest != snapshot:
                source = source._replace(content_hash=content_hash(manifest))
                edited = {n for n, file in manifest.items() if snapshot.get(n, file) != file}
            manifests[source.path] = manifest
        if source.uncommitted is not None:
            uncommitted = tuple(sorted({*source.uncommitted, *edited} - written))
            source = source._replace(uncommitted=uncommitted, dirty=bool(uncommitted))
        sources.append(source)
    return tuple(sources), manifests


def _add_code(source: Source, manifest: Manifest, code: list[CodeFile], gaps: list[Gap]) -> None:
    """Update a manifest with the files that were run or imported, and note edits as gaps."""
    ran: dict[str, str] = {}
    for file in code:
        name, is_import = relative(file.path, source.path), file.module is not None
        known = manifest.get(name)
        if name in ran:
            if ran[name] != file.hash:
                why = (
                    "it was edited during the run, and both versions ran; the record has the first"
                )
                gaps.append(Gap("source", f"{source.name}/{name}", why))
            continue
        if known is None or not known.kept or stat.S_ISLNK(known.mode):
            manifest[name] = File(file.mode, file.size, file.hash, file.kept)
            if known and file.kept:  # The snapshot left it out, and said so; now it is saved.
                gaps[:] = [gap for gap in gaps if gap.what != f"{source.name}/{name}"]
        elif known.hash != file.hash:
            why = "it was edited during the run and imported after that; the record has what ran"
            gaps.append(Gap("source", f"{source.name}/{name}", why))
            manifest[name] = File(file.mode, file.size, file.hash, file.kept)
        if is_import:  # Being named in an argument is not yet running.
            ran[name] = file.hash
