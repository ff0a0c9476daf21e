"""Finds the line of the user's own code that led to a call. It may be asked for every sample."""

import os
import re
import sys
from types import FrameType
from typing import Literal

from ...model.named_tuple import NamedTuple
from ...model.paths import relative
from ...probes.python.ipython import cell_number
from ..core.launch_context import RECORDER_FOLDER
from .path_kinds import PathClassifier

_Owner = Literal["user", "package", "python", "import", "samerun"]
_SAMERUN = os.path.dirname(RECORDER_FOLDER) + "/"


class Caller(NamedTuple):
    """The innermost line of the user's code or, on a stack without one, of an installed package.

    `file` is relative to its source. It is empty if a package made the call as it was imported,
    or if Python itself did.
    """

    #: The module that made the call itself, or that had `random` make it.
    module: str
    file: str = ""
    line: int = 0
    function: str = ""
    #: The installed package through which the line made the call.
    package: str | None = None

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def lasting_file(self) -> str:
        """A cell's number moves with each cell that is run before it, so all count as one file."""
        return "cells" if re.fullmatch(r"cell \d+", self.file) else self.file


class CallerFinder:
    def __init__(self, classifier: PathClassifier) -> None:
        self._classifier = classifier
        self._files: dict[str, tuple[_Owner, str]] = {}

    def find(self) -> Caller:
        frame: FrameType | None = sys._getframe(1)
        module, package, in_package = "", None, None
        while frame is not None:
            code = frame.f_code
            owner, name = self._files.get(code.co_filename) or self._classify(code.co_filename)
            if owner != "samerun" and module in ("", "random"):
                module = str(frame.f_globals.get("__name__"))
            if owner == "user":
                return Caller(module, name, frame.f_lineno, code.co_name, package)
            if owner == "import":
                return Caller(module)
            if owner == "package":
                package = name.partition("/")[0].removesuffix(".py")
                in_package = in_package or (name, frame.f_lineno, code.co_name, package)
            frame = frame.f_back
        return Caller(module, *in_package) if in_package else Caller(module)

    def owner_of(self, file: str) -> tuple[_Owner, str]:
        """Whose code a file is, and its name within its source or among the packages."""
        return self._files.get(file) or self._classify(file)

    def _classify(self, file: str) -> tuple[_Owner, str]:
        found: tuple[_Owner, str] = "python", ""
        if file.startswith(_SAMERUN):
            found = "samerun", ""
        elif file.startswith("<frozen importlib"):
            found = "import", ""
        elif number := cell_number(file):  # It gets another number when it is run again.
            return "user", f"cell {number}"
        elif not file.startswith("<"):
            real = os.path.realpath(file)
            kind, root = self._classifier.locate(real)
            if kind in ("source", "site"):
                found = "user" if kind == "source" else "package", relative(real, root)
        self._files[file] = found
        return found
