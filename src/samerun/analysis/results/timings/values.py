"""Which values of a program are nothing but a time or an amount of memory.

It claims little, and is sure of it: a name counts only if all that the program ever binds to that
name, in any scope, is worked out from readings alone.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Sequence

_CLOCKS = re.compile(
    r"time\.(time|perf_counter|monotonic|process_time|thread_time)(_ns)?|timeit\.default_timer|"
    r"torch\.(cuda|xpu)\.(max_)?memory_(allocated|reserved)"
)
_ROUNDINGS = ("round", "int", "float")
#: A value is followed through no more names than this.
_MOST_NAMES = 6


class ClockValues:
    def __init__(self, nodes: Sequence[ast.AST]) -> None:
        self._imported: dict[str, str] = {}
        #: What is bound to each name. None stands for a value that cannot be followed.
        self._bound = defaultdict[str, list[ast.expr | None]](list)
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
                self._bound[node.arg].append(None)
            elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
                name = node.id if isinstance(node, ast.Name) else f"self.{node.attr}"
                self._bound[name].append(assigned.get(node))

    def is_clock(self, function: ast.expr) -> bool:
        """As `time.time` is, under any name that an import or one assignment gives it."""
        bound = self._bound.get(_dotted(function)) or [function]
        return all(one is not None and _CLOCKS.fullmatch(self._in_full(one)) for one in bound)

    def _in_full(self, function: ast.expr) -> str:
        first, dot, rest = _dotted(function).partition(".")
        return self._imported.get(first, "?") + dot + rest

    def is_reading(self, value: ast.AST, within: frozenset[str] = frozenset()) -> bool:
        """Sums and differences of readings, scaled by numbers that the code spells out."""
        if isinstance(value, ast.FormattedValue):
            return self.is_reading(value.value, within)
        if isinstance(value, ast.Call):
            if _dotted(value.func) in _ROUNDINGS and value.args:
                return self.is_reading(value.args[0], within)
            return self.is_clock(value.func)
        if isinstance(value, ast.BinOp):
            sides = [value.left, value.right]
            if isinstance(value.op, ast.Mult | ast.Div | ast.FloorDiv):
                sides = [side for side in sides if not _is_number(side)]
            return bool(sides) and all(self.is_reading(side, within) for side in sides)
        if not (name := _dotted(value)) or name in within:
            return bool(name)
        bound = [one for one in self._bound.get(name, ()) if not _is_nothing_yet(one)]
        within |= {name}
        return (
            len(within) < _MOST_NAMES
            and all(one is not None and self.is_reading(one, within) for one in bound)
            and any(self._leads_to_a_clock(one, within) for one in filter(None, bound))
        )

    def has_a_clock_in(self, value: ast.AST) -> bool:
        """Whether a reading is one of the things that it is worked out from, by plain names."""
        pending, seen = [value], set[str]()
        while pending:
            for node in ast.walk(pending.pop()):
                if isinstance(node, ast.Call) and self.is_clock(node.func):
                    return True
                if (name := _dotted(node)) not in seen:
                    seen.add(name)
                    pending += filter(None, self._bound.get(name, ()))
        return False

    def _leads_to_a_clock(self, value: ast.expr, within: frozenset[str]) -> bool:
        """Unlike `score = 2 * score`, which only leads back to itself."""
        return any(
            self.is_clock(node.func)
            if isinstance(node, ast.Call)
            else _dotted(node) in self._bound and _dotted(node) not in within
            for node in ast.walk(value)
        )


def _dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute) and (owner := _dotted(node.value)):
        return f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _is_number(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return _is_number(node.left) and _is_number(node.right)
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float)


def _is_nothing_yet(node: ast.expr | None) -> bool:
    return isinstance(node, ast.Constant) and not node.value
