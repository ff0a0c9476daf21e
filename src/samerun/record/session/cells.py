"""Records the cells of a kernel, and the files that they name, into each run that it makes."""

import os
import re
from collections.abc import Iterable
from typing import Any

from ...model.cells import Cell
from ...model.paths import absolute, is_within
from ...probes.python import ipython
from ..logs.script_settings import script_settings
from .session import Session

_QUOTED = re.compile(r"""(?=["']([^"'\n\0]{1,500})["'])""")
_MAGIC_LINE = re.compile(r"(?m)^\s*[%!].*")


class CellLog:
    """It follows the kernel between runs too, since a later run rests on all earlier cells."""

    def __init__(self) -> None:
        self._cells: list[Cell] = []
        self._session: Session | None = None
        self._first = 0
        #: The bytes that the run had logged and printed as the running cell began.
        self._activity = 0, 0
        #: The settings after the run's last cell that logged or, if none has, that printed.
        self._settings: dict[str, Any] | None = None
        self._has_logged = False

    @property
    def is_following(self) -> bool:
        return bool(self._cells)

    def begin(self, session: Session) -> None:
        """A run begins in the running cell."""
        if not self._cells:
            self._cells = list(ipython.cells_so_far(ipython.running_shell()))
        self._begin(session)

    def begin_with_kernel(self, session: Session, code: str) -> None:
        """The run of an enclosing `samerun run` begins with the kernel's first cell."""
        self._cells = [Cell(1, code.rstrip("\n"))]
        self._begin(session)

    def _begin(self, session: Session) -> None:
        earlier, self._session = self._session, session
        self._settings, session.config.settings_as_used = None, self._settings_as_used
        self._first = self._cells[-1].number
        self._activity, self._has_logged = _activity_of(session), False
        for cell in self._cells:  # One cell may repeat the secret of another.
            session.writer.redactor.learn_from_code(_encoded(cell.code))
        for cell in self._cells:
            self._write(session, cell)
        session.closers.insert(0, self._note_last_cell)
        session.cells += (cell.code for cell in self._cells)
        if session.is_owner:
            read = [item.path for item in earlier.router.data.described] if earlier else []
            _note_earlier_inputs(session, [*read, *_named_paths(self._cells)])

    def before_cell(self, code: str) -> None:
        self._cells.append(cell := Cell(len(self._cells) + 1, code.rstrip("\n")))
        if session := self._open_session():
            self._activity = _activity_of(session)
            session.writer.redactor.learn_from_code(_encoded(cell.code))
            session.cells.append(cell.code)
            self._write(session, cell)

    def after_cell(self, result: Any) -> None:
        if self._cells[-1].outcome != "running":  # An empty cell ends without having begun.
            return
        self._cells[-1] = cell = ipython.ended_as(self._cells[-1], result)
        if session := self._open_session():
            self._write(session, cell._replace(is_quiet=self._is_quiet(session)))
            self._settings = self._settings_as_used()
            self._activity = _activity_of(session)

    def _is_quiet(self, session: Session) -> bool:
        return _activity_of(session) == self._activity

    def _note_last_cell(self) -> None:
        session, cell = self._open_session(), self._cells[-1]
        if session and cell.outcome == "running" and self._is_quiet(session):
            self._write(session, cell._replace(is_quiet=True))

    def _settings_as_used(self) -> dict[str, Any] | None:
        """The next run's settings may be made before that run's `start` ends this one."""
        assert self._session is not None
        activity = _activity_of(self._session)
        has_logged = activity[0] > self._activity[0]
        is_telling = has_logged or (activity != self._activity and not self._has_logged)
        self._has_logged = self._has_logged or has_logged
        return script_settings(self._session.cells) if is_telling else self._settings

    def _open_session(self) -> Session | None:
        session = self._session
        return session if session and session.is_open and session.role == "process" else None

    def _as_stored(self, session: Session, cell: Cell) -> Cell:
        content = session.writer.redactor.content(_encoded(cell.code), "cell.ipynb")
        return cell._replace(
            code=content.decode("utf-8", "replace"),
            begins_run=cell.number == self._first,
            is_redacted=content != _encoded(cell.code),
        )

    def _write(self, session: Session, cell: Cell) -> None:
        session.writer.add(cell := self._as_stored(session, cell))
        if cell.is_redacted:
            why = "it seems to hold a secret, so a replay has <redacted> in its place"
            session.writer.add_gap("secret", cell.name, why)
        if cell.outcome == "interrupted" and cell.number < self._first:
            why = "it was interrupted; a replay leaves out the statement that was running"
            session.writer.add_gap("source", cell.name, why)
        elif cell.outcome == "interrupted":
            why = "it was interrupted; a replay is compared only as far as the run came"
            session.writer.add_gap("ending", cell.name, why)


def _encoded(code: str) -> bytes:
    return code.encode("utf-8", "replace")


def _activity_of(session: Session) -> tuple[int, int]:
    return session.metrics.file.size_bytes, session.printed_characters


def _named_paths(cells: Iterable[Cell]) -> list[str]:
    """All that could be a path: each text in quotes, and each word of a magic or a command."""
    names: list[str] = []
    for cell in cells:
        names += _QUOTED.findall(cell.code)
        names += (word for line in _MAGIC_LINE.findall(cell.code) for word in line.split())
    folders = dict.fromkeys((ipython.running_shell().starting_dir, os.getcwd()))
    return [absolute(os.path.expanduser(name), folder) for name in names for folder in folders]


def _note_earlier_inputs(session: Session, paths: Iterable[str]) -> None:
    """No hook saw what the cells read before the run, so what they name stands in for that."""
    writer = session.writer
    for path in filter(os.path.isfile, dict.fromkeys(paths)):
        is_new = os.stat(path).st_mtime > session.process_started
        if is_within(path, writer.store.path) or (is_new and writer.store.was_written(path)):
            continue
        with writer.gap_on_error("input", f"input {path}", loud=False):
            session.router.note_named_file(path, os.getcwd(), os.environ)
