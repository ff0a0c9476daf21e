"""What could not be recorded or judged. Unknown is never taken for "same"."""

import re
from collections.abc import Iterable
from typing import Any, Literal, get_args

from .named_tuple import NamedTuple

#: These are parts of a Setup, so a gap in one could hide a Change.
SetupGapKind = Literal[
    "source",
    "package",
    "input",
    "unseen-input",
    "config",
    "variable",
    "secret",
    "random-state",
    "machine",
    "recorder",
]
#: docs/reference/json.md says what each means. The names are part of the store's format.
GapKind = Literal[
    SetupGapKind,
    "damaged",
    "metric",
    "precision",
    "weights",
    "output",
    "excluded-log",
    "ending",
    "history",
    "distributed",
    "trial",
    "other",
]

#: The kind of a gap that was stored without one, by the start of `what: why`. The first fit wins.
_KINDS_BY_TEXT: tuple[tuple[str, GapKind], ...] = (
    (r"a damaged file|.*: the disk refused", "damaged"),
    (r".*: .*credential", "secret"),
    (r"files read by|files and output of spawned", "unseen-input"),
    (r"input|outputs|paths in arguments", "input"),
    (r"(conda )?package|the installed files|Python and its", "package"),
    (r"(commit|history) of", "history"),
    (r"fingerprints", "weights"),
    (r"(some )?metric|a row of metrics|a step|some values given|a call into", "metric"),
    (r"(some of the )?output", "output"),
    (r"the config", "config"),
    (r"variables", "variable"),
    (r"the state of", "random-state"),
    (r"the machine|torch's|an accelerator|(the )?GPU", "machine"),
    (r"process groups|DDP's|the device mesh", "distributed"),
    (r"writes by native code", "trial"),
    (r"files (in|of)|source |imported modules|[^:]*/", "source"),
    (r"Python, packages|the command|the job|a file or import|calls into|more gaps", "recorder"),
)


class Gap(NamedTuple):
    """Code reads `kind`. `what` and `why` are only for people."""

    kind: GapKind
    what: str
    why: str

    @property
    def could_hide_a_change(self) -> bool:
        return self.kind in get_args(SetupGapKind) or self.kind == "damaged"

    @staticmethod
    def migrate(stored: dict[str, Any]) -> dict[str, Any]:
        """A stored gap may have no kind, or one that only a later release knows."""
        if stored.get("kind") in get_args(GapKind):
            return stored
        text = f"{stored.get('what')}: {stored.get('why')}"[:1000]
        kinds = (kind for pattern, kind in _KINDS_BY_TEXT if re.match(pattern, text))
        return {**stored, "kind": next(kinds, "other")}


def of_kind(gaps: Iterable[Gap], *kinds: GapKind) -> list[Gap]:
    return [gap for gap in gaps if gap.kind in kinds]
