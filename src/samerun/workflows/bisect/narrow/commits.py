"""Git commits as the entries of a timeline, and as what a search blames."""

from collections.abc import Iterable

from ....git.linearize import HistoryStep
from ....git.scratch_clone import ScratchClone
from ....model.change import Commit
from ....probes.git import is_hash
from ....redaction.redactor import Redactor
from .search import Blame
from .timeline import TimelineEntry


def commit_entries(steps: Iterable[HistoryStep]) -> list[TimelineEntry]:
    return [TimelineEntry(step.commit, Commit(step.commit, "", step.undone)) for step in steps]


def with_subjects(blame: Blame, clone: ScratchClone, redactor: Redactor) -> Blame:
    """The blame with the subject line of its commit, or of each commit in its range."""

    def subject(commit: str) -> str:
        return redactor.text(clone.subject(commit))

    commit = blame.commit and blame.commit._replace(subject=subject(blame.commit.hash))
    subjects = {name: subject(name) for name in blame.among if is_hash(name)}
    return blame._replace(commit=commit, subjects=subjects)
