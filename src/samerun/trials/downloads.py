"""Whether a Trial went wrong for lack of a download that was hidden from it. See `caches`."""

from collections.abc import Iterator

from ..analysis.changes.pair import in_full
from ..analysis.diagnosis import complaint_about_network, missing_paths
from ..model.events import Blocked, Ended
from ..model.gap import Gap
from ..model.paths import is_within, lineage
from ..record.crowd import outermost
from ..store.journal import read_journals
from ..store.store import attempt_folder
from .caches import SHARED_MEMORY
from .prepare import Prepared
from .running import Ran
from .view import not_made_anew

#: A Trial that fails within this time is worth running again on a mere guess.
_EARLY_S = 120
_NAMED = 5


def missed_downloads(ready: Prepared, ran: Ran, duration_s: float) -> list[str]:
    """Only a refused connection or a missing file shows that. Any other failure may be that of
    the very code whose old results are hidden."""
    recorded, lacking = ready.trial.attempt, not_made_anew(ready.view)
    outputs = {in_full(recorded, item.path) for item in recorded.outputs}
    missing = set(missing_paths(recorded, ran.tail) if _has_failed(ran) else ()) - outputs
    if named := [path for path in lacking if any(is_within(one, path) for one in missing)]:
        return named
    journals = read_journals(attempt_folder(ran.folder, 1), [Blocked])
    if not any(j.all(Blocked) for j in journals) and not complaint_about_network(ran.tail):
        return []
    if begun := [path for path in lacking if any(map(lacking.get, lineage(path)))]:
        return begun
    if made := [path for path in lacking if any(is_within(one, path) for one in outputs)]:
        return made
    is_worth_a_guess = duration_s < _EARLY_S and _has_failed(ran)
    return [path for path in lacking if is_worth_a_guess and path != SHARED_MEMORY]


def _has_failed(ran: Ran) -> bool:
    journals = read_journals(attempt_folder(ran.folder, 1), [Ended])
    return any(ended.exit_code for journal in journals for ended in journal.all(Ended))


def cache_gaps(ready: Prepared, ran: Ran) -> Iterator[Gap]:
    if not _has_failed(ran):
        if shown := ready.trial.downloads:
            why = "the Trial failed without it, so it was taken for a download, and not made afresh"
            yield Gap("trial", f"the cache {_listed(shown)}", why)
    elif hidden := tuple(path for path in not_made_anew(ready.view) if path != SHARED_MEMORY):
        why = "hidden, since other code may have made it; --input, or `data` in a suite, shows it"
        yield Gap("trial", f"the cache {_listed(hidden)}", why)


def _listed(entries: tuple[str, ...]) -> str:
    paths = outermost(set(entries))
    more = f" and {len(paths) - _NAMED:,} more" * (len(paths) > _NAMED)
    return ", ".join(paths[:_NAMED]) + more
