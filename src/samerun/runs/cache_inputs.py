"""What lies behind the inputs that other runs wrote: the files that those runs read."""

from ..model.paths import innermost
from ..model.run import Attempt
from ..model.sandbox import EarlierFile
from ..store.store import Store
from .lineage import Lineage
from .open import StoredRun, read_run


def files_behind_inputs(stored: StoredRun, attempt: Attempt) -> dict[str, tuple[EarlierFile, ...]]:
    """By the identity of the largest input that each of those runs wrote.

    Only files within the attempt's own sources count, and none that it wrote itself.
    """
    lineage, setup = Lineage(Store.of_run(stored.folder)), attempt.setup
    outputs = {setup.absolute(output.path) for output in setup.outputs}
    largest: dict[tuple[str, int], str] = {}
    for item in sorted(setup.inputs, key=lambda item: item.size):
        if item.identity and (use := lineage.writer_of(item, attempt.started, stored.objects)):
            largest[use.stored.folder, use.attempt.number] = item.identity
    return {
        identity: tuple(
            file
            for file in _files_read_by(read_run(folder).run.attempt(number))
            if innermost(file.path, setup.manifests) and not innermost(file.path, outputs)
        )
        for (folder, number), identity in largest.items()
    }


def _files_read_by(attempt: Attempt) -> list[EarlierFile]:
    setup, files = attempt.setup, []
    for item in setup.inputs:
        path = setup.absolute(item.path)
        if item.files is None and not item.settings:
            files.append(EarlierFile(path, item.fingerprint if item.kept else None))
        for name, file in item.saved_files.items():
            files.append(EarlierFile(f"{path}/{name}", file.hash if file.kept else None))
    return files
