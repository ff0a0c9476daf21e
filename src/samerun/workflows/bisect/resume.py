"""What the records settle, where two runs differ in nothing but that one of them was resumed.

Trials could often not show it: a large checkpoint is overwritten as training goes on. And a Trial
that starts from it inherits all that went before, so it would blame the resume for that too.
"""

from ...model.change import Change
from ...model.named_tuple import NamedTuple
from ...model.result import Judgement
from ..diff.diff import diff
from ..search.outcome import FOUND, SearchOutcome
from ..search.space import SearchSpace

_DIFFER_EARLIER = SearchOutcome(
    "ambiguous",
    "the runs differ before the checkpoint already, so the resume is not the first cause",
    "`samerun replay` of the uninterrupted run shows whether that is noise",
)


class ResumeAnswer(NamedTuple):
    outcome: SearchOutcome
    #: Of all the attempts.
    judgement: Judgement
    #: The checkpoint, if the resume is the cause.
    causes: tuple[Change, ...] = ()


def answer_from_records(space: SearchSpace, judgement: Judgement) -> ResumeAnswer | None:
    """`judgement` is that of the last attempts alone. None leaves it to the search."""
    if not (judgement.resumed or any(stored.run.attempts[1:] for stored in space.records)):
        return None
    good, bad = (stored.folder for stored in space.records)
    found = diff(good, bad, scrape=space.scrape, rules=space.rules)
    whole, resumed = found.judgement, found.judgement.resumed
    if not (resumed and resumed.is_one_sided):
        return None
    gaps = tuple(found.gaps)
    if whole.verdict == "identical":
        return ResumeAnswer(SearchOutcome("same", gaps=gaps), whole)
    suspects = tuple(change for change in found.changes if change.could_explain)
    if any(change.name != resumed.checkpoint for change in suspects):
        return None
    if whole.verdict == "within-noise":
        return ResumeAnswer(SearchOutcome("within-noise", gaps=gaps), whole)
    if whole.differs and resumed.lost and suspects:
        return ResumeAnswer(FOUND._replace(gaps=gaps), whole, suspects)
    step = whole.divergence and whole.divergence.optimizer_step
    if step is not None and step < (resumed.steps_before or 0):
        return ResumeAnswer(_DIFFER_EARLIER._replace(gaps=gaps), whole)
    return None
