"""How far some work has come, and how long the rest will take."""

import time

#: Work that is done sooner needs no estimate, and would give a poor one.
_MEASURING_S = 1.0


def duration_text(seconds: float) -> str:
    for unit, length_s in (("d", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * length_s:
            return f"{seconds / length_s:.1f} {unit}"
    return f"{seconds:.1f} s"


class Stage:
    """One piece of work. Its pace counts from its first step, since a start is slower."""

    def __init__(self, what: str) -> None:
        self.what = what
        self._first: tuple[int, float] | None = None

    def count_text(self, done: int, total: int | None) -> str:
        """Such as `300/1,000, about 2.5 min left`. Empty without a total."""
        if not total:
            return ""
        text, now = f"{done:,}/{total:,}", time.monotonic()
        if self._first is None or done < self._first[0]:
            self._first = (done, now) if done else None
        elif self._first[0] < done < total and now - self._first[1] >= _MEASURING_S:
            left_s = (total - done) * (now - self._first[1]) / (done - self._first[0])
            text += f", about {duration_text(left_s)} left"
        return text
