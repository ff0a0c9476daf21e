"""What makes two Trials of an experiment the same, so that one can stand for the other."""

import fnmatch
import json
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ....analysis.variable_names import changes_numbers
from ....config.suite_file import PYPROJECT_FILE
from ....model.codec import encode
from ....model.manifest import Manifest, hash_bytes
from ....model.named_tuple import NamedTuple
from ....model.paths import SUITE_FILE

KEY_START = "compare-"
#: They say where something lies, or which devices a shell was allotted.
_ONLY_A_PLACE = re.compile(r".*_VISIBLE_DEVICES|.*_(HOME|PATH|DIR|CACHE)(?<!LD_LIBRARY_PATH)")
_NAMED = 3


class CacheKey(NamedTuple):
    """All but the hardware, which only a run's record tells for sure. It holds no secret."""

    content: str
    command: tuple[str, ...]
    cwd: str
    seed: int
    variables: dict[str, str | None]
    #: The fingerprint of each declared path, and the version or address of each package.
    data: dict[str, str | None]
    packages: dict[str, str]
    python: str
    threads: int
    cpus: int
    gpus: int
    prepare: tuple[str, ...]
    #: A hash of the words of the suite that are redacted above.
    masked: str = ""
    #: True for a stored key that does not say, since its run could reach any server.
    allow_network: bool = True

    @property
    def digest(self) -> str:
        return KEY_START + hash_bytes(json.dumps(encode(self), sort_keys=True).encode())[:32]


def numeric_variables(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in variables.items()
        if changes_numbers(name) and not _ONLY_A_PLACE.fullmatch(name)
    }


def split_content(manifest: Manifest, ignore: Sequence[str]) -> tuple[Manifest, Manifest]:
    """The files that count as a side's content, and the others.

    `pyproject.toml` is among the others, since only a part of it counts. A pattern with no slash
    matches a name in any folder, and one that matches a folder takes all within it.
    """
    expressions = [
        ("" if "/" in glob.rstrip("/") else "(?:.*/)?") + fnmatch.translate(glob.strip("/") + end)
        for glob in ignore
        for end in ("", "/*")
    ]
    pattern = re.compile("|".join(expressions) or "(?!)", re.IGNORECASE)
    counted: Manifest = {}
    others: Manifest = {}
    for name, file in manifest.items():
        is_settings = not posixpath.dirname(name) and name.lower() in (SUITE_FILE, PYPROJECT_FILE)
        (others if is_settings or pattern.match(name) else counted)[name] = file
    return counted, others


def without_suite(pyproject: dict[str, Any]) -> str:
    """What a `pyproject.toml` says apart from `[tool.samerun]`, in one spelling."""
    rest = dict(pyproject)
    if isinstance(tools := rest.pop("tool", {}), dict):
        tools = {name: table for name, table in tools.items() if name != "samerun"}
    return json.dumps({**rest, "tool": tools}, sort_keys=True, default=str)


def differences(then: CacheKey, now: CacheKey) -> Iterator[str]:
    """Why a run that was made for one key does not serve for another."""
    nouns = {"variables": "variable", "data": "the data in", "packages": "package"}
    for field, old, new in zip(CacheKey._fields, then, now, strict=True):
        if old == new:
            continue
        if field == "content":
            yield "the files changed"
        elif field == "masked":
            yield "a redacted value changed"
        elif field == "command":
            yield "the command changed"
        elif field == "prepare":
            yield "the prepare command changed"
        elif isinstance(old, dict) and isinstance(new, dict):
            names = sorted(name for name in old.keys() | new if old.get(name) != new.get(name))
            for name in names[:_NAMED]:
                values = f": {old.get(name) or 'none'} → {new.get(name) or 'none'}"
                if field == "data" and (name in old) != (name in new):
                    yield f"the suite {'now' if name in new else 'no longer'} lists {name}"
                else:
                    yield f"{nouns[field]} {name} changed{'' if field == 'data' else values}"
            if len(names) > _NAMED:
                yield f"so did {len(names) - _NAMED} more"
        else:
            yield f"{field} changed: {old} → {new}"
