"""A `typing.NamedTuple` that puts off most of its work until its first instance is made.

Each recorded process defines about a hundred of them and uses a fifth. With `typing`'s own, which
compiles a constructor for each, that would be the largest part of its start.
Unlike with that one, a class cannot have a `__repr__` of its own.
"""

import collections
from typing import TYPE_CHECKING, Any

_GENERATED = ("__getnewargs__", "__match_args__", "__repr__", "_asdict", "_make", "_replace")


class _NamedTupleType(type):
    def __new__(cls, name: str, _bases: tuple[type, ...], namespace: dict[str, Any]) -> Any:
        made: Any = type(name, (tuple,), {**namespace, **_UNTIL_FIRST_INSTANCE, "__slots__": ()})
        made._fields = tuple(made.__annotations__)
        made._field_defaults = {key: namespace[key] for key in made._fields if key in namespace}
        return made


def _first_instance(cls: Any, /, *values: Any, **named: Any) -> Any:
    define: Any = collections.namedtuple
    generated = define(cls.__name__, cls._fields, defaults=cls._field_defaults.values())
    # The constructor comes last, so that no other thread gets an instance of a class half done.
    for name in (*cls._fields, *_GENERATED, "__new__"):
        setattr(cls, name, vars(generated)[name])
    return cls(*values, **named)


_UNTIL_FIRST_INSTANCE = {
    "__new__": _first_instance,
    "_make": classmethod(lambda cls, values: cls(*values)),
}

if TYPE_CHECKING:
    from typing import NamedTuple as NamedTuple
else:
    NamedTuple = type.__new__(_NamedTupleType, "NamedTuple", (), {})
