"""Whether a reading goes straight into a value: by assignments, a meter or a function's result.

It keeps to the scope of each name, and follows no argument into a function. So it stays selective
in a large program, where `data_flow.py` finds some way from a clock to most variables.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ...syntax import name_called
from .values import ClockValues, dotted_name, items_of

#: The methods that put a value into a meter or a list.
_ADDING = ("update", "append", "add")
#: The functions of Python and of libraries that give a time for a time. A model gives none.
_ARITHMETIC = re.compile(r"round|int|float|str|abs|sum|min|max|timedelta|f?mean|median|average|std")
#: An expression, and the key or index of the part that is wanted. None stands for all of it.
_Part = tuple[ast.AST, object]


class DirectFlow:
    def __init__(self, nodes: Sequence[ast.AST], values: ClockValues) -> None:
        self._values = values
        #: What goes into each name other than by a plain assignment.
        self._added = defaultdict[str, list[ast.expr]](list)
        #: What is assigned to each attribute of any object, as a timer does to its own.
        self._attributes = defaultdict[str, list[ast.expr]](list)
        for node in nodes:
            match node:
                case ast.Assign([ast.Attribute(_, name)], value) | ast.AugAssign(
                    ast.Attribute(_, name), _, value
                ):
                    self._attributes[name].append(value)
            for target, value in _additions(node):
                self._added[dotted_name(target)].append(value)
        self._added.pop("", None)

    def has_a_reading_in(self, value: ast.AST) -> bool:
        pending: list[_Part] = [(value, None)]
        seen = set(pending)
        while pending:
            node, key = pending.pop()
            if isinstance(node, ast.Call) and self._values.may_take_a_reading(node):
                return True
            pending += (new := set(self._sources(node, key)) - seen)
            seen |= new
        return False

    def _sources(self, node: ast.AST, key: object) -> Iterator[_Part]:
        if key is not None and (items := items_of(node)) is not None:
            yield from ((item, None) for own, item in items if own in (key, None))
            return
        match node:
            case ast.Subscript(whole, ast.Constant(part)) | ast.Call(
                ast.Attribute(whole, "get" | "pop"), [ast.Constant(part), *_]
            ):
                yield whole, part
                return
            case ast.Call(function):
                returned = self._values.values_of(node)
                yield from ((one, key) for one in returned if one)
                if not returned and not _ARITHMETIC.fullmatch(name_called(node)):
                    yield function, None
                    return
            case ast.Name() | ast.Attribute():
                given = [*self._values.values_of(node), *self._added.get(dotted_name(node), ())]
                if not given and isinstance(node, ast.Attribute):
                    given += self._attributes.get(node.attr, ())
                yield from ((one, key) for one in given if one)
        yield from ((child, None) for child in ast.iter_child_nodes(node))


def _additions(node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    """As in `meter.update(t)`, `logs["time"] = t` and `score, t = evaluate()`."""
    match node:
        case ast.Call(ast.Attribute(meter, method), [value, *_]) if method in _ADDING:
            yield meter, value
        case ast.Assign([ast.Subscript(whole, key)], value):
            yield whole, ast.Dict([key], [value])
        case ast.Assign([ast.Tuple(targets)], ast.Call() as value):
            for index, target in enumerate(targets):
                yield target, ast.Subscript(value, ast.Constant(index), ast.Load())
