"""Which runs in the store can stand for a Trial, and why the others cannot."""

import contextlib
import functools
import os
from collections.abc import Iterator

from ....config.suite import Experiment, Suite
from ....model.codec import decode
from ....model.errors import FormatError, SamerunError
from ....model.manifest import content_hash
from ....model.paths import SHELL_SUFFIXES, absolute, path_and_parents, relative
from ....runs.open import StoredRun, read_run
from ....store import trial_index
from ....store.store import Store
from ....trials import cache
from ....trials.hardware import Hardware
from ..sides.data import SuiteData
from ..sides.side import CacheMetadata, Side
from ..trial_runs import TrialRun, trial_run_of
from .key import KEY_START, CacheKey, differences, split_content
from .staleness import StalenessCheck, project_path
from .undeclared_data import UndeclaredData


class ReusableRuns:
    def __init__(
        self,
        store: Store,
        suite: Suite,
        data: SuiteData,
        undeclared: UndeclaredData,
        host: Hardware | None,
    ) -> None:
        """`host` is where Trials would run, if that is known before they do."""
        self._store, self._suite, self._data, self._host = store, suite, data, host
        self._undeclared = undeclared

    def look_up(
        self, side: Side, experiment: Experiment, key: CacheKey
    ) -> tuple[list[TrialRun], str | None]:
        """The runs that will do, newest first, and why the newest of the others will not."""
        found, reasons = [], []
        for entry in cache.find(self._store, key.digest):
            try:
                about = decode(CacheMetadata, entry.about)
                exempt = {*about.added, *side.ignored}
                made = trial_run_of(entry.outcome, side, entry.executor, exempt)
                made = self._undeclared.checked_experiment(
                    made, experiment, about.added, about.preparation
                )
                if about.preparation and (prepare := self._suite.prepare):
                    run = read_run(os.path.join(self._store.runs, about.preparation))
                    made = self._undeclared.checked(made, prepare, about.added, run)
                why = next(self._reasons_against(made, side, about, experiment), None)
            except SamerunError as error:
                why = f"the earlier run cannot be read: {error}"
            if why:
                reasons.append(why)
            else:
                found.append(made)
        return found, next(iter(reasons), None)

    def _reasons_against(
        self, made: TrialRun, side: Side, about: CacheMetadata, experiment: Experiment
    ) -> Iterator[str]:
        if made.problem or made.stored is None or made.hardware is None:
            yield f"the earlier run does not count: {made.problem}"
            return
        if self._host and (offered := self._host.share_for(made.hardware)) != made.hardware:
            yield f"the hardware changed: {made.hardware.change_to(offered)}"
        tried, time_limit_s = made.stored.run.last, experiment.resources.time_limit_s
        if time_limit_s and (tried.ending.time or 0) - (tried.started or 0) > time_limit_s:
            yield "the earlier run took longer than the time limit"
        runs = [(made.stored.folder, experiment, about.key.seed)]
        if about.preparation and self._suite.prepare:
            runs.append((os.path.join(self._store.runs, about.preparation), self._suite.prepare, 0))
        for folder, step, seed in runs:
            stored = read_run(folder)
            if about.ignored != content_hash(side.ignored):
                yield from self._ignored_but_read(stored, side)
            yield from StalenessCheck(stored, side, step, self._data).reasons_against(
                seed, about.added
            )

    def _ignored_but_read(self, stored: StoredRun, side: Side) -> Iterator[str]:
        """Markdown is no part of the content, until a script takes its prompt from it."""
        tried, now = stored.run.last, side.ignored
        root = project_path(tried)
        manifest = tried.setup.manifests.get(root, {})
        then = split_content(manifest, self._suite.ignore)[1]
        read = tried.setup.used | {absolute(item.path, root) for item in tried.setup.inputs}
        # What a shell reads is not seen, so its naming a file has to do.
        scripts = (manifest.get(relative(p, root)) for p in read if p.endswith(SHELL_SUFFIXES))
        texts = (stored.objects.get(file.hash) for file in scripts if file and file.kept)
        said = " ".join((*tried.setup.command, *map(os.fsdecode, texts)))
        for name in sorted(then.keys() | now):
            old, new = (files[name].hash if name in files else None for files in (then, now))
            is_read = not read.isdisjoint(path_and_parents(absolute(name, root)))
            if old != new and (is_read or os.path.basename(name) in said):
                yield f"{name} changed, and the run read it"

    def why_new(self, experiment: str, key: CacheKey) -> str:
        """How a key that has no run differs from the most alike that has one."""
        earlier = self._earlier.get(experiment, [])
        alike = [list(differences(other, key)) for other in earlier if other.seed == key.seed]
        if nearest := min(filter(None, alike), key=len, default=None):
            return "; ".join(nearest)
        return "a new seed" if earlier else "never run before"

    @functools.cached_property
    def _earlier(self) -> dict[str, list[CacheKey]]:
        """By experiment, the newest first."""
        digests = trial_index.keys(self._store, KEY_START)
        entries = [entry for digest in digests for entry in cache.find(self._store, digest)[:1]]
        earlier: dict[str, list[CacheKey]] = {}
        for entry in sorted(entries, key=lambda entry: entry.time, reverse=True):
            with contextlib.suppress(FormatError):
                about = decode(CacheMetadata, entry.about)
                earlier.setdefault(about.experiment, []).append(about.key)
        return earlier
