"""Whether a program computes a metric from a reading: a clock, a timer or its use of memory.

The analysis follows values by their names alone, whatever their scope and order. So it may find a
reading where there is none, but seldom misses one. `values.py` errs in the other direction.
"""

import ast
import functools
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ....text.ansi import without_escapes
from ...metrics.names import base_name, suggests_measurement
from .direct_flow import DirectFlow
from .labels import labels_in
from .values import ClockValues, items_of

#: They stand in for a key. `_ALL` means a whole value, and `_ANY` an unknown part of it.
_ALL, _ANY = object(), object()


#: The keys or indexes of those parts of a value that depend on a reading, or `_ALL`.
_Parts = set[object]
#: An assignment's target: a name, the key that is set on it, and the part of the value it gets.
_Target = tuple[str, object, object]


class ClockFlow:
    """The flow of readings through the variables of a program's source files."""

    def __init__(self, sources: Iterable[bytes]) -> None:
        """Raises `SyntaxError` for code that this Python cannot parse."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self._nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
        self._values = ClockValues(self._nodes)
        self._functions = self._values.functions
        self._measured = defaultdict[str, _Parts](set, format_dict={_ALL})  # It has tqdm's rate.
        self._labelled_as: dict[str, list[tuple[str, ast.AST]]] = {}
        self._is_propagated = False

    def _propagate(self) -> None:
        """Find every name that depends on a reading, once. For a large program it takes seconds."""
        if self._is_propagated:
            return
        self._is_propagated, assignments = True, [one for one in self._assignments() if one[1]]
        readers = defaultdict[str, set[int]](set)
        for number, (value, _) in enumerate(assignments):
            for name in _names_in(value):
                readers[name].add(number)
        pending = set(range(len(assignments)))
        while pending:
            current, pending = pending, set()
            for value, targets in map(assignments.__getitem__, current):
                targets = [one for one in targets if _ALL not in self._measured[one[0]]]
                parts = self._measured_parts(value) if targets else set()
                for name, key, index in targets if parts else ():
                    given = parts if index is _ALL else _select_part(parts, index)
                    given = {key} if given and key is not _ALL else given
                    if not given <= self._measured[name]:
                        self._measured[name] |= given
                        pending |= readers[name]

    def is_measured(self, metric: str) -> bool | None:
        """Whether the metric may depend on a reading. None if its logging call is not found."""
        if not (values := self._values_of(metric)):
            return None
        try:
            self._propagate()
            return any(map(self._measured_parts, values))
        except RecursionError:
            self._is_propagated = False
            return None

    def _values_of(self, metric: str) -> list[ast.AST]:
        """The code may put a name such as `train/step_time` together."""
        whole = base_name(metric)
        last = whole.rpartition("/")[2]
        is_alike = suggests_measurement(last) or not suggests_measurement(whole)
        labelled = self._logged_values(whole) or (self._logged_values(last) if is_alike else [])
        return [value for _, value in labelled]

    def has_a_clock_in(self, metric: str) -> bool:
        """Whether the metric depends on a reading directly. This is quick."""
        return any(map(self._direct.has_a_reading_in, self._values_of(metric)))

    def is_likely_measured(self, label: str) -> bool | None:
        """As `is_measured`, for a name that suggests no timing. That takes more evidence: the
        reading goes into it directly, or into a variable of it that is named like a timing.
        """
        if not self._logged_values(label):  # It may be put together, as by f"P_{k}".
            label = re.sub(r"[_@]?\d+$", "", label)
        if not (is_measured := self.is_measured(label)):
            return is_measured
        variables = (name for _, value in self._logged_values(label) for name in _names_in(value))
        return any(map(suggests_measurement, variables)) or self.has_a_clock_in(label)

    def is_plainly_measured(self, metric: str) -> bool:
        """Whether all that the code logs under exactly this name is a pure reading, or a rate.

        A name such as `train/pace` that the code nowhere has whole may be put together there.
        """
        whole = base_name(metric)
        name = whole if self._logged_values(whole) else whole.rpartition("/")[2]
        labelled, values = self._logged_values(name), self._values
        return any(label.endswith(_normalize_label(name)) for label, _ in labelled) and all(
            values.is_reading(value) or values.is_rate(value) for _, value in labelled
        )

    def has_as_a_text(self, name: str) -> bool:
        """Whether a whole string of the code is that name, as in a list of a table's titles."""
        return _normalize_label(name) in self._texts

    @functools.cached_property
    def _texts(self) -> set[str]:
        constants = (node.value for node in self._nodes if isinstance(node, ast.Constant))
        return {_normalize_label(text) for text in constants if isinstance(text, str)}

    def _logged_values(self, name: str) -> list[tuple[str, ast.AST]]:
        """The expressions that the code logs or prints with a label that contains the name."""
        if (text := _normalize_label(name)) not in self._labelled_as:
            self._labelled_as[text] = [one for one in self._labelled if text in one[0]]
        return self._labelled_as[text]

    def _measured_parts(self, value: ast.AST) -> _Parts:
        """The parts of a value that depend on a reading. A tuple may hold a score and a time."""
        if (items := items_of(value)) is not None:
            measured = (key for key, item in items if self._measured_parts(item))
            return {_ALL if key is None else key for key in measured}
        if isinstance(value, ast.Name):
            return self._measured[value.id]
        if isinstance(value, ast.Subscript):
            return _select_part(self._measured_parts(value.value), _key_of(value.slice))
        if isinstance(value, ast.Attribute):
            return self._measured[value.attr] | _select_part(
                self._measured_parts(value.value), _ALL
            )
        if isinstance(value, ast.Call):
            callee = next(_variable_names(value.func), "")
            if self._values.may_take_a_reading(value):
                return {_ALL}
            if isinstance(value.func, ast.Attribute) and callee in ("get", "pop") and value.args:
                return _select_part(self._measured_parts(value.func.value), _key_of(value.args[0]))
            if self._measured[callee] and callee in self._functions:
                return self._measured[callee]
        return {_ALL} if any(map(self._measured_parts, ast.iter_child_nodes(value))) else set()

    def _assignments(self) -> Iterator[tuple[ast.AST, list[_Target]]]:
        """Each expression whose value is stored, passed or returned, with where it goes."""
        imports = (node for node in self._nodes if isinstance(node, ast.Import))
        modules = {(a.asname or a.name).partition(".")[0] for one in imports for a in one.names}
        modules |= {"self", "cls"}
        for node in self._nodes:
            if isinstance(node, ast.Assign):
                yield node.value, [one for target in node.targets for one in _targets(target)]
            elif isinstance(node, ast.AugAssign | ast.AnnAssign | ast.NamedExpr) and node.value:
                yield node.value, _targets(node.target)
            elif isinstance(node, ast.For | ast.comprehension):
                yield _as_a_whole(node.iter), _whole_targets(_variable_names(node.target))
            elif isinstance(node, ast.withitem) and node.optional_vars:
                yield node.context_expr, _whole_targets(_variable_names(node.optional_vars))
            elif isinstance(node, ast.FunctionDef):
                for one in ast.walk(node):
                    if isinstance(one, ast.Return | ast.Yield) and one.value:
                        result = one.value if isinstance(one, ast.Return) else one
                        yield result, _whole_targets([node.name])
            elif isinstance(node, ast.Call):
                callee = self._functions.get(next(_variable_names(node.func), ""), [])
                yield from _argument_assignments(node, callee, modules)

    @functools.cached_property
    def _direct(self) -> DirectFlow:
        return DirectFlow(self._nodes, self._values)

    @functools.cached_property
    def _labelled(self) -> list[tuple[str, ast.AST]]:
        """Each expression that the code pairs with a text, as in a call to log or print."""
        return [
            (_normalize_label(text), value)
            for node in self._nodes
            for text, value in labels_in(node)
        ]


