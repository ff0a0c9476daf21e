"""What a Trial asked of paths that are not among its inputs."""

from typing import NamedTuple

from ....model.events import Asked, Staged, Temporary
from ....model.journal import in_order
from ....model.paths import is_within, lineage
from ....model.setup import Output
from ....runs.open import StoredRun
from ....store.journal import read_journals


class Questions(NamedTuple):
    """Those about what it wrote itself are left out."""

    #: With the paths that the copies stood for.
    of_the_copy: list[Asked]
    of_the_outside: list[Asked]


def questions_of(stored: StoredRun) -> Questions:
    kinds = (Asked, Output, Staged, Temporary)
    events = in_order(read_journals(stored.attempt_folder(stored.run.last), kinds))
    root = next((event.root for event in events if isinstance(event, Staged)), "\0")
    written = {event.path for event in events if isinstance(event, Output | Temporary)}
    written.update([path.removeprefix(root) for path in written])
    found = Questions([], [])
    for asked in dict.fromkeys(event for event in events if isinstance(event, Asked)):
        if not written.isdisjoint(lineage(asked.path)):
            continue
        if is_within(asked.path, root):
            found.of_the_copy.append(asked._replace(path=asked.path.removeprefix(root) or "/"))
        else:
            found.of_the_outside.append(asked)
    return found
