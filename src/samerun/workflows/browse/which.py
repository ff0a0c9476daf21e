"""`which`: the runs that wrote or read the content of a file or folder."""

import math
import os

from ...model.errors import SamerunError
from ...model.gap import Gap
from ...model.named_tuple import NamedTuple
from ...model.progress import Progress
from ...probes.project import find_store
from ...redaction.redactor import Redactor
from ...runs.lineage import Lineage, Use
from ...snapshot.data import (
    KEEP_BYTES,
    SETTINGS_BYTES,
    InputReader,
    ReadingLimits,
    hash_without_secrets,
    is_credential,
)
from ...snapshot.file_hash import SAMPLES, sample_file
from ...snapshot.hasher import Deadline
from ...store.objects import NullObjectStore


class Uses(NamedTuple):
    path: str
    #: None if the content changed while it was read.
    hash: str | None
    #: Those that wrote it, then those that read it. Of each, the newest is first.
    uses: list[Use]
    gaps: list[Gap]


def which(given: str, progress: Progress, *, trials: bool = False) -> Uses:
    """Trials are listed if asked for, or if no other run has the content."""
    path, redactor = os.path.abspath(given), Redactor()
    if not os.path.isfile(path) and not os.path.isdir(path):
        raise SamerunError(f"there is no file or folder {given}")
    if is_credential(path, redactor):
        raise SamerunError(f"{given} is a credential file, of which no run keeps a hash")
    lineage, unlimited = Lineage(find_store()), Deadline(math.inf, progress)
    reader = InputReader(NullObjectStore(), redactor, limits=ReadingLimits(unlimited, unlimited))
    found = reader.describe(path, [], keep=False)
    if not found.size:
        raise SamerunError(f"{given} is empty, so its content says nothing of where it came from")

    hashes, samples = {found.whole_hash}, {found.fingerprint}
    if found.files is None and found.size <= SETTINGS_BYTES:
        hashes.add(hash_without_secrets(path, redactor))
    elif found.files is None and found.size > KEEP_BYTES:
        samples.add(sample_file(path, found.size, SAMPLES))
    keys = set(filter(None, hashes | samples))
    uses = [*lineage.uses(keys, "wrote"), *lineage.uses(keys, "read")]
    has_writer = any(use.role == "wrote" for use in uses)
    if found.files and not has_writer and (writer := lineage.writer_of(found)):
        hashes.add(writer.key)  # It wrote each file of the folder.
        uses.insert(0, writer)
    if not trials:
        uses = [use for use in uses if not use.stored.run.info.trial] or uses

    why = "it has only samples of {}, so the rest of the content may differ"
    gaps = [
        Gap("other", f"run {use.stored.run.label}", why.format(use.path))
        for use in uses
        if use.key not in hashes
    ]
    if not any(use.role == "wrote" for use in uses):
        why = "it wrote to this path, and has no hash of what it wrote"
        gaps += (
            Gap("other", f"run {one.run.label}", why) for one in lineage.unhashed_writers(path)
        )
    return Uses(given, found.whole_hash, uses, [*gaps, *lineage.gaps])
