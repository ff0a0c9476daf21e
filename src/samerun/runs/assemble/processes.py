"""The role of each process in an attempt: its owners, its main process and its ranks."""

import itertools
import posixpath
import re
from collections.abc import Collection
from typing import Any

from ...model.cells import CELLS_MODULE, Cell, Cells
from ...model.events import (
    CodeFile,
    Config,
    Ended,
    Imported,
    InstalledPackages,
    Joined,
    VariableSet,
)
from ...model.journal import Journal, began_of
from ...model.paths import is_within
from ...model.rank import Parallel, Rank, rank_from_variables
from ...model.run import Process
from ...model.setup import GeneratorState, Machine, Package, Python
from .program_order import concurrent_groups
from .ranks import rank_failures, rank_info, rank_journals, rank_of

_FRAMEWORKS = frozenset(
    {"torch", "jax", "tensorflow", "keras", "sklearn", "xgboost", "lightgbm", "catboost"}
)
_BOOT_FOLDER = re.compile(r"/samerun/record/boot/?$")


def cells_of(journal: Journal) -> Cells:
    return tuple({cell.number: cell for cell in journal.all(Cell)}.values())


def command_of(journal: Journal) -> tuple[str, ...]:
    """That of a kernel is the one that runs its cells again."""
    python, command = journal.last(Python), began_of(journal).command
    if journal.last(Cell) and CELLS_MODULE not in command:
        return (python and python.executable) or "python", "-m", CELLS_MODULE
    return command


def later_variables(journal: Journal) -> dict[str, str | None]:
    """The environment variables that a process changed, with their last values.

    A program that saves and restores `os.environ` also sets samerun's own entry in PYTHONPATH,
    which is left out.
    """
    final, first = {e.name: e.value for e in journal.all(VariableSet)}, began_of(journal).variables
    entries = (final.get("PYTHONPATH") or "").split(":")
    if (kept := [entry for entry in entries if not _BOOT_FOLDER.search(entry)]) != entries:
        final["PYTHONPATH"] = ":".join(kept) or (None if first.get("PYTHONPATH") != "" else "")
    return {name: value for name, value in final.items() if value != first.get(name)}


