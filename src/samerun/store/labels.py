"""The name, tags and note that a user gave a run afterwards. The run's own files never change."""

import os

from ..model.codec import FORMAT, decode, dumps, encode, loads
from ..model.errors import FormatError, NewerFormatError, reason
from ..model.events import RunInfo
from ..model.gap import Gap
from ..model.named_tuple import NamedTuple
from .files import read_whole, write_atomically

LABELS = "labels.json"


class Labels(NamedTuple):
    name: str | None = None
    note: str | None = None
    added_tags: tuple[str, ...] = ()
    removed_tags: tuple[str, ...] = ()

    def applied_to(self, info: RunInfo) -> RunInfo:
        tags = dict.fromkeys((*info.tags, *self.added_tags))
        kept = tuple(tag for tag in tags if tag not in self.removed_tags)
        return info._replace(name=self.name or info.name, note=self.note, tags=kept)


def read_labels(run_folder: str, gaps: list[Gap]) -> Labels:
    """Labels that cannot be read are a gap, but no damage: they are no part of what ran."""
    path = os.path.join(run_folder, LABELS)
    try:
        return decode(Labels, loads(read_whole(path)))
    except FileNotFoundError:
        pass
    except (OSError, FormatError, NewerFormatError) as error:
        gaps.append(Gap("other", "its later name, tags and note", f"{path}: {reason(error)}"))
    return Labels()


def write_labels(run_folder: str, labels: Labels) -> None:
    write_atomically(os.path.join(run_folder, LABELS), dumps({"format": FORMAT, **encode(labels)}))
