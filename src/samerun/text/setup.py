"""Parts of a Setup as Markdown tables."""

import json
from collections.abc import Iterable
from typing import Any

from ..model.setup import Source, flat_config
from .markdown import table


def config_texts(config: dict[str, Any]) -> dict[str, str]:
    """Each value as text, under its dotted key."""
    return {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in flat_config(config).items()
    }


def config_table(config: dict[str, Any]) -> str:
    return table(("Config", "Value"), config_texts(config).items())


def sources_table(sources: Iterable[Source]) -> str:
    states = {True: "dirty", False: "clean", None: ""}
    rows = ((s.name, s.commit or "none", states[s.dirty], s.content_hash or "") for s in sources)
    return table(("Source", "Commit", "State", "Content hash"), rows)
