"""A kernel beneath `samerun run -- jupyter lab`. The run is its cells, and not its front end."""

from ...model.events import Began, CodeFile, Event, SandboxInfo
from ...model.journal import Journal, began_of
from ...model.paths import path_and_parents
from ...model.setup import Input, Output
from .processes import cells_of, command_of


def is_served_kernel(main: Journal, owner: Journal) -> bool:
    return bool(cells_of(main)) and main is not owner and owner.last(SandboxInfo) is None


def as_launched_alone(launch: Began, kernel: Journal) -> Began:
    """The launch of the command that would have run its cells with no front end."""
    own = began_of(kernel)
    return launch._replace(
        command=command_of(kernel), cwd=own.cwd, variables=own.variables, stdin=None
    )


def without_front_end(events: list[Event], kernel: Journal, journals: list[Journal]) -> list[Event]:
    """Less the files that only the front end used, such as the notebooks that it saves."""
    own, foreign = _paths(kernel), set[str]()
    for parent in (one for one in journals if began_of(one).pid == began_of(kernel).parent_pid):
        if began_of(parent).owner:  # It started the kernel itself, with a file of ports.
            foreign.update(word for word in began_of(parent).command if word.endswith(".json"))
            own -= foreign
        else:
            foreign |= _paths(parent) - own
    return [
        event
        for event in events
        if not isinstance(event, Input | Output | CodeFile)
        or event.path in own
        or foreign.isdisjoint(path_and_parents(event.path))
    ]


def _paths(journal: Journal) -> set[str]:
    return {e.path for _, e in journal.entries if isinstance(e, Input | Output | CodeFile)}
