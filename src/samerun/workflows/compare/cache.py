"""Which runs in the store can stand for a Trial, and why the others cannot."""

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import NamedTuple

from ...analysis.fidelity import straying
from ...analysis.keys import KEY_START, Hardware, Key, differences, hardware_of, split_content
from ...model.codec import decode
from ...model.errors import FormatError, SamerunError
from ...model.manifest import content_hash
from ...model.paths import absolute, is_within, lineage, program_of
from ...model.run import Attempt
from ...model.setup import Gap
from ...model.suite import Suite
from ...probes.gpu import visible_gpus
from ...store import results
from ...store.store import Store
from ...trials import ledger
from ...trials.job import Outcome
from ..runs import Stored, read_run
from .contender import Contender
from .data import Data
from .stock import stale_import

_LOG_LINES = 15


class Made(NamedTuple):
    """What came of a Trial."""

    stored: Stored | None = None
    hardware: Hardware | None = None
    executor: str = "local"
    #: Why it does not count, whether that is the side's own fault, and the end of its log.
    problem: str | None = None
    has_failed: bool = False
    log: str | None = None
    gaps: tuple[Gap, ...] = ()


def made_of(outcome: Outcome, contender: Contender, executor: str) -> Made:
    if outcome.folder is None:
        return Made(problem="; ".join(filter(None, (outcome.problem, outcome.fix))))
    stored = read_run(outcome.folder, with_files=False)
    tried = stored.run.last
    setting = {**tried.setup.variables, **tried.setup.launch_variables}.get("CUDA_VISIBLE_DEVICES")
    gpus = visible_gpus(tried.setup.machine, setting or "")
    made = Made(stored, hardware_of(tried.setup.machine, list(gpus.values())), executor)
    refused = (Gap(f"writing to {path}", "refused, as for any Trial") for path in tried.refused)
    made = made._replace(gaps=(*outcome.gaps, *refused, *tried.gaps))
    if doubt := straying(tried, outcome.prefix):
        return made._replace(problem=f"{doubt.problem}; {doubt.fix}")
    if failure := "it outlasted its time limit" if outcome.is_timed_out else _failure(tried):
        if "ModuleNotFoundError" in failure and contender.stock and not contender.stock.versions:
            failure += "; it has no requirements, so list some or use --current-env"
        log = "\n".join(outcome.tail.splitlines()[-_LOG_LINES:])
        return made._replace(problem=failure, has_failed=True, log=log)
    return made._replace(problem=stale_import(contender.stock, tried) if contender.stock else None)


def _failure(tried: Attempt) -> str | None:
    ending = tried.ending
    crashed = [process for process in tried.processes if process.error and process.runs_own_code]
    if ending.status == "finished":  # A script may go on after one of its steps has crashed.
        return (
            f"{program_of(crashed[0].command)} failed with {crashed[0].error}" if crashed else None
        )
    if tried.refused:
        return f"it was kept from writing to {tried.refused[-1]}, which is not in its own folder"
    if error := ending.error or (crashed and crashed[0].error):
        return f"it failed with {error}"
    if ending.signal:
        return f"it was killed by signal {ending.signal}"
    return f"it failed with exit code {ending.exit_code}" if ending.exit_code else "it crashed"


class Cache:
    def __init__(self, store: Store, suite: Suite, data: Data, host: Hardware | None) -> None:
        """`host` is where Trials would run, if that is known before they do."""
        self._store, self._suite, self._data, self._host = store, suite, data, host

    def look_up(self, contender: Contender, key: Key) -> tuple[list[Made], str | None]:
        """The runs that will do, newest first, and why the newest of the others will not."""
        found, reasons = [], []
        for entry in ledger.find(self._store, key.digest):
            try:
                made = made_of(entry.outcome, contender, entry.executor)
                why = next(self._objections(made, contender, entry.about.get("ignored")), None)
            except SamerunError as error:
                why = f"the earlier run cannot be read: {error}"
            if why:
                reasons.append(why)
            else:
                found.append(made)
        return found, next(iter(reasons), None)

    def _objections(self, made: Made, contender: Contender, ignored: object) -> Iterator[str]:
        if made.problem or made.stored is None or made.hardware is None:
            yield f"the earlier run does not count: {made.problem}"
            return
        if self._host and not made.hardware.could_be_on(self._host):
            host = self._host._replace(gpus=self._host.gpus[: len(made.hardware.gpus)])
            host = host if host.gpus else host._replace(interconnect=())
            yield f"the hardware changed: {made.hardware.against(host)}"
        tried = made.stored.run.last
        if ignored != content_hash(contender.ignored):
            yield from self._ignored_but_read(read_run(made.stored.folder).run.last, contender)
        for item in tried.setup.inputs:
            # Data that the suite does not declare, and that the script found by itself.
            is_own = any(is_within(item.path, source.path) for source in tried.setup.sources)
            is_outside = os.path.isabs(item.path) and not is_own and "/.cache/" not in item.path
            is_comparable = is_outside and item.fingerprint and os.path.exists(item.path)
            if is_comparable and self._data.fingerprint(item.path) != item.fingerprint:
                yield f"input {item.path} changed"

    def _ignored_but_read(self, tried: Attempt, contender: Contender) -> Iterator[str]:
        """Markdown is no part of the content, until a script takes its prompt from it."""
        root, now = tried.setup.project.path if tried.setup.project else "/", contender.ignored
        then = split_content(tried.manifests.get(root, {}), self._suite.ignore)[1]
        read = tried.used | {absolute(item.path, root) for item in tried.setup.inputs}
        for name in sorted(then.keys() | now):
            old, new = (files[name].hash if name in files else None for files in (then, now))
            if old != new and not read.isdisjoint(lineage(absolute(name, root))):
                yield f"{name} changed, and the run read it"

    def why_new(self, experiment: str, key: Key) -> str:
        """How a key that has no run differs from the most alike that has one."""
        earlier = self._earlier.get(experiment, [])
        alike = [list(differences(other, key)) for other in earlier if other.seed == key.seed]
        if nearest := min(filter(None, alike), key=len, default=None):
            return "; ".join(nearest)
        return "a new seed" if earlier else "never run before"

    @functools.cached_property
    def _earlier(self) -> dict[str, list[Key]]:
        """By experiment, the newest first."""
        digests = results.keys(self._store, KEY_START)
        entries = [entry for digest in digests for entry in ledger.find(self._store, digest)[:1]]
        earlier: dict[str, list[Key]] = {}
        for entry in sorted(entries, key=lambda entry: entry.time, reverse=True):
            with contextlib.suppress(FormatError):
                key = decode(Key, entry.about.get("key"))
                earlier.setdefault(str(entry.about.get("experiment")), []).append(key)
        return earlier
