"""Asks for confirmation before the code in someone else's pack is run."""

from collections.abc import Iterable

from ..model.errors import SamerunError
from ..model.run import Attempt
from ..render.terminal.replay import pack_warning
from ..render.terminal.widgets import show
from ..runs.open import StoredRun
from ..store.pack import is_unpacked
from .prompts import confirmed


def ask_about_packs(runs: Iterable[tuple[StoredRun, Attempt]]) -> None:
    if packs := [(stored, attempt) for stored, attempt in runs if is_unpacked(stored.folder)]:
        show((part for pack in packs for part in pack_warning(*pack)), stderr=True)
        if not confirmed("run"):
            raise SamerunError("nothing was run")
