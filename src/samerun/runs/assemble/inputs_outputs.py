"""Which files went into an attempt and which came out, from what all its processes saw."""

import posixpath

from ...model.events import (
    CodeFile,
    Event,
    NativeFilesWatched,
    Subfolders,
    TemporaryPath,
    TrackerStore,
)
from ...model.gap import Gap
from ...model.journal import Journal
from ...model.library_files import is_trackers_own
from ...model.paths import is_lock_file, path_and_parents
from ...model.setup import Input, Output


def inputs_and_outputs(
    events: list[Event], gaps: list[Gap], *, is_running: bool
) -> tuple[list[Input], list[Output]]:
    """The inputs and the outputs, from events in order of time. A file's first use decides."""
    inputs: dict[str, Input] = {}
    outputs: dict[str, Output] = {}
    temporary = set()
    tracker_stores = {event.path for event in events if isinstance(event, TrackerStore)}
    for event in events:
        if isinstance(event, TemporaryPath):
            temporary.add(event.path)
        elif isinstance(event, CodeFile):  # Python reads a script as it would any file.
            inputs.pop(event.path, None)
        elif isinstance(event, Input) and _is_read_by_a_tracker(event, tracker_stores):
            continue  # It may have a process of its own for that.
        elif isinstance(event, Input) and (event.path not in outputs or event.files is not None):
            known = inputs.get(event.path)
            if known is None or _is_more_informative(event, known):
                is_saved = known and known.kept and known.fingerprint == event.fingerprint
                inputs[event.path] = known._replace(via=event.via) if known and is_saved else event
        elif isinstance(event, Output):
            known = inputs.get(event.path)
            if known is not None and known.via != "argument" and not event.folder:
                inputs[event.path] = known._replace(rewritten=True)
            else:
                if not event.folder:  # An argument may have named it as the place to write.
                    inputs.pop(event.path, None)
                outputs[event.path] = event

    collapsed_folders = {
        path for path, found in inputs.items() if found.files is not None and found.via == "read"
    }
    listed = [
        found
        for path, found in sorted(inputs.items())
        if temporary.intersection(path_and_parents(path)) <= {path}
        and not (found.via == "listed" and _is_placeholder(found))
        and not (found.via == "read" and is_lock_file(path, found.size))
        and (
            found.via == "declared"
            or found.rewritten  # Its folder is described at the end, and without the outputs.
            or collapsed_folders.intersection(path_and_parents(path)) <= {path}
        )
    ]
    why = "folders are fingerprinted when a run ends, and this one "
    why += "has not" if is_running else "was cut short"
    gaps += [Gap("input", f"input {found.path}", why) for found in listed if _is_placeholder(found)]
    return listed, _listed_outputs(outputs, temporary)


def rewritten_outputs(events: list[Event], inputs: list[Input]) -> list[Output]:
    """The inputs that the run went on to write, as it left them."""
    left = {item.path: Output(item.path) for item in inputs if item.rewritten}
    for event in events:
        if isinstance(event, Output) and event.path in left:
            left[event.path] = event
        elif isinstance(event, TemporaryPath):
            left.pop(event.path, None)
    return list(left.values())


def mark_native(inputs: list[Input], journals: list[Journal]) -> list[Input]:
    """Marks the inputs that only the preloaded library saw, and so no record without it has."""
    native, others = set[str](), set[str]()
    for journal in journals:
        seen = native if journal.last(NativeFilesWatched) is not None else others
        for item in journal.all(Input):
            # A folder is described at the end, by the attempt's owner, whoever read it.
            if item.files is None or not item.fingerprint or item.via in ("argument", "declared"):
                seen.update(path_and_parents(item.path))
    native -= others
    return [item._replace(is_native=True) if item.path in native else item for item in inputs]


def output_folders(events: list[Event]) -> tuple[str, ...]:
    """The folders that the run wrote in and did not make itself. A Trial must create them."""
    made, needed = set[str](), set[str]()
    surveyed = {event.path: event.names for event in events if isinstance(event, Subfolders)}

    def was_there(folder: str) -> bool:
        """Whether the folder existed at the start. No hook sees a shell's `mkdir`."""
        steps = map(posixpath.split, path_and_parents(folder))
        return all(
            name[0] == "." or name in surveyed.get(parent, (name,)) for parent, name in steps
        )

    for event in events:
        if isinstance(event, Output | TemporaryPath) and made.isdisjoint(
            path_and_parents(event.path)
        ):
            needed.add(posixpath.dirname(event.path))
            if isinstance(event, Output) and event.folder:
                made.add(event.path)
    return tuple(sorted(filter(was_there, needed)))


def surveyed_folders(events: list[Event]) -> tuple[str, ...]:
    """The folders near the project's root that existed when the run started."""
    surveys = (event for event in events if isinstance(event, Subfolders))
    return tuple(sorted({posixpath.join(one.path, name) for one in surveys for name in one.names}))


def _is_read_by_a_tracker(found: Input, stores: set[str]) -> bool:
    return found.via == "read" and is_trackers_own(found.path, stores)


def _is_more_informative(later: Input, known: Input) -> bool:
    if _is_placeholder(known):
        return not _is_placeholder(later) or later.via == "read"
    # A large folder is described while the run goes on, and again at its end.
    return known.via == "argument" or (known.file_list is not None and not _is_placeholder(later))


def _is_placeholder(found: Input) -> bool:
    """Whether this is a folder of many inputs that has not been fingerprinted yet."""
    return found.files == 0 and found.fingerprint is None


def _listed_outputs(outputs: dict[str, Output], temporary: set[str]) -> list[Output]:
    """The outputs to list. A folder with a size replaces its files; others yield to theirs."""
    remaining = {
        p: output for p, output in outputs.items() if temporary.isdisjoint(path_and_parents(p))
    }
    sized_folders = {
        path for path, output in remaining.items() if output.folder and output.size is not None
    }
    parents = {parent for path in remaining for parent in list(path_and_parents(path))[1:]}
    return [
        output
        for path, output in sorted(remaining.items())
        if sized_folders.intersection(path_and_parents(path)) <= {path}
        and (path in sized_folders or path not in parents)
    ]
