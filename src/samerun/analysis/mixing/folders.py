"""A folder of inputs as its files, so that each of them can come from either run."""

import posixpath
from collections.abc import Callable, Iterator

from ...model.manifest import Manifest
from ...model.run import Attempt
from ...model.setup import Input


def unfolded(
    attempt: Attempt, other: Attempt, load_manifest: Callable[[str | None], Manifest | None]
) -> Attempt:
    """Of the saved folders that the other run has too, with other content."""
    theirs = {item.path: item.fingerprint for item in other.setup.inputs}
    known = {item.path for item in attempt.setup.inputs}

    def files_of(item: Input) -> Iterator[Input]:
        is_changed = theirs.get(item.path, item.fingerprint) != item.fingerprint
        manifest = load_manifest(item.manifest) if is_changed and item.files is not None else None
        if not manifest:
            yield item
        for name, file in (manifest or {}).items():
            if (path := posixpath.normpath(posixpath.join(item.path, name))) not in known:
                fingerprint = file.hash if file.kept else None
                yield Input(path, file.size, fingerprint, kept=file.kept, via=item.via)

    inputs = (file for item in attempt.setup.inputs for file in files_of(item))
    return attempt._replace(setup=attempt.setup._replace(inputs=tuple(inputs)))
