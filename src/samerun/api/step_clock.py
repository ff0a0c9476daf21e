"""The time that training steps take, and their average speed."""

import contextlib
import time
from collections.abc import Iterator

from ..model.named_tuple import NamedTuple


class StepInterval(NamedTuple):
    steps: float
    #: The mean time of one of them; None if it is not known.
    step_time_s: float | None


class StepClock:
    """Times the steps between two calls of `interval`, since a script may log only every tenth."""

    def __init__(self) -> None:
        self._since = time.perf_counter()
        self._step: float | None = None

    def interval(self, step: float) -> StepInterval:
        since, last = self._since, self._step
        self.restart(step)
        if last is None and step > 1:  # Resumed or logged rarely: how many steps ran is not known.
            return StepInterval(1, None)
        steps = 1 if last is None else max(1, step - last)
        return StepInterval(steps, (self._since - since) / steps)

    def restart(self, step: float) -> None:
        self._since, self._step = time.perf_counter(), step

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        since, began = self._since, time.perf_counter()
        try:
            yield
        finally:
            # A restart within the pause has left out all that came before it.
            now = time.perf_counter()
            self._since = since + (now - began) if self._since == since else now


class AverageSpeed:
    """Samples per second, over the intervals that began after the warm-up."""

    def __init__(self, warmup: int) -> None:
        self._warmup = warmup
        self._seen = self._samples = self._time_s = 0.0
        self.steps = 0.0

    def add(self, interval: StepInterval, samples: float) -> None:
        if interval.step_time_s and self._seen >= self._warmup:
            self.steps += interval.steps
            self._samples += interval.steps * samples
            self._time_s += interval.steps * interval.step_time_s
        self._seen += interval.steps

    @property
    def samples_per_s(self) -> float:
        return self._samples / self._time_s
