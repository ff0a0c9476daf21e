"""A run's config as plain JSON data, from whatever object a program keeps it in."""

import os
import re
from collections.abc import Mapping, Sequence, Set
from typing import Any

from ...model.codec import encode_float
from ...model.setup import REDACTED
from ...redaction.redactor import Redactor
from ...redaction.secret_names import secrecy
from .metrics import to_number

MAX_DEPTH = 32
MAX_VALUES = 20_000
MAX_TEXT_LENGTH = 20_000

_CUT = "<cut>"
_BUILT_IN = (dict, list, tuple, set, frozenset, range, bytes, bytearray)


class ConfigReader:
    """Converts a config to JSON data, without secrets. Equal configs give equal data."""

    def __init__(self, redactor: Redactor, *, is_a_trackers: bool = False) -> None:
        """A tracker's may hold any object, a dataset too, or the text that it made of one."""
        self._redactor, self._is_a_trackers = redactor, is_a_trackers
        self._values_left = MAX_VALUES
        self.was_cut = False

    def read(self, config: object) -> dict[str, Any]:
        fields = _named_fields(config)
        if fields is None and hasattr(config, "__dict__"):
            fields = {key: value for key, value in vars(config).items() if key[:1] != "_"}
        if fields is None:
            raise TypeError(
                f"a config is a mapping or has attributes, unlike {type(config).__name__}"
            )
        # The first pass meets every secret, so that the second finds its copies under other keys.
        self._convert_fields("", fields, (id(fields),))
        self._values_left = MAX_VALUES
        return self._convert_fields("", fields, (id(fields),))

    def _convert(self, name: str, value: Any, parents: tuple[int, ...]) -> Any:
        self._values_left -= 1
        if id(value) in parents or len(parents) > MAX_DEPTH:
            return self._cut()
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            text = str.__str__(value)
            text = without_addresses(text) if self._is_a_trackers else text
            text = self._redactor.setting(name, text)
            return text if len(text) <= MAX_TEXT_LENGTH else text[:MAX_TEXT_LENGTH] + self._cut()
        if (number := to_number(value)) is not None and not getattr(value, "shape", ()):
            if secrecy(name) == "certain":
                return REDACTED
            return encode_float(number) if isinstance(number, float) else number
        if isinstance(value, type):  # Such as `numpy.float32`, which has an array's attributes.
            return _stable_text(value)
        if self._is_a_trackers and _may_compute_its_items(value):
            return _stable_text(type(value))
        parents = (*parents, id(value))
        if (fields := _named_fields(value)) is not None:
            return self._convert_fields(name, fields, parents)
        if isinstance(value, Sequence | Set) and not isinstance(value, bytes | bytearray | range):
            return self._convert_items(name, value, parents)
        if hasattr(type(value), "tolist") and getattr(value, "nbytes", MAX_VALUES) < MAX_VALUES:
            return self._convert(name, value.tolist(), parents)
        return self._convert(name, _stable_text(value), parents)

    def _convert_fields(self, name: str, fields: Any, parents: tuple[int, ...]) -> dict[str, Any]:
        plain = {}
        for key in fields:
            if self._values_left < 0:
                plain[_CUT] = self._cut()
                break
            # A key is judged with its parent's, which tells `wandb.key` from `sort.key`.
            parent = name if secrecy(name) else name.rpartition(".")[2]
            inner = f"{parent}.{key}" if parent else str(key)
            if key == "value" and "name" in fields:  # As Kubernetes lists variables.
                inner = str(fields["name"])
            try:
                value = fields[key]
            except Exception as error:  # OmegaConf raises for a value that is not set yet.
                value = f"<{type(error).__name__}>"
            plain[self._redactor.text(str(key))] = self._convert(inner, value, parents)
        return plain

    def _convert_items(self, name: str, items: Any, parents: tuple[int, ...]) -> list[Any]:
        plain = []
        for item in items:
            if self._values_left < 0:
                plain.append(self._cut())
                break
            is_named = len(plain) == 1 == len(items) - 1 and secrecy(str(plain[0])) == "certain"
            plain.append(self._convert(str(plain[0]) if is_named else name, item, parents))
        if all(isinstance(item, str) for item in plain):  # It may be the rest of a command line.
            plain = list(self._redactor.command(plain))
        return sorted(plain, key=repr) if isinstance(items, Set) else plain

    def _cut(self) -> str:
        self.was_cut = True
        return _CUT


def _may_compute_its_items(value: object) -> bool:
    """As a dataset does, which may draw from the script's generators for each."""
    has_items = isinstance(value, Sequence | Set | Mapping) or hasattr(type(value), "to_dict")
    is_plain = isinstance(value, _BUILT_IN) or "config" in type(value).__name__.lower()
    return has_items and not is_plain


def _named_fields(value: Any) -> Mapping[Any, Any] | None:
    """The named parts of a mapping, namespace, dataclass, named tuple or model."""
    kind = type(value)
    if isinstance(value, Mapping):
        return value
    if any(base.__name__ in ("Namespace", "SimpleNamespace") for base in kind.__mro__):
        return dict(vars(value))
    for declared in ("__dataclass_fields__", "model_fields", "_fields"):
        if names := getattr(kind, declared, None):
            return {name: getattr(value, name, None) for name in names}
    if hasattr(kind, "to_dict") and not hasattr(kind, "shape"):
        return dict(value.to_dict())
    if kind.__module__ == "wandb.sdk.wandb_config":
        return dict(value)
    return None


def _stable_text(value: Any) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if hasattr(value, "__qualname__"):
        return f"{getattr(value, '__module__', '')}.{value.__qualname__}"
    if hasattr(type(value), "fileno") and hasattr(value, "name"):  # Of `argparse.FileType`.
        return str(value.name)
    return without_addresses(str(value))


def without_addresses(text: str) -> str:
    """An object's default `repr` has its address, which differs from run to run."""
    return re.sub(r" at 0x[0-9a-f]+", "", text)
