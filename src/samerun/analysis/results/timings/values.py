"""Which expressions of a program are pure readings: nothing but a time or an amount of memory.

The analysis is conservative. A name counts only if every value that is bound to it is computed from
readings alone: within its function or class if that binds it, and else anywhere in the program.
"""

import ast
import functools
import re
from collections import defaultdict
from collections.abc import Sequence

from ...syntax import name_called

_CLOCKS = re.compile(
    r"time\.(time|perf_counter|monotonic|process_time|thread_time)(_ns)?|timeit\.default_timer|"
    r"torch\.(cuda|xpu)\.(max_)?memory_(allocated|reserved)"
)
_READING_FUNCTION = re.compile(
    r"(?i)(time|perf_counter|monotonic|process_time|thread_time|clock_gettime)(_ns)?|times|timeit|"
    r"(utc)?now|total_seconds|getrusage|getloadavg|cpu_percent|utilization|mem_get_info|"
    r"disk_usage|statvfs|qsize|"
    r"(?!(pin|share)_memory).*(timer|stopwatch|elapsed|profil|nvml|memory_|_memory).*"
)
_ROUNDINGS = ("round", "int", "float")
#: A value is followed through fewer names than this.
_MAX_DEPTH = 6


class ClockValues:
    """The values that are bound to each name in a program's syntax trees."""

    def __init__(self, nodes: Sequence[ast.AST]) -> None:
        self._nodes = nodes
        self._imported: dict[str, str] = {}
        #: What is bound to each name, by where. None stands for a value that cannot be followed.
        self._bound = defaultdict[str, dict[ast.AST, ast.expr | None]](dict)
        self.functions = defaultdict[str, list[ast.FunctionDef]](list)
        self._shared: set[str] = set()
        assigned: dict[ast.AST, ast.expr | None] = {}
        for node in nodes:  # A statement comes before its parts.
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                self._imported.update((a.asname or a.name, module + a.name) for a in node.names)
            elif isinstance(node, ast.Assign):
                assigned.update(dict.fromkeys(node.targets, node.value))
            elif isinstance(node, ast.AnnAssign | ast.AugAssign | ast.NamedExpr):
                assigned[node.target] = node.value
            elif isinstance(node, ast.Tuple) and isinstance(value := assigned.get(node), ast.Tuple):
                is_paired = not any(isinstance(e, ast.Starred) for e in (*node.elts, *value.elts))
                assigned.update(zip(node.elts, value.elts, strict=False) if is_paired else ())
            elif isinstance(node, ast.arg):
                self._bound[node.arg][node] = None
            elif isinstance(node, ast.FunctionDef):
                self.functions[node.name].append(node)
            elif isinstance(node, ast.Global | ast.Nonlocal):
                self._shared.update(node.names)
            elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
                name = node.id if isinstance(node, ast.Name) else f"self.{node.attr}"
                self._bound[name][node] = assigned.get(node)

    @functools.cached_property
    def _scopes(self) -> dict[ast.AST, ast.AST]:
        """The innermost function around each name, and the class around each `self.name`."""
        scopes: dict[ast.AST, ast.AST] = {}
        for scope in self._nodes:  # An outer one comes first.
            if isinstance(scope, ast.FunctionDef):
                kinds = ast.Name, ast.arg, ast.Return
                scopes |= {node: scope for node in ast.walk(scope) if isinstance(node, kinds)}
            elif isinstance(scope, ast.ClassDef):
                attributes = (node for node in ast.walk(scope) if isinstance(node, ast.Attribute))
                scopes |= {node: scope for node in attributes if dotted_name(node.value) == "self"}
        return scopes

    def values_of(self, node: ast.AST) -> list[ast.expr | None]:
        """Those that a name may have, or that a call of the program's own function may return."""
        around = self._scopes
        if isinstance(node, ast.Call):
            return self.results_of(dotted_name(node.func).removeprefix("self."))
        bound = self._bound.get(name := dotted_name(node), {})
        own = around.get(node) if name not in self._shared else None
        local = [value for place, value in bound.items() if own and around.get(place) is own]
        return local or list(bound.values())

    def results_of(self, function: str) -> list[ast.expr | None]:
        """What the program's own functions of that name may return."""
        ends = ((one, end) for one in self.functions.get(function, ()) for end in ast.walk(one))
        return [e.value for one, e in ends if isinstance(e, ast.Return) and self._scopes[e] is one]

    def function_around(self, name: ast.Name) -> ast.AST | None:
        return self._scopes.get(name)

    def is_clock(self, function: ast.expr) -> bool:
        """Whether a function is a clock such as `time.time`, perhaps imported or aliased."""
        bound = list(self._bound.get(dotted_name(function), {}).values()) or [function]
        return all(
            one is not None and _CLOCKS.fullmatch(self._qualified_name(one)) for one in bound
        )

    def _qualified_name(self, function: ast.expr) -> str:
        first, dot, rest = dotted_name(function).partition(".")
        return self._imported.get(first, "?") + dot + rest

    def is_reading(self, value: ast.AST, visited: frozenset[str] = frozenset()) -> bool:
        """Whether a value is arithmetic on readings alone, perhaps scaled by literal numbers."""
        if isinstance(value, ast.FormattedValue):
            return self.is_reading(value.value, visited)
        if isinstance(value, ast.Call):
            if dotted_name(value.func) in _ROUNDINGS and value.args:
                return self.is_reading(value.args[0], visited)
            if self.is_clock(value.func):
                return True
        if isinstance(value, ast.BinOp):
            sides = [value.left, value.right]
            if isinstance(value.op, ast.Mult | ast.Div | ast.FloorDiv):
                sides = [side for side in sides if not _is_number(side)]
            return bool(sides) and all(self.is_reading(side, visited) for side in sides)
        if not (name := dotted_name(value.func if isinstance(value, ast.Call) else value)):
            return False
        if name in visited:
            return True
        bound = [one for one in self.values_of(value) if not _is_initial_value(one)]
        visited |= {name}
        return (
            len(visited) < _MAX_DEPTH
            and all(one is not None and self.is_reading(one, visited) for one in bound)
            and any(self._leads_to_a_clock(one, visited) for one in filter(None, bound))
        )

    def is_rate(self, value: ast.AST, depth: int = 0) -> bool:
        """Whether a value is something per time, as `tokens / (seconds + 1e-5)` is."""
        if isinstance(value, ast.FormattedValue):
            return self.is_rate(value.value, depth)
        if isinstance(value, ast.Call) and dotted_name(value.func) in _ROUNDINGS and value.args:
            return self.is_rate(value.args[0], depth)
        if isinstance(value, ast.BinOp):
            time = value.right
            if isinstance(time, ast.BinOp) and isinstance(time.op, ast.Add):
                time = time.left if _is_number(time.right) else time
            return isinstance(value.op, ast.Div) and self.is_reading(time)
        bound = [one for one in self.values_of(value) if not _is_initial_value(one)]
        is_followed = bool(bound) and depth < _MAX_DEPTH
        return is_followed and all(one and self.is_rate(one, depth + 1) for one in bound)

    def may_take_a_reading(self, call: ast.Call) -> bool:
        """Whether it calls a clock, or a function that is named like a timer or a memory probe."""
        return bool(_READING_FUNCTION.fullmatch(name_called(call))) or self.is_clock(call.func)

    def _leads_to_a_clock(self, value: ast.expr, visited: frozenset[str]) -> bool:
        """Whether a value has a clock or a new name in it, unlike `score = 2 * score`."""
        return any(
            self.is_clock(node.func)
            or (dotted_name(node.func) not in visited and self.values_of(node))
            if isinstance(node, ast.Call)
            else dotted_name(node) in self._bound and dotted_name(node) not in (*visited, "self")
            for node in ast.walk(value)
        )


def dotted_name(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute) and (owner := dotted_name(node.value)):
        return f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def items_of(value: ast.AST) -> list[tuple[object, ast.expr]] | None:
    """The keys and items of a tuple or dict literal. A key that is no constant is None."""
    match value:
        case ast.Tuple(items) if not any(isinstance(item, ast.Starred) for item in items):
            return list(enumerate(items))
        case ast.Dict(keys, items):
            constants = (key.value if isinstance(key, ast.Constant) else None for key in keys)
            return list(zip(constants, items, strict=True))
        case ast.Call(ast.Name("dict"), [], keywords):
            return [(keyword.arg, keyword.value) for keyword in keywords]
    return None


def _is_number(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return _is_number(node.left) and _is_number(node.right)
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float)


def _is_initial_value(node: ast.expr | None) -> bool:
    """Whether it is a constant such as 0 or None, which a total starts from."""
    return isinstance(node, ast.Constant) and not node.value
