"""Prints the answers that are data: JSON, and the warnings that go with data."""

import itertools
import json
from collections.abc import Iterable
from typing import Any

from ..model.codec import encode
from ..model.gap import Gap
from ..record.core.channel import print_notice


def print_warnings(gaps: Iterable[Gap]) -> None:
    """For the commands whose standard output is data, and so has no room for the gaps."""
    for gap in gaps:
        print_notice(f"warning: {gap.what}: {gap.why}")


def print_json(data: dict[str, Any], indent: int | None = 2) -> None:
    print(json.dumps(data, indent=indent, allow_nan=False))


def print_long_json(
    key: str, pieces: Iterable[str], gaps: Iterable[Gap], indent: int | None
) -> None:
    """As `print_json`, for one value that is given as pieces of JSON, and never held whole."""
    text = json.dumps({key: None, "gaps": encode(gaps)}, indent=indent, allow_nan=False)
    before, _, after = text.partition("null")
    for piece in itertools.chain([before], pieces, [after, "\n"]):
        print(piece, end="")
