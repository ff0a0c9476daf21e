"""The GPUs that an attempt's processes used."""

from collections.abc import Iterable

from ...model.events import UsedGpus
from ...model.journal import Journal, began_of
from ...model.setup import UsedGpu


def used_gpus(journals: Iterable[Journal], main: Journal) -> tuple[UsedGpu, ...] | None:
    """Those of the node that used most. None if the main process left no word, nor another any."""
    by_node: dict[str, dict[UsedGpu, None]] = {}
    for journal in journals:
        for event in journal.all(UsedGpus):
            by_node.setdefault(began_of(journal).pid_space, {}).update(dict.fromkeys(event.gpus))
    most = max(by_node.values(), key=len, default={})
    if not most and main.last(UsedGpus) is None:
        return None
    return tuple(sorted(most, key=lambda one: (one.number, one.uuid or "")))
