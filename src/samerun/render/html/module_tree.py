"""The rows of the module tree in the report of `trace`, with a bar for each difference."""

import math
from collections.abc import Iterator

from ...analysis.trace.finding import Finding
from ...model.named_tuple import NamedTuple
from ..trace_wording import size_text

#: The bars have a logarithmic scale. This is a little less than a float32's rounding error.
SMALLEST = 1e-9
#: Deeper modules of a larger model start folded, unless the first difference is in them.
_OPEN_ROWS = 60


class Bar(NamedTuple):
    text: str
    percent: float


class Node(NamedTuple):
    name: str
    module_class: str | None
    depth: int
    #: The output, the gradient and the weights. None where the module has no such thing.
    bars: list[Bar | None]
    is_first: bool
    is_open: bool
    children: list["Node"]


def module_tree(finding: Finding) -> Iterator[Node]:
    """The outermost modules, each with all that is within it."""
    first, nodes = finding.operation.site.module, dict[str, Node]()
    for module in finding.modules:
        holder, _, own = module.name.rpartition(".")
        holds_first = first is not None and f"{first}.".startswith(f"{module.name}.")
        nodes[module.name] = node = Node(
            own or "the model",
            module.module_class,
            module.name.count(".") + bool(module.name),
            [_bar(size) for size in (module.forward, module.backward, module.weights)],
            is_first=module.name == first,
            is_open=holds_first or not module.name or len(finding.modules) <= _OPEN_ROWS,
            children=[],
        )
        if module.name:
            nodes[holder].children.append(node)
    return (node for name, node in nodes.items() if not name)


def _bar(size: float | None) -> Bar | None:
    if size is None:
        return None
    if size == 0:
        return Bar("equal", 0)
    share = 1 - math.log(min(size, 1)) / math.log(SMALLEST)
    return Bar(size_text(size), round(100 * max(share, 0.02), 1))
