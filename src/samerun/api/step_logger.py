"""`samerun.StepLogger`."""

import contextlib
import logging
import math
from collections.abc import Iterator
from typing import Any

from ..model.codec import encode
from ..model.errors import SamerunError, reason
from ..model.flops import Flops, Formula, flops_per_token
from ..model.metrics import int_if_whole
from ..probes.host import device
from ..probes.process import rank
from ..record.logs.metrics import to_number
from ..text import steps as names
from .logger import get_logger
from .run import Run
from .step_clock import AverageSpeed, StepClock

__all__ = ["StepLogger"]


class StepLogger:
    """Logs and prints a training loop's loss, speed and use of the hardware.

    A sample's FLOPs are `flops_per_sample` if that is given; else 6 × `params` per token, and the
    attention's too if `layers`, `heads` and `head_dim` are given. With none of these there is no
    TFLOP/s. `gpus` is all that the job uses, by default `dp_size`. `peak_tflops` is that of one,
    and is needed for MFU on a device that samerun does not know.

    Every `average_every` steps it gives the average speed since the first `warmup` steps. Lines go
    to `logger`, or `get_logger()`, on rank 0. Bad settings raise `SamerunError`; no method raises.
    """

    def __init__(
        self,
        run: Run,
        *,
        params: float | None = None,
        seq_len: int | None = None,
        dp_size: int = 1,
        gpus: int | None = None,
        layers: int | None = None,
        heads: int | None = None,
        head_dim: int | None = None,
        flops_per_sample: float | None = None,
        peak_tflops: float | None = None,
        warmup: int = 30,
        average_every: int = 100,
        logger: logging.Logger | None = None,
    ) -> None:
        if not isinstance(run, Run):
            raise SamerunError("StepLogger's first argument is the run that `samerun.start` gave")
        sizes = _check_positive(
            params=params,
            seq_len=seq_len,
            dp_size=dp_size,
            gpus=gpus,
            layers=layers,
            heads=heads,
            head_dim=head_dim,
            flops_per_sample=flops_per_sample,
            peak_tflops=peak_tflops,
            average_every=average_every,
        )
        if not isinstance(warmup, int) or warmup < 0:
            raise SamerunError(f"StepLogger: warmup is {warmup!r}; give a number of steps, or 0")
        self._run, self._logger = run, logger or get_logger()
        self._seq_len, self._flops = sizes.get("seq_len"), _count_flops(sizes)
        self._is_noted = False
        self._average, self._average_every = AverageSpeed(warmup), average_every
        self._period: float | None = None
        self._clock = StepClock()

    def train(
        self,
        step: Any,
        *,
        loss: Any,
        samples: Any,
        lr: Any = None,
        grad_norm: Any = None,
        step_time_s: Any = None,
    ) -> None:
        """Call it after a step, or after every so many. `samples` is one step's global batch.

        Without `step_time_s`, the steps are timed from the last call of `train` or `eval`.
        """
        with self._never_raising():
            given = {names.LOSS: loss, names.LEARNING_RATE: lr, names.GRAD_NORM: grad_norm}
            # Reading a tensor waits for the GPU, so only then is the step over.
            values = {
                name: _number_if_possible(value)
                for name, value in given.items()
                if value is not None
            }
            interval = self._clock.interval(step := _require_number("step", step))
            with self._never_raising():  # A bad figure here must not cost the loss.
                if step_time_s is not None:
                    interval = interval._replace(
                        step_time_s=max(0, _require_number("step_time_s", step_time_s))
                    )
                samples = _require_number("samples", samples)
                self._average.add(interval, samples)
                if interval.step_time_s:
                    values |= {names.STEP_TIME: interval.step_time_s}
                    values |= self._speed(samples / interval.step_time_s)
                values[names.PEAK_MEMORY] = device.peak_memory_bytes() / 2**30
            self._report(step, values)
            last_period, self._period = self._period, step // self._average_every
            if self._average.steps and last_period not in (None, self._period):
                speed = self._speed(self._average.samples_per_s)
                averages = {names.average(name): value for name, value in speed.items()}
                self._report(step, averages, f"average of {self._average.steps:,.0f} steps")

    def eval(self, step: Any, *, loss: Any) -> None:
        """Call it after an evaluation. The time since the last `train` is left out."""
        with self._never_raising():
            values = {names.VAL_LOSS: _number_if_possible(loss)}
            if isinstance(loss := values[names.VAL_LOSS], int | float):
                values[names.PERPLEXITY] = _perplexity(loss)
            self._report(step := _require_number("step", step), values)
            self._clock.restart(step)

    def paused(self) -> contextlib.AbstractContextManager[None]:
        """Time spent within it, as in saving a checkpoint, is not counted as a step's."""
        return self._clock.paused()

    def _speed(self, samples_per_s: float) -> dict[str, float]:
        speed = {names.SAMPLES_PER_S: samples_per_s}
        if self._seq_len:
            speed[names.TOKENS_PER_S] = samples_per_s * self._seq_len
        if flops := self._noted_flops():
            speed[names.TFLOPS] = flops.tflops_per_gpu(samples_per_s)
            if flops.peak_tflops:
                speed[names.MFU] = speed[names.TFLOPS] / flops.peak_tflops
        return speed

    def _noted_flops(self) -> Flops | None:
        """The device is known only once a step has run on it."""
        if self._flops and not self._is_noted:
            self._is_noted, name = True, device.gpu_name()
            peak = self._flops.peak_tflops or device.peak_tflops(name or "")
            self._flops = self._flops._replace(device=name, peak_tflops=peak)
            self._run._handle.note("flops", encode(self._flops))
            if name and not peak:
                self._run._handle.complain(
                    "MFU", f"the peak of {name} is unknown; give peak_tflops"
                )
        return self._flops

    def _report(self, step: float, values: dict[str, Any], title: str | None = None) -> None:
        self._run.log(values, step)
        if rank.rank() == 0:
            # The line's place in the code is that of the script's call.
            self._logger.info(
                "%s", names.step_line(int_if_whole(step), values, title), stacklevel=3
            )

    @contextlib.contextmanager
    def _never_raising(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._run._handle.complain("StepLogger", reason(error))


def _check_positive(**settings: Any) -> dict[str, float]:
    """The settings that were given, as numbers. Raises `SamerunError` unless each is above 0."""
    sizes = {}
    for name, value in settings.items():
        if value is not None:
            sizes[name] = to_number(value) or 0
            if not 0 < sizes[name] < math.inf:
                raise SamerunError(f"StepLogger: {name} is {value!r}; give a number above 0")
    return sizes


def _count_flops(sizes: dict[str, float]) -> Flops | None:
    shape = [int(sizes[name]) for name in ("layers", "heads", "head_dim") if name in sizes]
    formula: Formula = "attention" if shape else "simple"
    if "flops_per_sample" in sizes:
        formula, per_sample = "given", sizes["flops_per_sample"]
    elif "params" not in sizes and not shape:
        return None
    elif not {"params", "seq_len"} <= sizes.keys():
        raise SamerunError("StepLogger: FLOPs need both params and seq_len, or flops_per_sample")
    elif len(shape) not in (0, 3):
        raise SamerunError("StepLogger: attention's FLOPs need all of layers, heads and head_dim")
    else:
        width, seq_len = math.prod(shape) if shape else 0, int(sizes["seq_len"])
        per_sample = flops_per_token(sizes["params"], width, seq_len) * seq_len
    gpus = int(sizes.get("gpus") or sizes.get("dp_size", 1))
    return Flops(formula, float(per_sample), gpus, sizes.get("peak_tflops"))


def _number_if_possible(value: Any) -> Any:
    """The value as a number, or else unchanged, so that `log` warns about it."""
    return value if (number := to_number(value)) is None else number


def _require_number(name: str, value: Any) -> float:
    number = to_number(value)
    if number is None or not math.isfinite(number):
        raise SamerunError(f"{name} must be a finite number")
    return number


def _perplexity(loss: float) -> float:
    try:
        return math.exp(loss)
    except OverflowError:
        return math.inf
