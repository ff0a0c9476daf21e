"""The runs that a search is about, and the Trial of any variant between them."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence

from ...analysis.changes import apply_edits, find_changes
from ...analysis.changes.kinds.folders import one_sided_folders
from ...analysis.changes.pair import SetupPair
from ...analysis.changes.rebuilt import changes_while_running
from ...analysis.changes.relocation import moves_between, relocated
from ...analysis.relaunch import runnable_setup
from ...environments.indexes import ProjectIndexes
from ...model.change import Change, Edits
from ...model.codec import dumps, encode
from ...model.errors import SamerunError
from ...model.gap import Gap
from ...model.library_files import is_settings_file
from ...model.listing import Listing
from ...model.manifest import File, hash_bytes
from ...model.named_tuple import NamedTuple
from ...model.paths import is_within, path_and_parents, program_of
from ...model.resources import Resources
from ...model.result import ComparisonRules, Judgement
from ...model.setup import Setup, packages_by_name
from ...runs.current_inputs import is_copy_of
from ...runs.open import StoredRun
from ...runs.result import damage_of, used_code_of
from ...scanning.scanner import SecretScanner
from ...store.catalog import find_run
from ...store.store import Store
from ...trials.resources import resources_of, with_gpus_of
from ...trials.sandbox.saved_files import SavedFiles
from ...trials.trial import Trial
from ..diff.diff import MAX_PATCH_BYTES
from ..replay import ReplayOptions, input_given, plan_replay


class SearchOptions(NamedTuple):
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
    steps: int | None = None


class Variant(NamedTuple):
    """GOOD's Setup with some edits. One with a `problem` could not even be worked out."""

    edits: Edits
    label: str
    problem: str | None = None


