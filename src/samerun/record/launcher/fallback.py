"""Records, as far as that is possible from outside, a Python that the recorder could not enter."""

import contextlib
import os
import re
from collections.abc import Mapping

from ...model.paths import is_python
from ...probes.process import liveness
from ...probes.process.variables import initial_variables
from ...probes.python.interpreter import find_program, other_python
from ...store.journal import recorder_folders
from ..core.event_writer import EventWriter, make_began
from ..core.launch_context import BOOT_FOLDER, FILE_LOG, names_the_library, without_recorder
from ..files.router import FileRouter

#: By this age a process that the recorder did enter has said so.
_MIN_AGE_S = 1.0
_MAX_PROCESSES = 16

_REMEDY = (
    "if a script sets PYTHONPATH, keep what was there (PYTHONPATH=.:$PYTHONPATH), "
    "or install samerun in the training environment"
)


class FallbackRecorder:
    """Finds Python processes that run without the recorder, and describes them from /proc."""

    def __init__(
        self, launcher: EventWriter, command: tuple[str, ...], variables: Mapping[str, str]
    ) -> None:
        self._launcher, self._command, self._variables = launcher, command, variables
        self._seen: set[tuple[str, tuple[str, ...]]] = set()
        self._pids: set[int] = set()
        #: Processes that are not the command's. A cluster's node has thousands.
        self._unrelated: set[int] = set()
        #: Processes that have said that they are being recorded, though the store may be gone.
        self.entered: set[int] = set()

    def scan(self) -> None:
        """Search the running processes for a Python that did not load the recorder."""
        pids = liveness.all_pids()
        parents = liveness.descendants(os.getpid(), pids - self._unrelated)
        self._unrelated = pids - parents.keys()  # Ids that have ended drop out, and may be reused.
        for pid, parent in parents.items():
            command = liveness.command_line(pid)
            if not command or not is_python(command[0]) or pid in self._pids:
                continue
            is_worker = command == liveness.command_line(parent) or "multiprocessing" in str(
                command
            )
            variables = initial_variables(pid) or {}
            is_reached = BOOT_FOLDER in variables.get("PYTHONPATH", "") or (
                variables.get(FILE_LOG) and names_the_library(variables.get("LD_PRELOAD", ""))
            )
            has_boot_folder = is_reached and not _isolation_flags(command)
            if is_worker or has_boot_folder or (liveness.age_s(pid) or 0) < _MIN_AGE_S:
                continue
            if pid not in self._entered():
                self.record(pid, command[0], f"the recorder could not enter it{self._remedy}")

    def finish(self, pid: int) -> None:
        """Account for a command in which no Python was met."""
        if self._entered():
            return
        if is_python(self._command[0]):
            self.record(
                pid, self._command[0], "the recorder could not enter it, as with -I, -E or -S"
            )
        else:
            why = f"no Python process was seen{self._remedy}"
            self._launcher.add_gap(
                "recorder", "Python, packages, imports and inputs", why, loud=True
            )

    def record(self, pid: int, program: str, why: str) -> None:
        """The process may have ended; the launcher's command and variables then stand in."""
        self._pids.add(pid)
        command = liveness.command_line(pid) or self._command
        if (program, command) in self._seen or len(self._seen) >= _MAX_PROCESSES:
            return
        self._seen.add((program, command))
        variables = without_recorder(initial_variables(pid) or self._variables)
        cwd = os.getcwd()
        with contextlib.suppress(OSError):
            cwd = os.readlink(f"/proc/{pid}/cwd")

        redactor = self._launcher.redactor
        shown, stored = redactor.invocation(command, variables)
        first = make_began("process", pid, outside=True, cwd=cwd, command=shown, variables=stored)
        writer = EventWriter(self._launcher.context, first, redactor)
        writer.add_gap(
            "recorder",
            f"imports, inputs, outputs and config of {os.path.basename(program)}",
            why,
            loud=True,
        )
        with writer.gap_on_error("package", "Python and its packages"):
            executable = find_program(program, variables.get("PATH", os.defpath), cwd) or program
            python = other_python(executable, variables, cwd, _isolation_flags(command))
            router = FileRouter(writer)
            router.add_interpreter(python, record=True)
            router.note_arguments(command, cwd, variables)
            for folder in map(os.path.realpath, python.path):
                if os.path.isdir(folder) and router.classifier.kind_of(folder) in (
                    "scratch",
                    "elsewhere",
                ):
                    router.sources.save(folder, "path")

    @property
    def _remedy(self) -> str:
        """With the preloaded library, no PYTHONPATH can keep the recorder out."""
        return "" if self._launcher.sees_native_files else f"; {_REMEDY}"

    def _entered(self) -> set[int]:
        folders = recorder_folders(self._launcher.context.attempt, "process")
        return self.entered | {int(os.path.basename(folder).split("-")[1]) for folder in folders}


def _isolation_flags(command: tuple[str, ...]) -> tuple[str, ...]:
    """The options of a Python's command line that keep it from loading `sitecustomize` by path."""
    letters = ""
    for argument in command[1:]:
        if not (match := re.fullmatch(r"-([bBdEiIOPqsSuvx]+)[cm]?", argument)):
            break
        letters += match[1]
    return tuple(f"-{letter}" for letter in "IES" if letter in letters)
