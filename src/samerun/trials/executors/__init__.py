"""What starts workers. An executor knows nothing of Trials: it runs a command where it fits."""

import contextlib
from collections.abc import Iterator

from ...model.placement import Placement
from .interface import Executor
from .local import LocalExecutor


@contextlib.contextmanager
def open_executor(placement: Placement, folder: str) -> Iterator[Executor]:
    """`folder` is for its own files. All that it still runs at the end is cancelled."""
    with contextlib.closing(LocalExecutor()) as executor:
        yield executor
