"""Records to strict JSON and back.

Decoding follows a class's type hints. Unknown keys are passed over and missing ones take their
defaults, so a field can be added without a new format number. Where no one default is right, the
class has a static method `migrate`, which is given the stored object first. Fields
that a static method `transient_fields` names are neither written nor read.
"""

import functools
import json
import math
import sys
import types
import typing
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from .errors import FormatError, NewerFormatError
from .metrics import float_if_lossless

FORMAT = 1
#: How deep free-form data, such as a config, may be nested in what is read.
MAX_DEPTH = 100

T = TypeVar("T")
_Decoder = Callable[[Any], Any]
_SCALARS = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}
_CONTAINERS: dict[type, str] = {list: "a list", dict: "an object"}
_PLAIN = frozenset({str, int, bool, type(None)})


def encode(value: Any, *, defaults: bool = True) -> Any:
    """Plain JSON data for a value. `defaults=False` leaves out fields that hold their default."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, float):
        return encode_float(value)
    if isinstance(value, dict):
        return {key: encode(item, defaults=defaults) for key, item in value.items()}
    if not hasattr(value, "_fields"):
        return [encode(item, defaults=defaults) for item in value]
    left_out = {} if defaults else value._field_defaults
    transient: tuple[str, ...] = getattr(value, "transient_fields", tuple)()
    return {
        name: encode(item, defaults=defaults)
        for name, item in zip(value._fields, value, strict=True)
        if name not in transient and (name not in left_out or item != left_out[name])
    }


def encode_float(value: float) -> float | str:
    """JSON has no spelling for a non-finite number, so those become text that `float` reads."""
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def decode(cls: type[T], data: Any) -> T:
    """Build `cls` from JSON data, or raise a `FormatError` with the full path of the bad field."""
    return typing.cast(T, _decoder(typing.cast(Any, cls))(data))


def dumps(data: Any) -> bytes:
    """One line of strict, ASCII-only JSON."""
    return json.dumps(data, allow_nan=False, separators=(",", ":")).encode() + b"\n"


def loads(text: bytes | str) -> dict[str, Any]:
    """The JSON object in `text`. One with a newer `format` is refused."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"not valid JSON ({error})") from None
    if not isinstance(data, dict):
        raise FormatError("not a JSON object")
    version = data.get("format", FORMAT)
    if type(version) is not int:
        raise _mismatch(version, _SCALARS[int]).inside("format")
    if version > FORMAT:
        raise NewerFormatError(
            f"written in format {version}, and this samerun reads up to format {FORMAT}; "
            "upgrade samerun"
        )
    if "time" in data and not math.isfinite(_at("time", _decode_float, data["time"])):
        raise _mismatch(data["time"], "a time").inside("time")
    return data


def _mismatch(data: Any, expected: str) -> FormatError:
    found = _CONTAINERS.get(type(data)) or json.dumps(data)[:40]
    return FormatError(f"expected {expected}, found {found}")


def _at(key: object, decoder: _Decoder, data: Any) -> Any:
    try:
        return decoder(data)
    except FormatError as error:
        raise error.inside(key) from None


def _checked(data: Any, kind: type[T], expected: str) -> T:
    if type(data) is not kind:
        raise _mismatch(data, expected)
    return data


def _decode_float(data: Any) -> float:
    if type(data) is float or data in ("NaN", "Infinity", "-Infinity"):
        return float(data)
    if type(data) is int and abs(data) <= sys.float_info.max:
        return float_if_lossless(data)
    raise _mismatch(data, _SCALARS[float])


def _decode_int(data: Any) -> int:
    if type(data) is not int or data.bit_length() > 64:
        raise _mismatch(data, _SCALARS[int])
    return data


def _decode_any(data: Any, depth: int = 0) -> Any:
    """Data that can be walked, and written again as strict JSON."""
    if type(data) in _PLAIN:
        return data
    if depth > MAX_DEPTH:
        raise FormatError(f"is nested more than {MAX_DEPTH} deep")
    if isinstance(data, dict):
        return {key: _decode_any(item, depth + 1) for key, item in data.items()}
    if isinstance(data, list):
        return [_decode_any(item, depth + 1) for item in data]
    return encode_float(data) if isinstance(data, float) else data


def _decode_choice(choices: tuple[Any, ...], data: Any) -> Any:
    if data not in choices:
        raise _mismatch(data, " or ".join(map(json.dumps, choices)))
    return data


@functools.cache
def _decoder(hint: Any) -> _Decoder:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return _decode_any
    if hint is int:
        return _decode_int
    if hint is float:
        return _decode_float
    if hint in _SCALARS:
        return lambda data: _checked(data, hint, _SCALARS[hint])
    if origin is Literal:
        return functools.partial(_decode_choice, arguments)
    if origin in (types.UnionType, typing.Union):
        (present,) = (_decoder(option) for option in arguments if option is not type(None))
        return lambda data: None if data is None else present(data)
    if origin is tuple:
        item = _decoder(arguments[0])
        return lambda data: tuple(
            _at(index, item, value) for index, value in enumerate(_checked(data, list, "a list"))
        )
    if origin is dict:
        item = _decoder(arguments[1])
        return lambda data: {
            key: _at(key, item, value) for key, value in _checked(data, dict, "an object").items()
        }
    return _record_decoder(hint)


def _record_decoder(cls: Any) -> _Decoder:
    transient: tuple[str, ...] = getattr(cls, "transient_fields", tuple)()
    hints = {k: hint for k, hint in typing.get_type_hints(cls).items() if k not in transient}
    fields: dict[str, _Decoder] = {}  # Filled on first use, since a record may hold its own kind.
    required = [name for name in cls._fields if name not in cls._field_defaults]
    migrate = getattr(cls, "migrate", lambda data: data)

    def decode_fields(data: Any) -> Any:
        if not fields:
            fields.update({name: _decoder(hint) for name, hint in hints.items()})
        data = migrate(_checked(data, dict, "an object"))
        for name in required:
            if name not in data:
                raise FormatError("is missing", (name,))
        return cls(**{key: _at(key, fields[key], data[key]) for key in data if key in fields})

    return decode_fields
