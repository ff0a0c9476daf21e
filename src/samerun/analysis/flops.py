"""Whether two runs' figures of TFLOP/s and MFU mean the same."""

from collections.abc import Iterator

from ..model.flops import Flops
from ..model.gap import Gap


def incomparable(a: Flops | None, b: Flops | None) -> Iterator[Gap]:
    if a is None or b is None:
        return
    if a.formula != b.formula:
        why = f"not comparable: one run's formula is {a.formula!r} and the other's {b.formula!r}"
        yield Gap("metric", "TFLOP/s and MFU", why)
    elif a.device == b.device and a.peak_tflops and b.peak_tflops not in (None, a.peak_tflops):
        why = f"not comparable: the peak was taken as {a.peak_tflops:g} and as {b.peak_tflops:g}"
        yield Gap("metric", "MFU", f"{why} TFLOP/s")
