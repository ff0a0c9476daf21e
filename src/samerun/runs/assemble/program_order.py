"""The order of an attempt's programs. Which of several concurrent ones starts first is chance."""

from collections.abc import Iterable, Iterator

from ...model.journal import Journal, began_of
from ...model.paths import program_of

#: Two scripts that start further apart are taken to start in that order in every run.
_CONCURRENT_S = 1.0


def concurrent_groups(journals: Iterable[Journal]) -> Iterator[list[Journal]]:
    """The programs in the order of their starts, with those that ran side by side in one group.

    A group is sorted by command, as for `for seed in 1 2; do python train.py $seed & done`.
    """
    groups: list[list[Journal]] = []
    #: Once a script has run beside itself, as under `xargs -P`, its later starts are chance too.
    by_script: dict[str, list[Journal]] = {}
    running: list[tuple[Journal, list[Journal]]] = []
    for journal in sorted(journals, key=lambda one: began_of(one).time):
        script = program_of(began_of(journal).command)
        running = [one for one in running if _end_of(one[0]) > began_of(journal).time]
        for other, its_group in running if script not in by_script else ():
            if program_of(began_of(other).command) == script and _is_beside(other, journal):
                by_script[script] = its_group
        together = (group for _, group in running if _began_with(group, journal))
        if not (group := by_script.get(script) or next(together, [])):
            groups.append(group)
        group.append(journal)
        running.append((journal, group))
    return (sorted(group, key=lambda one: began_of(one).command[1:]) for group in groups)


def _began_with(group: list[Journal], journal: Journal) -> bool:
    latest = began_of(group[0]).time + _CONCURRENT_S
    return began_of(journal).time < latest and all(_is_beside(one, journal) for one in group)


def _is_beside(earlier: Journal, later: Journal) -> bool:
    """Whether it was still running as the `later` one started, and was not its launcher."""
    a, b = began_of(earlier), began_of(later)
    if _end_of(earlier) <= b.time:
        return False
    if not b.ancestor_pids:  # Of an older record, or with no /proc, only siblings are known.
        return a.parent_pid == b.parent_pid
    return a.pid_space != b.pid_space or a.pid not in b.ancestor_pids


def _end_of(journal: Journal) -> float:
    return journal.entries[-1].time if journal.entries else 0.0
