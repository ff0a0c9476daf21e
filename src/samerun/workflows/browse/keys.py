"""The keys that a query can name: a run's own fields, its config, metrics and packages."""

import difflib
import fnmatch
import itertools
import json
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

from packaging.version import InvalidVersion, Version

from ...analysis.metrics.names import suggests_measurement, suggests_result
from ...model.errors import SamerunError
from ...model.named_tuple import NamedTuple
from ...model.setup import canonical_name
from .index import RunRow

Section = Literal["run", "config", "metrics", "packages"]
TIMES = ("started", "ended")
_SHOWN_NAMES = 20


def _duration_s(row: RunRow) -> float | None:
    started, ended = row.data["started"], row.data["ended"]
    return round(ended - started, 3) if started and ended else None


def _stored(name: str) -> Callable[[RunRow], Any]:
    return lambda row: row.data[name]


_FIELDS: dict[str, Callable[[RunRow], Any]] = {
    **{name: _stored(name) for name in ("id", "name", "status", "group", "tags", "note", *TIMES)},
    "duration_s": _duration_s,
    "commit": lambda row: row.project.get("commit"),
    "branch": lambda row: row.project.get("branch"),
    "dirty": lambda row: row.project.get("dirty"),
    "command": lambda row: shlex.join(row.data["command"]),
    "host": lambda row: row.host,
    **{name: _stored(name) for name in ("user", "exit_code", "error", "parent")},
}
_OTHER_SPELLINGS = {"tag": "tags", "date": "started"}


class Key(NamedTuple):
    section: Section
    name: str
    #: How the user spelled it, or else its shortest spelling.
    title: str

    def of(self, row: RunRow) -> Any:
        """The run's value, or None if it has none. That of a metric is its last."""
        if self.section == "run":
            return _FIELDS[self.name](row)
        return getattr(row, self.section).get(self.name)

    def is_field(self, *names: str) -> bool:
        return self.section == "run" and self.name in names

    def order(self, value: Any) -> tuple[int, Any] | None:
        """What to sort a value by. None for one that is missing or NaN."""
        if self.section == "packages" and value and (version := as_version(value)):
            return 1, version
        if (number := as_number(value)) is not None and not self.is_field("id", "commit"):
            return (0, number) if number == number else None
        return None if value in (None, []) else (2, as_text(value))

    @property
    def full_name(self) -> str:
        return self.name if self.section == "run" else f"{self.section}.{self.name}"


class Keys:
    """The keys that some runs have.

    A bare name means a field, else a config key, else a metric, else a package. `config.`,
    `metrics.` or `packages.` before it says which.
    """

    def __init__(self, rows: Sequence[RunRow]) -> None:
        packages = {id(row.packages): row.packages for row in rows}.values()
        self._has_runs = bool(rows)
        self._names: dict[Section, dict[str, Any]] = {
            "run": _FIELDS,
            "config": dict.fromkeys(key for row in rows for key in row.config),
            "metrics": Counter(name for row in rows for name in row.metrics),
            "packages": dict.fromkeys(name for versions in packages for name in versions),
        }

    def find(self, typed: str, *, first: Section = "run") -> Key:
        """The key that a user means. Raises `SamerunError`, with the likeliest other spelling."""
        if found := self._lookup(typed, first):
            return found
        if not self._has_runs:  # No key is wrong yet, and nothing matches.
            return Key("config", typed, typed)
        keys = [key for section in self._names for key in self.all(section)]
        spellings = {s: key.title for key in keys for s in (key.title.split(".")[-1], key.title)}
        spellings |= {key.full_name: key.full_name for key in keys if "." in typed}
        own = [key.title for key in (*self.all("metrics"), *self.all("config"))]
        listed = ", ".join(own[:_SHOWN_NAMES]) + (", …" if own[_SHOWN_NAMES:] else "")
        raise SamerunError(
            f"no run has the key {typed!r}{did_you_mean(typed, spellings)}"
            f" (they have: {listed or 'no config and no metric'})"
        )

    def expand(self, patterns: Iterable[str]) -> list[Key]:
        """The keys of some columns. A column may be a glob pattern, such as `val_*`."""
        keys: list[Key] = []
        for pattern in patterns:
            if "*" not in pattern or self._lookup(pattern):
                keys.append(self.find(pattern))
                continue
            known = [*self.all("config"), *self.all("metrics")]
            known += self.all("packages") if pattern.startswith("packages.") else ()
            keys += [
                key
                for key in known
                if any(fnmatch.fnmatchcase(name, pattern) for name in (key.name, key.full_name))
            ] or [self.find(pattern)]
        return list({key.title: key for key in keys}.values())

    def all(self, section: Section) -> list[Key]:
        """Metrics come with losses and the like first, then the commonest, and timings last."""
        names = list(self._names[section])
        if section == "metrics":
            seen = self._names[section]
            names.sort(key=lambda n: (not suggests_result(n), suggests_measurement(n), -seen[n]))
        return [self.named(section, name) for name in names]

    def named(self, section: Section, name: str) -> Key:
        key = Key(section, name, name)
        is_clear = section != "packages" and self._lookup(name) == key
        return key if is_clear else key._replace(title=key.full_name)

    def _lookup(self, typed: str, first: Section = "run") -> Key | None:
        prefix, _, rest = typed.partition(".")
        candidates = [(section, rest) for section in self._names if section == prefix != "run"]
        candidates += [(section, typed) for section in (first, *self._names)]
        candidates.append(("run", _OTHER_SPELLINGS.get(typed, typed)))
        for section, name in candidates:
            name = canonical_name(name) if section == "packages" else name
            if name in self._names[section]:
                return Key(section, name, typed)
        return None


def did_you_mean(typed: str, meanings: dict[str, str]) -> str:
    """The end of an error message. `meanings` has what to suggest for each known spelling."""
    folded = {spelling.lower(): meant for spelling, meant in meanings.items()}
    close = difflib.get_close_matches(typed.lower(), folded, n=1)
    return f"; did you mean {folded[close[0]]!r}?" if close else ""


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def as_number(value: Any) -> float | None:
    """Text counts too, since YAML reads `1e-3` as text. Whole numbers stay exact."""
    if type(value) in (int, float):
        number: float = value
        return number
    if isinstance(value, str) and "_" not in value:
        for kind in (int, float):
            try:
                return kind(value)
            except ValueError:
                continue
    return None


def as_version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def varied_keys(flat_configs: Iterable[dict[str, Any]]) -> list[str]:
    """The keys whose values differ between the configs. Empty configs are ignored.

    A key that has one value, and that some configs merely lack, comes after the others.
    """
    configs = list(filter(None, flat_configs))
    seen = Counter(itertools.chain.from_iterable(configs))

    def has_two_values(key: str) -> bool:
        values = (config[key] for config in configs if key in config)
        first = next(values)
        return any(value != first or type(value) is not type(first) for value in values)

    varied = dict.fromkeys(filter(has_two_values, seen))
    return [*varied, *(key for key in seen if seen[key] < len(configs) and key not in varied)]
