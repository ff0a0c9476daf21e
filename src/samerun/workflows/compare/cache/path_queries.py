"""What a Trial asked of paths, beyond the content of its inputs."""

from ....model.events import PathQuery, SandboxInfo, TemporaryPath
from ....model.journal import merge_by_time
from ....model.named_tuple import NamedTuple
from ....model.paths import is_within, path_and_parents
from ....model.setup import Output
from ....runs.open import StoredRun
from ....store.journal import read_journals


class PathQueries(NamedTuple):
    """Those about what it wrote itself are left out."""

    #: With the paths that the copies stood for.
    inside: list[PathQuery]
    outside: list[PathQuery]
    #: Some of its inputs from outside, each with the line that read it.
    read: list[PathQuery]


def path_queries_of(stored: StoredRun) -> PathQueries:
    kinds = (PathQuery, Output, SandboxInfo, TemporaryPath)
    events = merge_by_time(read_journals(stored.attempt_folder(stored.run.last), kinds))
    root = next((event.root for event in events if isinstance(event, SandboxInfo)), "\0")
    written = {event.path for event in events if isinstance(event, Output | TemporaryPath)}
    written.update([path.removeprefix(root) for path in written])
    found = PathQueries([], [], [])
    for asked in dict.fromkeys(event for event in events if isinstance(event, PathQuery)):
        if not written.isdisjoint(path_and_parents(asked.path)):
            continue
        if asked.question == "read":
            found.read.append(asked)
        elif is_within(asked.path, root):
            found.inside.append(asked._replace(path=asked.path.removeprefix(root) or "/"))
        else:
            found.outside.append(asked)
    return found
