"""The order of an attempt's programs. Which of several concurrent ones starts first is chance."""

from collections.abc import Iterable, Iterator

from ...model.events import Began
from ...model.journal import Journal, began_of
from ...model.named_tuple import NamedTuple
from ...model.paths import program_of

#: Two scripts that start further apart are taken to start in that order in every run.
_CONCURRENT_S = 1.0


class _Lifetime(NamedTuple):
    began: Began
    #: When it last wrote to its journal.
    ended: float
    group: list[Journal]


def concurrent_groups(journals: Iterable[Journal]) -> Iterator[list[Journal]]:
    """The programs in the order of their starts, with those that ran side by side in one group.

    A group is sorted by command, as for `for seed in 1 2; do python train.py $seed & done`.
    """
    groups: list[list[Journal]] = []
    running: list[_Lifetime] = []
    for journal in sorted(journals, key=lambda one: began_of(one).time):
        began = began_of(journal)
        running = [one for one in running if one.ended > began.time]
        group = next((one.group for one in running if _is_beside(one.began, began)), [])
        if not group:
            groups.append(group)
        group.append(journal)
        running.append(_Lifetime(began, journal.entries[-1].time, group))
    return (sorted(group, key=lambda one: began_of(one).command[1:]) for group in groups)


def _is_beside(earlier: Began, later: Began) -> bool:
    """Whether it is more than a launcher or a server that is still running as `later` starts."""
    is_same_script = program_of(earlier.command) == program_of(later.command)
    is_parent = (earlier.pid_space, earlier.pid) == (later.pid_space, later.parent_pid)
    return not is_parent and (is_same_script or later.time < earlier.time + _CONCURRENT_S)
