"""Whether the TFLOP/s and MFU of two runs can be compared."""

from collections.abc import Iterator

from ...model.flops import Flops
from ...model.gap import Gap
from ...text.steps import MFU, TFLOPS, average


def incomparable_metrics(a: Flops | None, b: Flops | None) -> dict[str, str]:
    """The `StepLogger` metrics that the two runs compute differently, each with the reason."""
    if a is None or b is None:
        return {}
    if a.formula != b.formula:
        why = f"not comparable: one run's formula is {a.formula!r} and the other's {b.formula!r}"
        return dict.fromkeys((TFLOPS, MFU, average(TFLOPS), average(MFU)), why)
    if a.device == b.device and a.peak_tflops and b.peak_tflops not in (None, a.peak_tflops):
        why = f"not comparable: the peak was taken as {a.peak_tflops:g} and as {b.peak_tflops:g}"
        return dict.fromkeys((MFU, average(MFU)), f"{why} TFLOP/s")
    return {}


def incomparable(a: Flops | None, b: Flops | None) -> Iterator[Gap]:
    """`incomparable_metrics` as a gap, if there are any."""
    if metrics := incomparable_metrics(a, b):
        yield Gap("metric", "TFLOP/s and MFU" if TFLOPS in metrics else "MFU", metrics[MFU])
