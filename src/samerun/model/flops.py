"""The arithmetic of a training step, and how it was counted."""

from typing import Literal

from .named_tuple import NamedTuple

Formula = Literal["simple", "attention", "given"]


class Flops(NamedTuple):
    """What TFLOP/s and MFU were worked out from. Formulas differ by up to a fifth on one model."""

    formula: Formula
    per_sample: float
    gpus: int
    #: Of one GPU. None if it is not known, and then there is no MFU.
    peak_tflops: float | None = None
    device: str | None = None

    def tflops_per_gpu(self, samples_per_s: float) -> float:
        return self.per_sample * samples_per_s / self.gpus / 1e12


def flops_per_token(params: float, attention_width: int = 0, seq_len: int = 0) -> float:
    """Forward and backward: 6N + 12·L·H·Q·T, as in the PaLM paper.

    `attention_width` is layers × heads × the size of a head; 0 gives the simple formula, 6N.
    """
    return 6 * params + 12 * attention_width * seq_len
