"""Files of the user's that no ref holds and the suite does not list, and that a Trial needed."""

import fnmatch
import functools
import glob
import os
import re
from collections.abc import Collection, Iterator, Sequence

from ....config.suite import Experiment, Suite
from ....model.events import PathQuery
from ....model.gap import Gap
from ....model.manifest import File
from ....model.paths import absolute, is_code, is_within, path_and_parents, relative
from ....probes import git
from ....record.files.path_queries import glob_matches
from ....runs.open import StoredRun, read_run
from ..sides.data import SuiteData
from ..sides.sources import SideSources
from ..trial_runs import TrialRun
from .key import split_content
from .leftovers import Given, problem_of_a_leftover
from .path_queries import PathQueries, path_queries_of
from .staleness import project_path

_FIX = "list it under `data` in the suite, or under `ignore` if the run does not need it"


class UndeclaredData:
    def __init__(self, codes: Sequence[SideSources], suite: Suite, data: SuiteData) -> None:
        self._codes, self._suite, self._data = codes, suite, data
        self._root = codes[0].project.root
        self._unversioned = functools.cache(self._find_unversioned)
        self._written_by = functools.cache(self._find_written_by)
        self._latest_queries: dict[str, PathQueries] = {}

    def checked(
        self, made: TrialRun, step: Experiment, added: Collection[str], run: StoredRun | None = None
    ) -> TrialRun:
        """Sides that both lack their data may well agree. `added` are the files that a build or
        `prepare` had made, and `run` is one that it rests on, to be checked in its place."""
        is_explained = made.problem and (not made.has_failed or made.lacked_data)
        if is_explained or (stored := run or made.stored) is None:
            return made
        for name, is_needed in self._lacking(stored, step, added):
            why = f"git does not track it, so no trial has it; {_FIX}"
            if is_needed:
                problems = (made.problem, f"it looked for {name}, but {why}")
                return made._replace(problem="; ".join(filter(None, problems)))
            made = made._replace(gaps=(*made.gaps, Gap("input", f"{name}, looked for", why)))
        return made

    def checked_experiment(
        self, made: TrialRun, step: Experiment, added: Collection[str], preparation: str | None
    ) -> TrialRun:
        """`preparation` is the id of the side's run of `prepare`."""
        if made.stored and not made.problem:
            listed = {self._data.path_of(name) for name in step.data}
            given = Given(listed, self._written_by(preparation))
            problem = problem_of_a_leftover(made.stored, self._queries_of(made.stored), given)
            made = made._replace(problem=problem)
        return self.checked(made, step, added)

    def checked_preparation(self, made: TrialRun, added: Collection[str]) -> TrialRun:
        assert self._suite.prepare is not None
        return self.checked(made, self._suite.prepare, added)

    def _queries_of(self, stored: StoredRun) -> PathQueries:
        """Both checks of a run ask for them, one after the other."""
        if stored.folder not in self._latest_queries:
            self._latest_queries = {stored.folder: path_queries_of(stored)}
        return self._latest_queries[stored.folder]

    def _declared(self, step: Experiment) -> set[str]:
        return {path for name in step.data for path in self._data.declared(name).paths}

    def _find_written_by(self, run_id: str | None) -> set[str]:
        if run_id is None:
            return set()
        setup = read_run(os.path.join(self._codes[0].project.store.runs, run_id)).run.last.setup
        return {setup.absolute(output.path) for output in setup.outputs}

    def _lacking(
        self, stored: StoredRun, step: Experiment, added: Collection[str]
    ) -> Iterator[tuple[str, bool]]:
        """Each with whether it seems to be data, rather than what the user's earlier runs left."""
        tried, root = stored.run.last, self._root
        queries, then = self._queries_of(stored), project_path(tried)
        own = {
            absolute(name, root) for name in (*added, *(out.path for out in tried.setup.outputs))
        }
        holding_own = {folder for path in own for folder in path_and_parents(path)}
        given = own | self._declared(step)
        for asked in queries.inside:
            asked = asked._replace(path=absolute(relative(asked.path, then), root))
            if asked.path in holding_own:
                continue
            found = (
                path
                for path in self._unversioned(asked)
                if path not in holding_own and given.isdisjoint(path_and_parents(path))
            )
            if (path := next(found, None)) is None:
                continue
            folder, name = os.path.dirname(path), relative(path, root)
            if asked.question == "matches":
                is_alike = bool(fnmatch.filter(own, asked.path))
                is_needed = not is_alike and asked.path != f"{glob.escape(root)}/*"
                yield name if folder == root else f"{name} in {relative(folder, root)}", is_needed
            else:
                is_beside_own = folder != root and folder in holding_own
                is_hidden = os.path.basename(path).startswith(".")
                yield name, asked.question == "size" and not is_beside_own and not is_hidden

    def _find_unversioned(self, asked: PathQuery) -> list[str]:
        paths = glob_matches(asked.path) if asked.question == "matches" else [asked.path]
        found = {
            relative(path, self._root): File(0, 0, "")
            for path in map(os.path.normpath, paths)
            if path not in self._versioned and os.path.exists(path)
            if not is_code(path) and not re.search(r"/__pycache__|\.egg-info", path)
            if not is_within(path, self._codes[0].project.store.path)
        }
        return sorted(absolute(n, self._root) for n in split_content(found, self._suite.ignore)[0])

    @functools.cached_property
    def _versioned(self) -> set[str]:
        """A file that only one side has is a change, and no lack."""
        paths = [f"{self._root}/{name}" for name in git.listed_files(self._root)[0]]
        for code in self._codes:
            paths += (f"{p}/{name}" for p, tree in code.trees.items() for name in tree.manifest)
        return {folder for path in paths for folder in path_and_parents(path)}
