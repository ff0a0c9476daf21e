"""Whether a program works a metric out from a clock or from its use of memory.

It follows values by their names alone, whatever their scope and order. So it rather finds a clock
behind a value than misses one, and is asked only of metrics that are named like measurements.
"""

import ast
import functools
import itertools
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ..metric_names import family_of, suggests_measurement

_PROBE = re.compile(
    r"(?i)(time|perf_counter|monotonic|process_time|thread_time|clock_gettime)(_ns)?|times|timeit|"
    r"(utc)?now|total_seconds|getrusage|getloadavg|cpu_percent|utilization|mem_get_info|"
    r".*(timer|stopwatch|elapsed|profil|nvml|memory_|_memory).*"
)
#: The name that stands for any reading of a clock or of memory.
_READING = "<reading>"
_VALUE_KEYWORDS = ("value", "scalar_value", "v")


class ClockFlow:
    def __init__(self, sources: Iterable[bytes]) -> None:
        """Raises `SyntaxError` for code that this Python cannot parse."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self._nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
        flows = defaultdict[str, set[str]](set)
        for value, targets in self._assignments():
            for name in _names_in(value):
                flows[name].update(targets)
        pending = [_READING, "format_dict"]  # The second is where tqdm has its rate.
        self._measured = set(pending)
        while pending:
            new = flows[pending.pop()] - self._measured
            self._measured |= new
            pending += new

    def is_measured(self, metric: str) -> bool | None:
        """None if the code does not show where the metric is logged."""
        whole = family_of(metric)
        last = whole.rpartition("/")[2]
        for name in (whole, last) if suggests_measurement(last) else (whole,):
            if values := [value for label, value in self._labelled if _plain(name) in label]:
                return any(not self._measured.isdisjoint(_names_in(value)) for value in values)
        return None

    def _assignments(self) -> Iterator[tuple[ast.AST, set[str]]]:
        """Each expression, with the names that come to hold what is worked out from it."""
        functions, modules = defaultdict[str, list[ast.FunctionDef]](list), {"self", "cls"}
        for node in self._nodes:
            if isinstance(node, ast.FunctionDef):
                functions[node.name].append(node)
            elif isinstance(node, ast.Import):
                modules.update((a.asname or a.name).partition(".")[0] for a in node.names)
        for node in self._nodes:
            if isinstance(node, ast.Assign):
                yield node.value, {name for target in node.targets for name in _holders(target)}
            elif isinstance(node, ast.AugAssign | ast.AnnAssign | ast.NamedExpr) and node.value:
                yield node.value, set(_holders(node.target))
            elif isinstance(node, ast.For | ast.comprehension):
                yield node.iter, set(_holders(node.target))
            elif isinstance(node, ast.withitem) and node.optional_vars:
                yield node.context_expr, set(_holders(node.optional_vars))
            elif isinstance(node, ast.FunctionDef):
                results = (n for n in ast.walk(node) if isinstance(n, ast.Return | ast.Yield))
                yield from ((result, {node.name}) for result in results)
            elif isinstance(node, ast.Call):
                called = functions.get(next(_holders(node.func), ""), [])
                yield from _passed_by(node, called, modules)

    @functools.cached_property
    def _labelled(self) -> list[tuple[str, ast.AST]]:
        """Each value that the code puts a text to, as it does to log or print it."""
        return [(_plain(text), value) for node in self._nodes for text, value in _labels(node)]


@functools.lru_cache(maxsize=8)
def clock_flow_of(sources: tuple[bytes, ...]) -> ClockFlow | None:
    try:
        return ClockFlow(sources)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _passed_by(
    call: ast.Call, called: list[ast.FunctionDef], modules: set[str]
) -> Iterator[tuple[ast.AST, set[str]]]:
    """An argument goes to its parameter, and to the object of a call such as `meter.update`."""
    is_method = isinstance(call.func, ast.Attribute)
    owner = set(_holders(call.func.value)) - modules if isinstance(call.func, ast.Attribute) else ()
    for place, argument in enumerate(call.args):
        parameters = (f.args.args[place : place + 1 + is_method] for f in called)
        yield argument, {*owner, *(p.arg for some in parameters for p in some)} - modules
    for keyword in call.keywords:
        yield keyword.value, {*owner, *([keyword.arg] if keyword.arg and called else [])}


def _labels(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    pairs: Iterable[tuple[ast.AST | None, ast.AST]] = ()
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
    elif isinstance(node, ast.JoinedStr):
        pairs = itertools.pairwise(node.values)
    elif isinstance(node, ast.BinOp):
        pairs = [(node.left, node.right)]
    elif isinstance(node, ast.Assign):
        pairs = [(t.slice, node.value) for t in node.targets if isinstance(t, ast.Subscript)]
    elif isinstance(node, ast.Call):
        named = [keyword.value for keyword in node.keywords if keyword.arg in _VALUE_KEYWORDS]
        pairs = [*zip(node.args, [*node.args[1:], *named], strict=False)]
        if isinstance(node.func, ast.Attribute):  # `"…".format(…)`, `logs["…"].append(…)`
            owner = node.func.value
            label = owner.slice if isinstance(owner, ast.Subscript) else owner
            pairs += ((label, argument) for argument in node.args)
        pairs += ((node.args[0], v) for v in node.args[2:] if "%" in ast.dump(node.args[0]))
        yield from ((keyword.arg, keyword.value) for keyword in node.keywords if keyword.arg)
    for label_node, value in pairs:
        if isinstance(label_node, ast.Constant | ast.JoinedStr):
            parts = (part.value for part in ast.walk(label_node) if isinstance(part, ast.Constant))
            if text := " ".join(part for part in parts if isinstance(part, str)):
                yield text, value


def _names_in(expression: ast.AST) -> Iterator[str]:
    for node in ast.walk(expression):
        if isinstance(node, ast.Name | ast.Attribute):
            yield from _holders(node)
        if isinstance(node, ast.Call) and _PROBE.fullmatch(next(_holders(node.func), "")):
            yield _READING


def _holders(target: ast.AST) -> Iterator[str]:
    """`x` for `x`, `self.x` and `x[0]`; each of them for a tuple."""
    if isinstance(target, ast.Name):
        yield target.id
    elif isinstance(target, ast.Attribute):
        yield target.attr
    elif isinstance(target, ast.Subscript | ast.Starred):
        yield from _holders(target.value)
    elif isinstance(target, ast.Tuple | ast.List):
        for item in target.elts:
            yield from _holders(item)


def _plain(text: str) -> str:
    return f" {' '.join(re.findall(r'[a-z0-9]+', text.lower()))} "
