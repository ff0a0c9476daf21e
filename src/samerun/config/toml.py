"""Reads a TOML file that a user wrote. Each mistake is named by its key, with the fix."""

import difflib
import io
import json
import math
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn, TypeVar

from ..model.errors import SamerunError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

T = TypeVar("T")
U = TypeVar("U")

MAX_BYTES = 4 * 1024 * 1024
#: The parser's time and memory grow with the square of a dotted key's length.
MAX_DOTS = 1_000


def decode_text(content: bytes, file_name: str) -> str:
    """Decodes a user's file as UTF-8, with or without a byte order mark, and with any line ends."""
    try:
        return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeError:
        raise SamerunError(f"{file_name} is not UTF-8 text; save it as UTF-8") from None


def load_toml(content: bytes, file_name: str) -> dict[str, Any]:
    """Parses a file that a person wrote. One that would take long to parse is refused."""
    if len(content) > MAX_BYTES:
        raise SamerunError(f"{file_name} is larger than {MAX_BYTES // 2**20} MiB")
    if any(line.count(b".") > MAX_DOTS for line in content.splitlines()):
        raise SamerunError(f"{file_name} has a line with over {MAX_DOTS:,} dots; break it up")
    return parse_toml(decode_text(content, file_name), file_name)


def parse_toml(text: str, file_name: str) -> dict[str, Any]:
    """Parses TOML of any size, such as a lock file."""
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        problem = f"{file_name} is not valid TOML: {error}"
        if "\N{NO-BREAK SPACE}" in text:
            problem += "; it has no-break spaces, which TOML allows only in strings and comments"
        raise SamerunError(problem) from None


class Setting:
    """A TOML value, with the file and the keys that an error about it should name."""

    def __init__(self, value: Any, file_name: str, keys: tuple[str, ...] = ()) -> None:
        self.value, self._file_name, self._keys = value, file_name, keys

    def _inner(self, key: str, value: Any) -> "Setting":
        return Setting(value, self._file_name, (*self._keys, key))

    def fail(self, problem: str) -> NoReturn:
        quoted = (key if re.fullmatch(r"[\w-]+", key) else json.dumps(key) for key in self._keys)
        raise SamerunError(f"{self._file_name}: {'.'.join(quoted)} {problem}")

    def refuse(self, fix: str) -> NoReturn:
        shown = "a table" if isinstance(self.value, dict) else json.dumps(self.value, default=str)
        if len(shown) > 60:
            shown = f"{shown[:60]}…"
        self.fail(f"is {shown}; {fix}")

    def entries(self, example: str) -> dict[str, "Setting"]:
        """A table whose keys are the user's own."""
        if not isinstance(self.value, dict):
            self.refuse(f"use a table, such as {example}")
        return {key: self._inner(key, value) for key, value in self.value.items()}

    def fields(self, known: Iterable[str], example: str) -> "Fields":
        """A table with fixed keys, which may be in any letter case."""
        known, found = list(known), dict[str, Setting]()
        for key, setting in self.entries(example).items():
            if key.lower() in found:
                setting.fail("is given twice; remove one")
            if key.lower() not in known:
                alike = difflib.get_close_matches(key.lower(), known, 1, 0.7)
                fix = f"did you mean {alike[0]}?" if alike else f"use one of {', '.join(known)}"
                setting.fail(f"is no setting; {fix}")
            found[key.lower()] = setting
        return Fields(found, self._inner)

    def items(self) -> list["Setting"]:
        """A list's values. A single value stands for a list of one."""
        values = self.value if isinstance(self.value, list) else [self.value]
        return [Setting(value, self._file_name, self._keys) for value in values]

    def text(self) -> str:
        if not isinstance(self.value, str) or not self.value.strip() or "\0" in self.value:
            self.refuse("use some text, in quotes")
        return self.value

    def texts(self) -> tuple[str, ...]:
        return tuple(item.text() for item in self.items())

    def choice(self, *choices: str) -> Any:
        if not isinstance(self.value, str) or self.value.lower() not in choices:
            *others, last = map(json.dumps, choices)
            self.refuse(f"use {', '.join(others)} or {last}")
        return self.value.lower()

    def integer(self, least: int, most: int = 2**63 - 1) -> int:
        if type(self.value) is not int or not least <= self.value <= most:
            upper = f"to {most:,}" if type(self.value) is int and self.value > most else "up"
            self.refuse(f"use a whole number from {least} {upper}")
        return self.value

    def quantity(self, units: Mapping[str, float], example: str, *, zero: bool = False) -> float:
        """A number, or text with one of these units. The unit `""` is that of a bare number."""
        is_scalar = type(self.value) in (int, float, str)
        found = re.fullmatch(r"(\d*\.?\d+(?:e[-+]?\d+)?) ?(\D*)", str(self.value).strip().lower())
        if not is_scalar or not found or found[2] not in units:
            self.refuse(f"use {example}")
        amount = float(found[1]) * units[found[2]]
        if not math.isfinite(amount) or (not amount and not zero):
            self.refuse(f"use {example}")
        return amount


class Fields:
    """The settings of a table with fixed keys."""

    def __init__(self, given: dict[str, Setting], inner: Callable[[str, Any], Setting]) -> None:
        self._given, self._inner = given, inner

    def get(self, key: str, read: Callable[[Setting], T], default: U) -> T | U:
        return read(self._given[key]) if key in self._given else default

    def require(self, key: str, example: str) -> Setting:
        if key not in self._given:
            self._inner(key, None).fail(f"is missing; add {example}")
        return self._given[key]
