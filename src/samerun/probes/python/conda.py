"""The packages of a conda environment, from its `conda-meta` folder."""

import json
import os
from typing import Any

from ...model.named_tuple import NamedTuple
from ...store.files import read_whole
from ..system_files import names_in


class CondaPackage(NamedTuple):
    """Plain values only, so that it can be cached."""

    #: The fields of its `Package`.
    fields: dict[str, Any]
    #: The names of the `.dist-info` and `.egg-info` folders that it installed.
    metadata: tuple[str, ...]


def record_paths(prefix: str) -> list[str]:
    folder = os.path.join(prefix, "conda-meta")
    return [os.path.join(folder, name) for name in names_in(folder) if name.endswith(".json")]


def read_record(path: str) -> CondaPackage:
    record = json.loads(read_whole(path))
    url = str(record.get("url") or "")
    # Clients spell `channel` in different ways; the URL is always …/CHANNEL/SUBDIR/FILE.
    channel = url.split("/")[-3] if url.count("/") >= 4 else record.get("channel")
    parts = (
        file.partition("site-packages/")[2].partition("/")[0] for file in record.get("files", ())
    )
    fields = {
        "name": record["name"],
        "version": record["version"],
        "origin": "conda",
        "digest": (record.get("sha256") or record.get("md5") or "")[:32] or None,
        "url": url or None,
        "build": record.get("build"),
        "channel": channel,
        "imported": None,
    }
    return CondaPackage(
        fields, tuple({p for p in parts if p.endswith((".dist-info", ".egg-info"))})
    )
