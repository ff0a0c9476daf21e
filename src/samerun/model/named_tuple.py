"""A `typing.NamedTuple` whose constructor is compiled only when its first instance is made.

Each recorded process defines about a hundred of them and uses a fifth. With `typing`'s own, that
would be the largest part of its start.
"""

import collections
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

_MAX_FIELDS = 64
#: It lends its getters, which are written in C.
_Widest = collections.namedtuple("_Widest", ["_"] * _MAX_FIELDS, rename=True)  # type: ignore[misc]


class _Fields(tuple[Any, ...]):
    __slots__ = ()
    if TYPE_CHECKING:  # Or they would be among each record's type hints.
        _fields: tuple[str, ...]
        _field_defaults: dict[str, Any]

    def __new__(cls, /, *values: Any, **named: Any) -> Any:
        names = "".join(f"{name}, " for name in cls._fields)
        # Given text, `eval` makes Python forget an uncaught Ctrl-C, which alters its exit code.
        code = compile(f"lambda _cls, {names}: _new(_cls, ({names}))", "<string>", "eval")
        new = eval(code, {"_new": tuple.__new__})
        new.__defaults__ = tuple(cls._field_defaults.values())
        new.__qualname__ = f"{cls.__name__}.__new__"
        type.__setattr__(cls, "__new__", staticmethod(new))
        return new(cls, *values, **named)

    @classmethod
    def _make(cls, values: Iterable[Any]) -> Any:
        made = tuple.__new__(cls, values)
        if len(made) != len(cls._fields):
            raise TypeError(f"{cls.__name__} takes {len(cls._fields)} values, not {len(made)}")
        return made

    def _replace(self, /, **changes: Any) -> Any:
        changed = tuple.__new__(type(self), map(changes.pop, self._fields, self))
        if changes:
            raise TypeError(f"{type(self).__name__} has no field {min(changes)}")
        return changed

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._asdict().items())
        return f"{type(self).__name__}({fields})"


class _NamedTupleType(type):
    def __new__(cls, name: str, _bases: tuple[type, ...], namespace: dict[str, Any]) -> Any:
        made: Any = type(name, (_Fields,), {**namespace, "__slots__": ()})
        made._fields = made.__match_args__ = tuple(made.__annotations__)  # type: ignore[misc]
        made._field_defaults = {key: namespace[key] for key in made._fields if key in namespace}
        for index, field in enumerate(made._fields):
            setattr(made, field, getattr(_Widest, f"_{index}"))
        return made


if TYPE_CHECKING:
    from typing import NamedTuple as NamedTuple
else:
    NamedTuple = type.__new__(_NamedTupleType, "NamedTuple", (), {})
