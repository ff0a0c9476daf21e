"""One curve per metric, from the pieces that a run's workers and attempts each hold."""

import itertools
import math

from ..model.metrics import Series


def pooled(parts: list[Series]) -> Series:
    """The points that a process and its workers logged under one name, in order of step."""
    if len(parts) == 1:
        return parts[0]
    whole = Series(parts[0].evidence)
    whole.unordered = all(part.first_step is None for part in parts)
    points = [point for part in parts for point in part]
    for step, value in points if whole.unordered else sorted(points):
        whole.add(None if whole.unordered else step, value)
    return whole


def resumed(earlier: Series, later: Series) -> Series:
    """The history that led to the later attempt's end: it replaces all from its first step on.

    A count, or a step that starts again with each epoch, cannot say where the later attempt
    resumed. Its points then follow on.
    """
    whole = Series(later.evidence)
    restarts = any(b < a and b <= earlier.steps[0] for a, b in itertools.pairwise(earlier.steps))
    cut = math.inf if later.first_step is None or restarts else later.first_step
    for series, end in ((earlier, cut), (later, math.inf)):
        for step, value in series:
            if step < end:
                whole.add(None if series.first_step is None else step, value)
    return whole