class SearchSpace:
    """Makes the Trials that mix two runs' Setups. A search of one run passes it as both."""

    def __init__(self, good: StoredRun, bad: StoredRun, options: SearchOptions) -> None:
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
        if min(first.nodes, second.nodes) == 1 < max(first.nodes, second.nodes):
            raise SamerunError(
                f"{good.run.label} and {bad.run.label} ran on {first.nodes} and {second.nodes} "
                "nodes, and no trial can mix a job on one node with a job on several"
            )
        Store(first.store).create()  # What is read from a pack is copied into it.
        self.attempts = good.run.last, bad.run.last
        self.good, self._bad_at_own_paths = first.setup, second.setup
        #: BAD's Setup as it would be in GOOD's folders, which is where all Trials run.
        self.bad = relocated(second.setup, moves_between(second.setup, first.setup))
        objects = (*first.objects, *second.objects, SavedFiles(first).own.path)
        self.template = first._replace(
            objects=tuple(dict.fromkeys(objects)),
            unread_files_before=_unread_by_both(first, second),
            files_behind_inputs={**second.files_behind_inputs, **first.files_behind_inputs},
        )
        self.contents = SavedFiles(self.template)
        self.redactor = SecretScanner()
        #: Where the user has a copy of what one run read, by its path and identity.
        self._copies: dict[tuple[str, str | None], str] = {}
        for_all = dict(filter(None, map(self._take_input, options.inputs)))
        self.template = self.template._replace(inputs=for_all)
        read = {
            side.absolute(item.path)
            for side in (self.good, self.bad)
            for item in side.inputs
            if item.fingerprint
        }
        #: Each `--input` for something that a run read, which has other content than it had.
        self.mismatched = {path: place for path, place in for_all.items() if path in read}

    def _take_input(self, text: str) -> tuple[str, str] | None:
        """Keeps an `--input` for the run whose data it is a copy of; else returns it, for all."""
        copies = {}
        for side in (self.bad, self.good):
            path, place = input_given(text, side)
            for item in side.inputs:
                if side.absolute(item.path) == path and is_copy_of(item, place):
                    copies[path, item.identity] = place
        self._copies.update(copies)
        return None if copies else (path, place)

    def _planned(self, stored: StoredRun) -> Trial:
        options, setup = self.options, stored.run.last.setup
        request = ReplayOptions(
            secrets=_secrets_for(setup.command, options.secrets),
            writable=options.writable,
            allow_network=options.allow_network,
            scrape=self.scrape,
            current_env=options.current_env,
        )
        trial = plan_replay(stored, request)
        try:
            for gap in damage_of(stored, [stored.run.last])[:1]:
                raise SamerunError(f"its record is damaged: {gap.why}")
            if not (setup.command and setup.python and setup.project):
                raise SamerunError("its command, its Python or its code is not on record")
            return trial._replace(
                setup=runnable_setup(stored.run.last)._replace(scrape=self.scrape)
            )
        except SamerunError as error:
            raise SamerunError(f"{stored.run.label} cannot be run again: {error}") from None

    @property
    def resources(self) -> Resources:
        """Enough for either run."""
        a, b = map(resources_of, self.attempts)
        limit_s = a.time_limit_s and b.time_limit_s and max(a.time_limit_s, b.time_limit_s)
        both = Resources(max(a.cpus, b.cpus), time_limit_s=self.options.timeout_s or limit_s)
        return with_gpus_of(both, *self.attempts)

    @property
    def gaps(self) -> Iterator[Gap]:
        """What the records lack weakens the answer too."""
        for place in self.mismatched.values():
            why = "its hash does not match what either run read; all trials were given it"
            yield Gap("input", f"--input {place}", why)
        for stored in self.records:
            if len(stored.run.attempts) > 1:
                yield Gap(
                    "trial", f"the earlier attempts of {stored.run.label}", "only the last counts"
                )
            yield from stored.run.last.gaps

    def changes(self, judgement: Judgement) -> list[Change]:
        """Those that `diff` shows."""
        code = tuple(used_code_of(stored, stored.run.last) for stored in self.records)
        setups = self.good, self._bad_at_own_paths
        mask = self.redactor.text
        return find_changes(
            SetupPair(*setups, self.attempts, judgement, code, self.read_text, mask)
        )

    def changes_while_running(self, edits: Edits, stored: StoredRun) -> Iterator[Change]:
        """How the run of a variant's Trial turned out to differ from the variant."""
        attempts = self.attempts[0], stored.run.last
        return changes_while_running(SetupPair(self.setup(edits), attempts[1].setup, attempts))

    def reference(self, side: int) -> str:
        """How to name a run to another command, here."""
        folder, info = self.records[side].folder, self.records[side].run.info
        for name in filter(None, (info.name, info.id)):
            with contextlib.suppress(SamerunError):
                if name[0] != "-" and find_run(Store(self.template.store), name) == folder:
                    return name
        return folder

    def setup(self, edits: Edits) -> Setup:
        return _with_needs_of_both(apply_edits(self.good, edits), self.good, self.bad)

    def python_version(self, edits: Edits) -> str:
        python = apply_edits(self.good, edits).python
        assert python is not None
        return python.version

    def indexes(self, edits: Edits) -> ProjectIndexes:
        return ProjectIndexes(apply_edits(self.good, edits), self.contents.get)

    def trial(self, edits: Edits) -> Trial:
        setup = self.setup(edits)
        read = ((setup.absolute(item.path), item.identity) for item in setup.inputs)
        copies = {key[0]: self._copies[key] for key in read if key in self._copies}
        return self.template._replace(
            setup=setup,
            secrets=_secrets_for(setup.command, self.options.secrets),
            inputs={**dict(self._data_of_bad(edits)), **copies, **self.template.inputs},
            absent=tuple(sorted(self._settings_files - {item.path for item in setup.inputs})),
        )

    @property
    def _settings_files(self) -> set[str]:
        """Those that either run read. One may have been made between the two."""
        return {
            item.path
            for side in (self.good, self.bad)
            for item in side.inputs
            if item.kept and is_settings_file(item.path, side.variables)
        }

    def _data_of_bad(self, edits: Edits) -> Iterator[tuple[str, str]]:
        """Data that the store lacks lies where BAD found it, which may not be where GOOD would."""
        taken = {part.name for part, value in edits.items() if value is not None}
        for item, original in zip(self.bad.inputs, self._bad_at_own_paths.inputs, strict=True):
            path, place = (
                self.bad.absolute(item.path),
                self._bad_at_own_paths.absolute(original.path),
            )
            if path in taken and not item.kept and place != path and os.path.exists(place):
                yield path, place

    def key(self, edits: Edits) -> str:
        """Equal for two variants that have the same Trial."""
        parts = [(part, encode(edits[part])) for part in sorted(edits)]
        runs = [(stored.run.info.id, stored.run.last.number) for stored in self.records]
        python = self.template.python and self.template.python.prefix
        rights = self.template.writable, self.template.allow_network
        given = [sorted(self.template.inputs.items()), *rights, python]
        # The Trial of GOOD serves a search with another BAD too, unless BAD adds files to it.
        is_good_alone = not edits and _paths(self.setup({})) == _paths(self.good)
        return hash_bytes(dumps([runs[:1] if is_good_alone else runs, parts, given]))

    def read_text(self, _side: int, _path: str, file: File) -> str | None:
        """For patches, so with secrets masked."""
        content = self.contents.get(file.hash) if file.size <= MAX_PATCH_BYTES else None
        if content is None or b"\0" in content:
            return None
        return self.redactor.text(content.decode("utf-8-sig", "replace"))


