"""The settings in a `.env` file. Its secrets are no part of them."""

import io
import json
import posixpath
import re
from collections.abc import Mapping

from .manifest import hash_bytes

_LINE = r"""(?mx) ^[ \t]* (?:export[ \t]+)? ([A-Za-z_][\w.]*) [ \t]*=[ \t]*
    (?: "((?:[^"\\]|\\.)*)" | '([^']*)' | (.*?) ) (?:[ \t]+\#.*)? [ \t]*$"""


class Template(str):
    """A value such as `${BASE}/data`, which the file's reader is to fill in."""


def is_dotenv(path: str) -> bool:
    name = posixpath.basename(path).lower()
    return name.endswith(".env") or name.startswith(".env.") or name == ".envrc"


def parse_dotenv(content: bytes) -> dict[str, str]:
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "surrogateescape").read()
    lines = re.findall(_LINE, text)
    return {name: "".join(spellings) for name, *spellings in lines}


def format_dotenv(settings: Mapping[str, str]) -> bytes:
    """A `.env` file that a shell, python-dotenv and a script's own `split("=")` can all read."""

    def quoted(value: str) -> str:
        if re.fullmatch(r"[\w.,:/@%+=-]*", value):
            return value
        return f'"{value}"' if "'" in value or isinstance(value, Template) else f"'{value}'"

    text = "".join(f"{name}={quoted(value)}\n" for name, value in settings.items())
    return text.encode("utf-8", "surrogateescape")


def dotenv_fingerprint(settings: Mapping[str, str]) -> str:
    return hash_bytes(json.dumps(sorted(settings.items())).encode())
