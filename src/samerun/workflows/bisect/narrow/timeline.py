"""The variants through which a cause went on its way from GOOD to BAD."""

import abc
import functools
from typing import Any

from ....analysis.changes.kinds.files import files_of
from ....analysis.changes.kinds.packages import packages_of
from ....model.change import Commit, Edits, SetupPart
from ....model.errors import SamerunError
from ....model.manifest import File
from ....model.named_tuple import NamedTuple
from ...search.space import SearchSpace, Variant


class TimelineEntry(NamedTuple):
    """What leads to one variant from the variant before: a release, a commit, or neither."""

    name: str
    #: Its subject is left out.
    commit: Commit | None = None


class Timeline(abc.ABC):
    """Variant 0 is `before`, and the last is `after`. `entries[n - 1]` leads to variant n."""

    #: What its entries are, for people.
    noun: str

    def __init__(
        self,
        space: SearchSpace,
        name: str,
        ends: tuple[Variant, Variant],
        entries: list[TimelineEntry],
    ) -> None:
        self._space, self.name, self.entries = space, name, entries
        self._before, self._after = ends
        self._recorded = {**files_of(space.good), **packages_of(space.good)}
        self.variant = functools.cache(self._variant)

    def _variant(self, index: int) -> Variant:
        if index in (0, len(self.entries)):
            return self._after if index else self._before
        timeline_entry = self.entries[index - 1]
        label = (
            f"{self.name} at {timeline_entry.name[:10]}"
            if timeline_entry.commit
            else f"{self.name} {timeline_entry.name}"
        )
        try:
            return self.labelled_variant(self._edits(index), label)
        except SamerunError as error:
            return Variant({}, label, self._space.redactor.text(str(error)))

    @abc.abstractmethod
    def _edits(self, index: int) -> Edits:
        """Of a variant between the ends. Raises if there can be no such variant."""

    def labelled_variant(self, edits: Edits, label: str) -> Variant:
        """What is as in GOOD is left out, so that one Setup has one Trial."""
        unlike = (
            s
            for s in edits
            if s.kind not in ("file", "package") or not are_alike(edits[s], self._recorded.get(s))
        )
        return Variant({part: edits[part] for part in unlike}, label)

    def value(self, variant: Variant, part: SetupPart) -> Any:
        return variant.edits.get(part, self._recorded.get(part))


def are_alike(a: object, b: object) -> bool:
    """Of two values of a part. A file from git has another mode than the user's umask gave it."""
    return a.has_content_of(b) if isinstance(a, File) and isinstance(b, File) else a == b