def _unread_by_both(good: Trial, bad: Trial) -> float | None:
    """Only what both runs found alike, so that it is no part of the difference between them."""
    a, b = good.unread_files_before, bad.unread_files_before
    are_in_one_place = good.setup.manifests.keys() == bad.setup.manifests.keys()
    return min(a, b) if a and b and are_in_one_place else None


def _paths(setup: Setup) -> list[set[object]]:
    inputs = {(item.path, item.fingerprint) for item in setup.inputs}
    return [{*inputs}, {o.path for o in setup.outputs}, {*setup.folders, *setup.output_folders}]


def _with_needs_of_both(mixed: Setup, good: Setup, bad: Setup) -> Setup:
    """Adds what either run imported, listed, started or wrote, since a mix has code of both.

    Every variant gets the same, GOOD too. Or its effect would be blamed on some Change.
    """
    assert mixed.python is not None
    imported = {
        name: package.imported
        for side in (good, bad)
        for name, package in packages_by_name(side.packages).items()
        if package.imported is not False
    }
    # An editable package whose installed files name another folder is put on the path by these.
    entries = (entry for side in (good, bad) if side.python for entry in side.python.path)
    own = [entry for entry in entries if any(is_within(entry, root) for root in mixed.manifests)]
    known = {program_of(program.command) for program in mixed.programs}
    programs = (p for p in (*good.programs, *bad.programs) if program_of(p.command) not in known)
    # No Change tells of a folder that one run only listed, or of what it could not fingerprint.
    inputs = {item.path: item for item in (*(i for i in bad.inputs if i.names_only), *mixed.inputs)}
    vague = {item.path for item in good.inputs if item.names_only or not item.fingerprint}
    inputs.update({i.path: i for i in bad.inputs if i.path in vague and not i.names_only})
    searched = set(map(good.absolute, one_sided_folders(good, bad)))

    def with_theirs(ours: tuple[str, ...], theirs: tuple[str, ...]) -> tuple[str, ...]:
        others = (folder for folder in theirs if searched.isdisjoint(path_and_parents(folder)))
        return tuple(dict.fromkeys((*ours, *others)))

    job = mixed.job
    if job and good.job and bad.job:  # Which parameters it asks for depends on the others.
        job = job._replace(
            parameters={**bad.job.parameters, **good.job.parameters, **job.parameters}
        )

    return mixed._replace(
        job=job,
        python=mixed.python._replace(path=tuple(dict.fromkeys((*mixed.python.path, *own)))),
        packages=tuple(
            package._replace(imported=imported.get(name, package.imported))
            for name, package in packages_by_name(mixed.packages).items()
        ),
        programs=(*mixed.programs, *programs),
        listings=_listings_for_either(mixed, good, bad),
        inputs=tuple(inputs.values()),
        outputs=tuple({output.path: output for output in (*bad.outputs, *good.outputs)}.values()),
        folders=with_theirs(mixed.folders, bad.folders),
        output_folders=with_theirs(mixed.output_folders, bad.output_folders),
        used=good.used | bad.used,
        watched=good.watched and bad.watched,
    )


def _listings_for_either(mixed: Setup, good: Setup, bad: Setup) -> dict[str, Listing]:
    """Each folder and name that only one run listed gets the place that it had there."""
    if not good.has_entropy:  # GOOD may have listed them too, and in another order.
        return mixed.listings
    listings = {**bad.listings, **mixed.listings}
    for other in (*good.listings.values(), *bad.listings.values()):
        listings[other.path] = listings[other.path].with_names_of(other)
    return listings


def _secrets_for(command: Sequence[str], secrets: Mapping[str, str]) -> dict[str, str]:
    """A secret is named after its option, or by its place in the command."""
    return {
        name: value
        for name, value in secrets.items()
        if name.isdigit() or any(name in word for word in command)
    }