@functools.lru_cache(maxsize=8)
def clock_flow_of(sources: tuple[bytes, ...]) -> ClockFlow | None:
    """None for source files that cannot be parsed."""
    try:
        return ClockFlow(sources)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _argument_assignments(
    call: ast.Call, callee: list[ast.FunctionDef], modules: set[str]
) -> Iterator[tuple[ast.AST, list[_Target]]]:
    """An argument goes to its parameter, and to the object of a call such as `meter.update`."""
    is_method = isinstance(call.func, ast.Attribute)
    owner = (
        set(_variable_names(call.func.value)) - modules
        if isinstance(call.func, ast.Attribute)
        else ()
    )
    for index, argument in enumerate(call.args):
        parameters = (f.args.args[index : index + 1 + is_method] for f in callee)
        yield argument, _whole_targets({p.arg for some in parameters for p in some} - modules)
    for keyword in call.keywords:
        yield keyword.value, _whole_targets([keyword.arg] if keyword.arg and callee else [])
    for argument in (*call.args, *(keyword.value for keyword in call.keywords)) if owner else ():
        yield _as_a_whole(argument), _whole_targets(owner)


def _as_a_whole(value: ast.expr) -> ast.AST:
    return ast.Expr(value)


def _whole_targets(names: Iterable[str]) -> list[_Target]:
    return [(name, _ALL, _ALL) for name in names]


def _targets(target: ast.AST) -> list[_Target]:
    if isinstance(target, ast.Tuple) and (items := items_of(target)):
        return [(name, _ALL, index) for index, item in items for name in _variable_names(item)]
    if isinstance(target, ast.Subscript) and not isinstance(target.value, ast.Subscript):
        return [(name, _key_of(target.slice), _ANY) for name in _variable_names(target)]
    index = _ALL if isinstance(target, ast.Name | ast.Attribute) else _ANY
    return [(name, _ALL, index) for name in _variable_names(target)]


def _key_of(node: ast.AST | None) -> object:
    return node.value if isinstance(node, ast.Constant) else _ALL


def _select_part(parts: _Parts, key: object) -> _Parts:
    """The measured parts of `value[key]`, from those of `value`. An unknown key may be any."""
    is_measured = parts and (key in (_ALL, _ANY) or _ALL in parts or key in parts)
    return {_ALL} if is_measured else set()


def _names_in(expression: ast.AST) -> set[str]:
    nodes = (node for node in ast.walk(expression) if isinstance(node, ast.Name | ast.Attribute))
    return {name for node in nodes for name in _variable_names(node)}


def _variable_names(target: ast.AST) -> Iterator[str]:
    """The name `x` for `x`, `self.x` and `x[0]`, and each item's name for a tuple."""
    if isinstance(target, ast.Name):
        yield target.id
    elif isinstance(target, ast.Attribute):
        yield target.attr
    elif isinstance(target, ast.Subscript | ast.Starred):
        yield from _variable_names(target.value)
    elif isinstance(target, ast.Tuple | ast.List):
        for item in target.elts:
            yield from _variable_names(item)


def _normalize_label(text: str) -> str:
    words = re.findall(r"[^\W_]+", without_escapes(text).lower())
    return f" {' '.join(words)} "
