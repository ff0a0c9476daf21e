"""The runs that a search is about, and the Trial of any state between them."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ...analysis.changes import find_changes
from ...analysis.changes.relocation import in_place_of, moves_between, relocated
from ...analysis.mixing.attempts import mixed
from ...analysis.mixing.folders import unfolded
from ...analysis.mixing.slots import PYTHON, Blend, essence
from ...analysis.relaunch import as_one_command
from ...analysis.used_code import UsedCode
from ...model.change import Change
from ...model.codec import dumps, encode
from ...model.errors import SamerunError
from ...model.gap import Gap
from ...model.manifest import File, hash_bytes
from ...model.resources import Resources
from ...model.result import ComparisonRules, Judgement
from ...model.run import Attempt
from ...model.setup import Python
from ...runs.current_inputs import is_copy_of
from ...runs.open import StoredRun
from ...runs.result import damage_of
from ...scanning.scanner import SecretScanner
from ...store.catalog import find_run
from ...store.store import Store
from ...trials.resources import resources_of
from ...trials.sandbox.saved_files import SavedFiles
from ...trials.trial import Trial
from .. import replay
from ..diff.diff import MAX_PATCH_BYTES


class Options(NamedTuple):
    """Those that `bisect` and `floor` share, as the user spelled them."""

    secrets: Mapping[str, str] = {}
    inputs: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    allow_network: bool = False
    scrape: tuple[str, ...] = ()
    ignore_metrics: tuple[str, ...] = ()
    judge_metrics: tuple[str, ...] = ()
    current_env: bool = False
    max_trials: int | None = None
    timeout_s: float | None = None
    fresh: bool = False


class State(NamedTuple):
    """A Setup to try. One with a `problem` could not even be worked out."""

    blend: Blend
    label: str
    problem: str | None = None


class SearchSpace:
    """Of a search that has one run only, that is both GOOD and BAD."""

    def __init__(self, good: StoredRun, bad: StoredRun, options: Options) -> None:
        """Raises for a mistake in the options. Nothing is run."""
        self.records, self.options = (good, bad), options
        words = [word for stored in self.records for word in stored.run.last.setup.command]
        if unknown := options.secrets.keys() - _secrets_for(words, options.secrets).keys():
            raise SamerunError(f"--secret {min(unknown)}: no command has a secret of that name")
        rules = (rule for one in self.records for a in one.run.attempts for rule in a.setup.scrape)
        self.scrape = tuple(dict.fromkeys((*rules, *options.scrape)))
        self.rules = ComparisonRules(
            rtol=0, ignore=options.ignore_metrics, judge=options.judge_metrics
        )
        first, second = map(self._planned, self.records)
        Store(first.store).create()  # What is read from a pack is copied into it.
        self._back = moves_between(first.attempt, second.attempt)
        objects = (*first.objects, *second.objects, SavedFiles(first).own.path)
        self.template = first._replace(objects=tuple(dict.fromkeys(objects)))
        self.contents = SavedFiles(self.template)
        self.redactor = SecretScanner()
        self._sides = a, b = first.attempt, in_place_of(second.attempt, first.attempt)
        self.good, self.bad = (unfolded(x, y, self.contents.manifest) for x, y in ((a, b), (b, a)))
        #: Where the user has a copy of what one run read, by its path and fingerprint.
        self._copies: dict[tuple[str, str | None], str] = {}
        for_all = dict(filter(None, map(self._take_input, options.inputs)))
        self.template = self.template._replace(inputs=for_all)
        read = {
            side.setup.absolute(item.path)
            for side in self._sides
            for item in side.setup.inputs
            if item.fingerprint
        }
        #: Each `--input` for something that a run read, which has other content than it had.
        self.mismatched = {path: place for path, place in for_all.items() if path in read}

    def _take_input(self, text: str) -> tuple[str, str] | None:
        """An `--input` that has the content of neither run's is for all Trials."""
        copies = {}
        for side in (self.bad, self.good):
            path, place = replay.input_given(text, side)
            for item in side.setup.inputs:
                if side.setup.absolute(item.path) == path and is_copy_of(item, place):
                    copies[path, item.fingerprint] = place
        self._copies.update(copies)
        return None if copies else (path, place)

    def _planned(self, stored: StoredRun) -> Trial:
        options, setup = self.options, stored.run.last.setup
        request = replay.Request(
            secrets=_secrets_for(setup.command, options.secrets),
            writable=options.writable,
            allow_network=options.allow_network,
            scrape=self.scrape,
            current_env=options.current_env,
        )
        trial = replay.plan_replay(stored, request)
        try:
            for gap in damage_of(stored, [stored.run.last])[:1]:
                raise SamerunError(f"its record is damaged: {gap.why}")
            if not (setup.command and setup.python and setup.project):
                raise SamerunError("its command, its Python or its code is not on record")
            return trial._replace(attempt=as_one_command(trial.attempt))
        except SamerunError as error:
            raise SamerunError(f"{stored.run.label} cannot be run again: {error}") from None

    @property
    def resources(self) -> Resources:
        """Enough for either run."""
        a, b = resources_of(self.good), resources_of(self.bad)
        limit_s = a.time_limit_s and b.time_limit_s and max(a.time_limit_s, b.time_limit_s)
        return Resources(
            max(a.cpus, b.cpus), max(a.gpus, b.gpus), None, self.options.timeout_s or limit_s
        )

    @property
    def gaps(self) -> Iterator[Gap]:
        """What the records lack weakens the answer too."""
        for place in self.mismatched.values():
            why = "its hash does not match what either run read; all Trials were given it"
            yield Gap("input", f"--input {place}", why)
        for stored in self.records:
            if len(stored.run.attempts) > 1:
                yield Gap(
                    "trial", f"the earlier attempts of {stored.run.label}", "only the last counts"
                )
            yield from stored.run.last.gaps

    def changes(self, judgement: Judgement) -> list[Change]:
        code = tuple(UsedCode(side, self.contents.get) for side in self._sides)
        return find_changes(*self._sides, self.read_text, code, judgement)

    def reference(self, side: int) -> str:
        """How to name a run to another command, here."""
        folder, info = self.records[side].folder, self.records[side].run.info
        for name in filter(None, (info.name, info.id)):
            with contextlib.suppress(SamerunError):
                if name[0] != "-" and find_run(Store(self.template.store), name) == folder:
                    return name
        return folder

    def attempt(self, blend: Blend) -> Attempt:
        return mixed(self.good, self.bad, blend)

    def python_version(self, blend: Blend) -> str:
        python: Python = blend.get(PYTHON, self.good.setup.python)
        return python.version

    def trial(self, blend: Blend) -> Trial:
        attempt = self.attempt(blend)
        read = (
            (attempt.setup.absolute(item.path), item.fingerprint) for item in attempt.setup.inputs
        )
        copies = {key[0]: self._copies[key] for key in read if key in self._copies}
        return self.template._replace(
            attempt=attempt,
            secrets=_secrets_for(attempt.setup.command, self.options.secrets),
            inputs={**dict(self._data_of_bad(blend)), **copies, **self.template.inputs},
        )

    def _data_of_bad(self, blend: Blend) -> Iterator[tuple[str, str]]:
        """Data that the store lacks lies where BAD found it, which may not be where GOOD would."""
        taken = {slot.name for slot, value in blend.items() if value is not None}
        for item in self.bad.setup.inputs:
            path = self.bad.setup.absolute(item.path)
            place = relocated(path, self._back)
            if path in taken and not item.kept and place != path and os.path.exists(place):
                yield path, place

    def key(self, blend: Blend) -> str:
        """Equal for two blends that make the same Setup."""
        parts = sorted((slot, encode(essence(slot, value))) for slot, value in blend.items())
        runs = [(stored.run.info.id, stored.run.last.number) for stored in self.records]
        python = self.template.python and self.template.python.prefix
        rights = self.template.writable, self.template.allow_network
        given = [sorted(self.template.inputs.items()), *rights, python]
        return hash_bytes(dumps([runs if blend else runs[:1], parts, given]))

    def read_text(self, _side: int, _path: str, file: File) -> str | None:
        """For patches, so with secrets masked."""
        content = self.contents.get(file.hash) if file.size <= MAX_PATCH_BYTES else None
        if content is None or b"\0" in content:
            return None
        return self.redactor.text(content.decode("utf-8-sig", "replace"))


def _secrets_for(command: Sequence[str], secrets: Mapping[str, str]) -> dict[str, str]:
    """A secret is named after its option, or by its place in the command."""
    return {
        name: value
        for name, value in secrets.items()
        if name.isdigit() or any(name in word for word in command)
    }
