"""Hashes what a run left, so that the files can be traced back to it."""

import os
from collections.abc import Iterable

from ...model.content import dump_file_list
from ...model.setup import Output
from ...snapshot.data import (
    KEEP_BYTES,
    SETTINGS_BYTES,
    file_list_of,
    hash_of_files,
    hash_without_secrets,
    is_credential,
)
from ...snapshot.file_hash import SAMPLES, sample_file
from ...snapshot.hasher import Deadline, FileStatus, Hasher
from ..core.event_writer import EventWriter


class OutputHasher:
    def __init__(self, writer: EventWriter, hasher: Hasher, deadline: Deadline) -> None:
        self._writer, self._hasher, self._deadline = writer, hasher, deadline

    def hashed_file(self, output: Output) -> Output:
        path, status = output.path, FileStatus.of(os.stat(output.path))
        if self._is_credential(path):
            return output
        if status.size <= SETTINGS_BYTES:
            return output._replace(hash=hash_without_secrets(path, self._writer.redactor))
        whole = self._hasher.hash_file(path, status, self._deadline)
        if whole or status.size <= KEEP_BYTES:
            return output._replace(hash=whole)
        samples = sample_file(path, status.size, SAMPLES)
        return output._replace(samples=samples, stamp=status.stamp)

    def hashed_folder(self, output: Output, files: Iterable[tuple[str, FileStatus]]) -> Output:
        """`files` are those in it that the run wrote, by their absolute paths."""
        folder, writer = output.path, self._writer
        statuses = {os.path.relpath(path, folder): status for path, status in files}
        hashes = self._hasher.hash_folder(folder, statuses, self._deadline, self._is_credential)
        file_list = file_list_of(folder, statuses, hashes, writer.redactor)
        stored = writer.store.objects.put(dump_file_list(file_list))
        return output._replace(hash=hash_of_files(file_list), file_list=stored)

    def _is_credential(self, path: str) -> bool:
        return is_credential(path, self._writer.redactor)