class ProcessRoles:
    """Sorts an attempt's journals by role. `logging` names those whose processes log metrics."""

    def __init__(self, journals: list[Journal], logging: Collection[str]) -> None:
        self._journals = journals
        owners = (journal for journal in journals if began_of(journal).owner)
        #: The recorders that opened the attempt. Each node or rank may have its own.
        self.owners = sorted(owners, key=lambda journal: (_rank(journal), began_of(journal).time))
        processes = [journal for journal in journals if journal.name.startswith("process-")]
        logging_names = {*logging, *(journal.name for journal in processes if _has_joined(journal))}
        self._ranks = rank_journals(
            processes, logging_names | {j.name for j in processes if _has_trained(j)}
        )
        self._rank_names = {journal.name for journal in self._ranks.values()}
        by_rank = itertools.groupby(sorted(processes, key=_rank), _rank)
        groups = [group for _, of_rank in by_rank for group in concurrent_groups(of_rank)]
        self._positions = {j.name: n for n, j in enumerate(itertools.chain.from_iterable(groups))}
        self._concurrent = {j.name for group in groups if len(group) > 1 for j in group}
        #: The journals of the Python programs, the main one first.
        self.processes = self._main_first(processes, logging_names)
        self._machines = {
            began_of(journal).pid_space: machine
            for journal in journals
            for machine in journal.all(Machine)
            if machine.host is not None
        }

    @property
    def owner(self) -> Journal:
        """The owner on the main process's host, or else the first."""
        space = began_of(self.processes[0]).pid_space if self.processes else None
        on_same_host = (owner for owner in self.owners if began_of(owner).pid_space == space)
        return next(on_same_host, self.owners[0] if self.owners else Journal("", []))

    @property
    def is_launched_from_outside(self) -> bool:
        """Whether something outside the recorded command, such as `srun`, started the ranks."""
        launchers = sum(began_of(owner).role == "launcher" for owner in self.owners)
        ranks = set(
            filter(None, (rank_from_variables(began_of(one).variables) for one in self.owners))
        )
        is_given = any(info.by == "launcher" and info.world_size != 1 for info in ranks)
        return bool(self._ranks) and (launchers > 1 or len(ranks) > 1 or is_given)

    def _main_first(self, processes: list[Journal], logging_names: set[str]) -> list[Journal]:
        """The main process is the first that logs; if none does, the likeliest to have trained.

        Only what processes did decides, never how long they took, so equal runs choose alike.
        """
        with_own_code = {began_of(journal).pid for journal in processes if journal.all(CodeFile)}

        def precedence(journal: Journal) -> tuple[float, ...]:
            began, code = began_of(journal), journal.all(CodeFile)
            position = self._positions[journal.name]
            script = posixpath.basename(code[0].path) if code else ""
            return (
                journal.name not in logging_names,
                journal.name not in self._rank_names,
                _rank(journal),
                position if journal.name in logging_names else 0,
                not _has_trained(journal),
                not code,
                not re.search("train|finetun|fit", script),
                _FRAMEWORKS.isdisjoint(event.module for event in journal.all(Imported)),
                began.parent_pid in with_own_code,
                -position,
            )

        main = min(processes, key=precedence, default=None)
        return sorted(processes, key=lambda j: (j is not main, self._positions[j.name]))

    def machine_of(self, journal: Journal) -> Machine | None:
        """A process's machine. One recorder describes a host, and each adds its CPU affinity."""
        shared, own = self._machines.get(began_of(journal).pid_space), journal.last(Machine)
        return shared._replace(cpu_affinity=own.cpu_affinity) if shared and own else shared or own

    def ranks(self) -> tuple[Rank, ...]:
        failures = rank_failures(self._journals) if self._ranks else {}
        return tuple(
            rank_of(journal, (self.machine_of(journal) or Machine()).host, failures)
            for journal in self._ranks.values()
        )

    def described(self, code: list[CodeFile]) -> tuple[Process, ...]:
        """Describe each process, the main one first.

        A package counts as imported if a helper, or another script in the same environment,
        imported it.
        """
        imported: dict[str | None, set[str]] = {}
        packages_of_helpers: list[Package] = []
        for journal in self._journals:
            python = journal.last(Python)
            names = imported.setdefault(python and python.prefix, set())
            names.update(name for event in journal.all(Imported) for name in event.packages)
            if python is None:
                packages_of_helpers += (
                    package
                    for event in journal.all(InstalledPackages)
                    for package in event.packages
                )
        paths = {file.path for file in code}
        return tuple(
            self._process(journal, imported, packages_of_helpers, paths)
            for journal in self.processes
        )

    def _process(
        self,
        journal: Journal,
        imported: dict[str | None, set[str]],
        packages_of_helpers: list[Package],
        code: set[str],
    ) -> Process:
        began, python = began_of(journal), journal.last(Python)
        used_names = imported[python and python.prefix] | imported.get(None, set())
        listed = (package for event in journal.all(InstalledPackages) for package in event.packages)
        packages = {package.name: package for package in (*listed, *packages_of_helpers)}

        def with_use(package: Package) -> Package:
            used = package.name in used_names
            if package.origin == "editable" and package.url:
                used = any(is_within(path, package.url) for path in code)
            return package._replace(imported=used or None) if used or began.outside else package

        variables = {**began.variables, **later_variables(journal)}
        return Process(
            name=journal.name,
            command=command_of(journal),
            python=python,
            packages=tuple(map(with_use, packages.values())),
            config=_config(journal),
            rank=_rank(journal),
            # A launcher is given a script too, and only passes it on.
            runs_own_code=bool(journal.last(Cell))
            or any(file.module is not None or began.outside for file in journal.all(CodeFile)),
            has_cells=bool(journal.last(Cell)),
            generators=tuple({found.name: found for found in journal.all(GeneratorState)}.values()),
            is_rank=journal.name in self._rank_names,
            is_worker=began.worker,
            started=began.time,
            position=self._positions[journal.name],
            is_concurrent=journal.name in self._concurrent,
            machine=self.machine_of(journal),
            variables={name: value for name, value in variables.items() if value is not None},
            code={file.path: file.hash for file in journal.all(CodeFile)},
            error=(journal.last(Ended) or Ended()).error,
            has_ended=journal.last(Ended) is not None,
            has_trained=_has_trained(journal),
        )


def _rank(journal: Journal) -> int:
    return info.rank if (info := rank_info(journal)) else 0


def _has_joined(journal: Journal) -> bool:
    return bool(journal.last(Joined) or journal.last(Cell))


def _has_trained(journal: Journal) -> bool:
    """Whether the process has stepped an optimizer, or wrapped a model."""
    return any(event.device for event in journal.all(Parallel))


def _config(journal: Journal) -> dict[str, Any]:
    configs = journal.all(Config)
    chosen = [config for config in configs if config.given] or configs
    return {key: value for config in chosen for key, value in config.values.items()}
