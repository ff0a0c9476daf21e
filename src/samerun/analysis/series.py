"""One curve per metric, from the pieces that a run's workers and attempts each hold."""

from ..model.metrics import Series


def pooled(parts: list[Series]) -> Series:
    """The points that a process and its workers logged under one name, in order of step."""
    if len(parts) == 1:
        return parts[0]
    whole = Series(parts[0].evidence)
    counted = all(part.counted for part in parts)
    points = [point for part in parts for point in part]
    for step, value in points if counted else sorted(points, key=lambda point: point[0]):
        whole.add(None if counted else step, value)
    return whole


def resumed(earlier: Series, later: Series) -> Series:
    """The history that led to the later attempt's end: it replaces all from its first step on.

    Points that have only a count cannot say where they resumed, so they follow on.
    """
    whole = Series(later.evidence)
    for step, value in earlier:
        if later.counted or step < later.steps[0]:
            whole.add(None if earlier.counted else step, value)
    for step, value in later:
        whole.add(None if later.counted else step, value)
    return whole
