"""A script often gives one number to several trackers. It is recorded once."""

from collections.abc import Iterable, Sequence, Sized

from ...store.metrics import Number

#: A library, and what tells its writers or runs apart.
MetricSource = tuple[str, str]


class MetricDeduplicator:
    """Decides which of the values from `log` and from trackers are recorded, and by what name.

    A name belongs to `log` if the script gives it there, else to the first source that has it.
    Another source's value is a duplicate if it repeats the latest from another library. Otherwise
    that source gets a curve of its own, as a second writer for validation does: `loss#2`.
    """

    def __init__(self) -> None:
        self._logged: set[str] = set()
        self._curves: dict[str, dict[MetricSource, str]] = {}
        #: By name, each library's latest step and value.
        self._latest: dict[str, dict[str, tuple[Number | None, Number]]] = {}

    def filter_logged(self, row: dict[str, Number], step: Number | None) -> dict[str, Number]:
        """The new part of a row from `log`. Only a name's first point can be a duplicate."""
        new = {
            name: value
            for name, value in row.items()
            if not any(
                step in (None, at) and is_same(value, earlier)
                for at, earlier in self._latest.pop(name, {}).values()
            )
        }
        self._logged.update(row)
        return new

    def number_curves(self, sources: Sequence[MetricSource], names: Iterable[str]) -> None:
        """Number the curves of these sources in this order, whichever of them logs first."""
        for name in names:
            curves = self._curves.setdefault(name, {})
            for source in sources if sources[-1] not in curves else ():
                curves.setdefault(source, _next_curve(name, curves))

    def filter_captured(
        self, source: MetricSource, row: dict[str, Number], step: Number | None
    ) -> dict[str, Number]:
        """The new part of a source's row, under the names of its curves."""
        new = {}
        for name, value in row.items():
            if name in self._logged:
                continue
            curves, latest = self._curves.setdefault(name, {}), self._latest.setdefault(name, {})
            if source not in curves:
                others = (point for library, point in latest.items() if library != source[0])
                if any(is_same(value, earlier) for _, earlier in others):
                    continue
                curves[source] = _next_curve(name, curves)
            latest[source[0]] = step, value
            new[curves[source]] = value
        return new


def _next_curve(name: str, curves: Sized) -> str:
    return f"{name}#{len(curves) + 1}" if curves else name


def is_same(a: Number, b: Number) -> bool:
    return a == b or (a != a and b != b)
