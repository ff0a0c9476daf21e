"""The content of the HTML report of `trace`."""

from collections.abc import Callable, Sequence

from ...model.gap import Gap
from ...model.named_tuple import NamedTuple
from ..trace.trace import TraceAnswer
from .report import secret_mask


class TracePage(NamedTuple):
    answer: TraceAnswer
    gaps: Sequence[Gap]
    mask: Callable[[str], str]


def build_trace_page(answer: TraceAnswer) -> TracePage:
    return TracePage(answer, answer.gaps, secret_mask((answer.a, answer.b)))
