"""Reads the package indexes that a project's files name."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..config.toml import decode_text, parse_toml
from ..model.errors import SamerunError
from ..model.named_tuple import NamedTuple
from ..model.paths import absolute
from ..model.setup import canonical_name
from ..probes.python.distribution import path_of_url
from ..probes.system_files import names_in
from ..store.files import read_whole

#: Gives the content of the file at an absolute path, or None.
ReadFile = Callable[[str], bytes | None]

#: An option of pip's on a line of its own, or in the `pip:` list of a conda environment file.
_OPTION = re.compile(
    r"""(?m)^[ \t]*(?:-[ \t]+["']?)?"""
    r"(--(?:extra-)?index-url|--find-links|--requirement|--constraint|-[ifrc])"
    r"""[ \t=]*["']?([^\s"']+)"""
)
_PYPI = re.compile(r"https://pypi\.(python\.)?org/simple/?")


class Index(NamedTuple):
    """A package index, or a page or folder of files as `--find-links` takes it."""

    url: str
    #: uv looks for its credentials under this name, as in `UV_INDEX_NAME_PASSWORD`.
    name: str | None = None
    is_flat: bool = False
    #: It takes the place of PyPI.
    is_default: bool = False
    #: If not None, it serves these packages and no others, and they come from nowhere else.
    packages: frozenset[str] | None = None
    #: It is named for pip, which takes the best release of all its indexes.
    is_for_pip: bool = False

    @property
    def address(self) -> str:
        """The URL without credentials."""
        return re.sub(r"(?<=://)[^/]*@", "", self.url).rstrip("/")


def read_if_present(path: str) -> bytes | None:
    """The `ReadFile` for today's files."""
    try:
        return read_whole(path) if os.path.isfile(path) else None
    except OSError:
        return None


def indexes_for_pip(paths: Sequence[str], read: ReadFile) -> Iterator[Index]:
    """Those in requirements files, and in the files that these include."""
    pending = list(paths)
    for path in pending:
        folder = os.path.dirname(path)
        for option, value in _OPTION.findall(re.sub(r"\\\n", " ", _text(path, read))):
            if option in ("-r", "--requirement", "-c", "--constraint"):
                pending += {absolute(value, folder)}.difference(pending)
            else:
                yield Index(
                    _url(value, folder),
                    is_flat=option in ("-f", "--find-links"),
                    is_default=option in ("-i", "--index-url"),
                    is_for_pip=True,
                )


def indexes_in_settings(folder: str, read: ReadFile) -> Iterator[Index]:
    """Those that `pyproject.toml` and `uv.toml` name for uv, Poetry or PDM."""
    tool = _table(_toml(f"{folder}/pyproject.toml", read), "tool")
    uv = _table(tool, "uv")
    for settings in (_toml(f"{folder}/uv.toml", read), uv):
        for entry in _tables(settings.get("index")):
            yield from _declared(entry, folder, _table(uv, "sources"), "index")
        for table in (settings, _table(settings, "pip")):
            for key in ("index-url", "extra-index-url", "find-links"):
                for value in _items(table.get(key)):
                    if isinstance(value, str):
                        is_flat, is_default = key == "find-links", key == "index-url"
                        yield Index(_url(value, folder), None, is_flat, is_default)
    poetry = _table(tool, "poetry")
    for entry in _tables(poetry.get("source")):
        yield from _declared(entry, folder, _table(poetry, "dependencies"), "source")
    for entry in _tables(_table(tool, "pdm").get("source")):
        yield from _declared(entry, folder, {}, "source")


def _declared(
    entry: dict[str, Any], folder: str, sources: dict[str, Any], key: str
) -> Iterator[Index]:
    """One table's index: for the packages whose `sources` name it under `key`, and for all."""
    name, url = entry.get("name"), entry.get("url")
    if not isinstance(url, str) or _PYPI.fullmatch(url):
        return
    index = Index(
        _url(url, folder),
        name if isinstance(name, str) and re.fullmatch(r"[\w.-]+", name, re.ASCII) else None,
        is_flat=entry.get("format") == "flat" or entry.get("type") == "find_links",
        is_default=entry.get("default") is True,
    )
    own = (p for p, given in sources.items() if any(s.get(key) == name for s in _tables(given)))
    if name and (packages := frozenset(map(canonical_name, own))):
        yield index._replace(packages=packages)
    if not entry.get("explicit") and entry.get("priority") != "explicit":
        yield index


def indexes_in_lock(folder: str, read: ReadFile, declared: Sequence[Index]) -> Iterator[Index]:
    """Those from which `uv.lock` has its packages. It lacks what is `declared` of each.

    The one that has most of them was the default, unless it is declared otherwise.
    """
    registries = {
        canonical_name(str(package.get("name"))): _url(registry, folder)
        for package in _tables(_toml(f"{folder}/uv.lock", read).get("package"))
        if isinstance(registry := _table(package, "source").get("registry"), str)
    }
    by_address = {index.address: index for index in declared}
    for place, (url, _) in enumerate(Counter(registries.values()).most_common()):
        known = by_address.get(Index(url).address)
        index = known or Index(url, is_flat=_lists_files(url), is_default=place == 0)
        if _PYPI.fullmatch(url):
            continue
        if index.is_default:
            yield index._replace(packages=None, is_default=not index.is_flat)
        else:
            yield index._replace(packages=frozenset(p for p in registries if registries[p] == url))


def _lists_files(url: str) -> bool:
    names = names_in(folder) if (folder := path_of_url(url)) else ()
    return url.endswith(".html") or any(n.endswith((".whl", ".tar.gz", ".zip")) for n in names)


def _url(value: str, folder: str) -> str:
    return (
        value
        if "://" in value or value.startswith("${")
        else Path(absolute(value, folder)).as_uri()
    )


def _text(path: str, read: ReadFile) -> str:
    """A file that cannot be read names no index: no installer can have used it."""
    try:
        return decode_text(read(path) or b"", path)
    except SamerunError:
        return ""


def _toml(path: str, read: ReadFile) -> dict[str, Any]:
    try:
        return parse_toml(_text(path, read), path)
    except SamerunError:
        return {}


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    return found if isinstance(found := parent.get(key), dict) else {}


def _items(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _tables(value: object) -> list[dict[str, Any]]:
    return [item for item in _items(value) if isinstance(item, dict)]
