"""The saved files that a Trial is built from."""

import contextlib
import os
import stat

from ...model.errors import FormatError, NewerFormatError
from ...model.manifest import Manifest, load_manifest
from ...store.objects import ObjectStore
from ...store.store import Store
from ..trial import Trial


class SavedFiles:
    """What it reads is also put into the new run's store, so that this run stands by itself."""

    def __init__(self, trial: Trial) -> None:
        self.own = Store(trial.store).objects
        self._origins = [ObjectStore(path) for path in trial.objects]

    def get(self, name: str) -> bytes | None:
        """None if it is lost or damaged."""
        for objects in self._origins:
            try:
                content = objects.get(name)
            except FormatError:
                continue
            if objects.path != self.own.path:
                self.own.put(content)
            return content
        return None

    def manifest(self, name: str | None) -> Manifest | None:
        with contextlib.suppress(FormatError, NewerFormatError):
            return load_manifest((name and self.get(name)) or b"")
        return None

    def files(self, manifest: str | None) -> dict[str, tuple[int, bytes]] | None:
        """The mode and content of all a manifest's files; None if any is lost."""
        files = {}
        for name, file in (self.manifest(manifest) or {}).items():
            if (content := self.get(file.hash)) is None:
                return None
            files[name] = file.mode, content
        return files or None


def write_file(path: str, content: bytes, mode: int = 0o644) -> None:
    """Put a new file in the place of whatever was there; never write through a link."""
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
    with open(path, "xb") as file:
        file.write(content)
        os.fchmod(file.fileno(), stat.S_IMODE(mode) & 0o777)
