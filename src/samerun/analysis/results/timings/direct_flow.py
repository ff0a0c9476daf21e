"""Whether a reading goes straight into a value: by assignments, a meter, or a function's arguments
and result.

It keeps to the scope of each name. So it stays selective in a large program, where `data_flow.py`
finds some way from a clock to most variables.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ...syntax import name_called
from .values import ClockValues, dotted_name, items_of

#: The methods that put a value into a meter or a list.
_ADDING = ("update", "append", "add")
#: The functions of Python and of libraries that give a time for a time. A model gives none.
_ARITHMETIC = re.compile(r"round|int|float|str|abs|sum|min|max|timedelta|f?mean|median|average|std")
#: A reading is followed into so many functions and methods. Past that, all values mix.
_MAX_CALLS = 2
#: An expression, and the key or index of the part that is wanted. None stands for all of it.
_Part = tuple[ast.AST, object]


class DirectFlow:
    def __init__(self, nodes: Sequence[ast.AST], values: ClockValues) -> None:
        self._values = values
        #: What goes into each name other than by a plain assignment.
        self._added = defaultdict[str, list[ast.expr]](list)
        #: What is assigned to each attribute of any object, as a timer does to its own.
        self._attributes = defaultdict[str, list[ast.expr]](list)
        #: What is passed to each parameter, by its function and name.
        self._passed = defaultdict[tuple[ast.AST | None, str], list[ast.expr]](list)
        for node in nodes:
            match node:
                case ast.Call() if function := self._only_function_for(node):
                    for name, value in _arguments(node, function):
                        self._passed[function, name].append(value)
                case ast.Assign([ast.Attribute(_, name)], value) | ast.AugAssign(
                    ast.Attribute(_, name), _, value
                ):
                    self._attributes[name].append(value)
            for target, value in _additions(node):
                self._added[dotted_name(target)].append(value)
        self._added.pop("", None)

    def _only_function_for(self, call: ast.Call) -> ast.FunctionDef | None:
        """None for a method that all meters share, or that several classes have."""
        functions = self._values.functions.get(name := name_called(call), [])
        return functions[0] if len(functions) == 1 and name not in _ADDING else None

    def has_a_reading_in(self, value: ast.AST) -> bool:
        seen: set[_Part] = set()
        starts: set[_Part] = {(value, None)}
        for _ in range(1 + _MAX_CALLS):
            pending, reached = list(starts), set(starts)
            while pending:
                node, key = pending.pop()
                if isinstance(node, ast.Call) and self._values.may_take_a_reading(node):
                    return True
                pending += (new := set(self._sources(node, key)) - seen - reached)
                reached |= new
            seen |= reached
            starts = {(one, key) for node, key in reached for one in self._across_a_call(node)}
        return False

    def _across_a_call(self, node: ast.AST) -> Iterable[ast.expr]:
        """What is passed to a parameter, or what a method of another object returns."""
        if isinstance(node, ast.Name):
            return self._passed.get((self._values.function_around(node), node.id), ())
        if isinstance(node, ast.Call) and (method := self._only_function_for(node)):
            return filter(None, self._values.results_of(method.name))
        return ()

    def _sources(self, node: ast.AST, key: object) -> Iterator[_Part]:
        if (items := items_of(node)) is not None:
            yield from ((item, None) for own, item in items if key is None or own in (key, None))
            return
        match node:
            case ast.Call(ast.Attribute(_, "strftime" | "isoformat")):  # A date in a run's name.
                return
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


def _arguments(call: ast.Call, function: ast.FunctionDef) -> Iterator[tuple[str, ast.expr]]:
    """Each with the name of its parameter."""
    parameters = (one.arg for one in (*function.args.posonlyargs, *function.args.args))
    names = (name for name in parameters if name not in ("self", "cls"))
    yield from zip(names, call.args, strict=False)
    yield from ((keyword.arg, keyword.value) for keyword in call.keywords if keyword.arg)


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
