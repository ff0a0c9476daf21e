"""Whether a Trial went wrong for lack of a download that was hidden from it. See `caches`."""

from collections.abc import Iterator

from ...model.events import ConnectionBlocked, Ended
from ...model.gap import Gap
from ...model.journal import merge_by_time
from ...model.paths import is_within, path_and_parents
from ...record.files.collapse import outermost
from ...store.journal import read_journals
from ...store.store import attempt_folder
from ...text.plural import abbreviated_list
from ..diagnosis import complaint_about_network, last_lines, missing_paths
from ..sandbox.build import Sandbox
from ..sandbox.isolation.caches import SHARED_MEMORY
from ..sandbox.isolation.view import unfilled_hidden_entries
from .supervise import EndedCommand

#: A Trial that fails within this time is worth running again on a mere guess.
_EARLY_S = 120
_NAMED = 5
_SHOWN = (
    "without it the trial failed or tried to connect, so it was taken for a download, and not made "
    "afresh"
)
_AN_OUTPUT = "hidden, since this run or a later one wrote it; --input shows it"
_HIDDEN = "hidden, since other code may have made it; --input, or `data` in a suite, shows it"


class HiddenEntries:
    """What came of the entries that were hidden from a Trial, which has now ended."""

    def __init__(self, sandbox: Sandbox, ran: EndedCommand) -> None:
        self._trial, self._lacking = sandbox.trial, unfilled_hidden_entries(sandbox.view)
        self._of_outputs = set(sandbox.view.hidden_outputs)
        recorded = self._trial.setup
        self._outputs = {recorded.absolute(item.path) for item in recorded.outputs}
        self._tail, self._duration_s = ran.tail, ran.duration_s
        events = merge_by_time(
            read_journals(attempt_folder(ran.folder, 1), [ConnectionBlocked, Ended])
        )
        self.has_failed = any(isinstance(event, Ended) and event.exit_code for event in events)
        self._was_blocked = any(isinstance(event, ConnectionBlocked) for event in events)

    def entries_to_unhide(self) -> list[str]:
        """The hidden entries to show to a second try, since the Trial seems to have needed them.

        Only a refused connection or a missing file shows that. Any other failure may be that of the
        very code whose old results are hidden.
        """
        recorded, lacking = self._trial.setup, self._lacking
        missing = set(missing_paths(recorded, self._tail) if self.has_failed else ())
        missing -= self._outputs
        if named := [path for path in lacking if any(is_within(one, path) for one in missing)]:
            return named
        if not self._was_blocked and not complaint_about_network(self._tail):
            return []
        if not self.has_failed or not complaint_about_network(last_lines(self._tail)):
            lacking = {
                path: is_made for path, is_made in lacking.items() if path not in self._of_outputs
            }
        if begun := [path for path in lacking if any(map(lacking.get, path_and_parents(path)))]:
            return begun
        if made := list(filter(self._holds_an_output, lacking)):
            return made
        is_worth_a_guess = self._duration_s < _EARLY_S and self.has_failed
        return [path for path in lacking if is_worth_a_guess and path != SHARED_MEMORY]

    def gaps(self) -> Iterator[Gap]:
        missing = missing_paths(self._trial.setup, self._tail)[:1]
        if not self.has_failed:
            if shown := self._trial.downloads:
                yield Gap("trial", f"the cache {_listed(shown)}", _SHOWN)
        elif missing and not self._of_outputs.isdisjoint(path_and_parents(missing[0])):
            yield Gap("trial", missing[0], _AN_OUTPUT)
        elif any(map(self._is_of_a_source, missing)):
            return  # It has said what it lacked, and that is in no cache.
        elif hidden := tuple(filter(self._may_be_needed, self._lacking)):
            yield Gap("trial", f"the cache {_listed(hidden)}", _HIDDEN)

    def _may_be_needed(self, path: str) -> bool:
        """What a recorded run read is never hidden, so it can lack only what that run wrote."""
        is_unused = self._trial.setup.watched_native and not self._holds_an_output(path)
        return path != SHARED_MEMORY and path not in self._of_outputs and not is_unused

    def _holds_an_output(self, path: str) -> bool:
        return any(is_within(output, path) for output in self._outputs)

    def _is_of_a_source(self, path: str) -> bool:
        return any(is_within(path, source.path) for source in self._trial.setup.sources)


def _listed(entries: tuple[str, ...]) -> str:
    return abbreviated_list(outermost(set(entries)), _NAMED)
