"""A run's uncommitted edits, and the runs that wrote or read its files."""

import posixpath

from ...analysis.changes.patches import make_patch
from ...model.change import Change
from ...model.errors import FormatError
from ...model.events import RunInfo
from ...model.manifest import File
from ...model.named_tuple import NamedTuple
from ...model.setup import Source
from ...probes import git
from ...probes.command import ProbeError
from ...redaction.secret_names import is_credential_file
from ...runs.lineage import Lineage
from ...runs.open import StoredRun, files_in
from ...store.store import Store
from ..diff.diff import MAX_PATCH_BYTES

_MAX_PATCHES = 50
#: Of a folder that a run wrote, the readers of so many files are looked for.
_MAX_FOLDER_FILES = 20
_COMMITTED = File(0o100644, 0, "")


class Edits(NamedTuple):
    source: Source
    #: One for each file that differed from the commit.
    changes: list[Change]


def edits_of(stored: StoredRun) -> list[Edits]:
    """The store has the files as they ran. Their committed versions come from the repository."""
    setup = stored.run.last.setup
    return [
        Edits(
            source,
            [
                _edit(stored, source, name, setup.manifests.get(source.path), n < _MAX_PATCHES)
                for n, name in enumerate(source.uncommitted or ())
            ],
        )
        for source in setup.sources
    ]


def _edit(
    stored: StoredRun, source: Source, name: str, files: dict[str, File] | None, with_patch: bool
) -> Change:
    change, file = Change("file", name, None, None), (files or {}).get(name)
    if not with_patch:
        return change
    if files is None or is_credential_file(name) or (file and not file.kept):
        return change._replace(detail="its content was not saved")
    try:
        old = _committed(source, name)
        new = stored.objects.get(file.hash) if file else b""
    except ProbeError:
        return change._replace(detail=f"no patch, since {source.path} no longer has the commit")
    except FormatError:
        return change._replace(detail="its saved content is missing from the store")
    detail = "new" if old is None else "edited" if file else "deleted, or not saved"
    contents = old or b"", new
    if any(b"\0" in one or len(one) > MAX_PATCH_BYTES for one in contents):
        return change._replace(detail=f"{detail}; binary, or too large for a patch")
    before, after = (one.decode("utf-8-sig", "replace") for one in contents)
    sides = None if old is None else _COMMITTED, file
    return change._replace(detail=detail, patch=make_patch(name, sides, (before, after)))


def _committed(source: Source, name: str) -> bytes | None:
    """None if the commit has no such file. Raises `ProbeError` if the commit is not at hand."""
    if not source.commit or not git.is_hash(source.commit):
        return None
    path = posixpath.join(source.subdirectory or "", name)
    entry = git.query(source.path, "ls-tree", "--full-tree", source.commit, "--", path).split()
    return (
        git.run_git(source.path, "cat-file", "blob", entry[2]) if entry[1:2] == ["blob"] else None
    )


def readers_of(stored: StoredRun) -> dict[str, list[RunInfo]]:
    """For each output, by its path: the other runs that read its content, newest first."""
    lineage, found = Lineage(Store.of_run(stored.folder)), {}
    for output in stored.run.last.outputs:
        files = sorted(files_in(output, stored.objects).values(), key=lambda file: -file.size)
        keys = {file.hash for file in files[:_MAX_FOLDER_FILES] if file.size}
        keys.add(output.hash if output.size else None)  # Any two empty files are alike.
        uses = lineage.uses(hashes, "read") if (hashes := set(filter(None, keys))) else []
        infos = {use.stored.run.info.id: use.stored.run.info for use in uses}
        found[output.path] = [
            info for info in infos.values() if not info.trial and info.id != stored.run.info.id
        ]
    return found
