"""The state in which a process finds the global random generators. A Trial puts it back.

Outside a Trial nothing is drawn and nothing is seeded: the state is only read.
"""

import binascii
import contextlib
import functools
import os
import struct
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import NamedTuple

from ...model.events import Generator
from ...model.stage import Stage
from ..session import Session
from .audit import Watch
from .patching import ImportWatcher, announce_calls


class _Library(NamedTuple):
    module: str
    #: The state as 32-bit words; none if this module is not the one that was meant.
    read: Callable[[ModuleType], Sequence[int]]
    write: Callable[[ModuleType, tuple[int, ...]], object]


def _read_random(module: ModuleType) -> Sequence[int]:
    return module.getstate()[1] if hasattr(module, "_inst") else ()


def _read_numpy(module: ModuleType) -> Sequence[int]:
    state = module.get_state(legacy=False)["state"]
    return [*state["key"].tolist(), state["pos"]] if "pos" in state else ()


_LIBRARIES = {
    "random": _Library("random", _read_random, lambda m, words: m.setstate((3, words, None))),
    "numpy": _Library(
        "numpy.random",
        _read_numpy,
        lambda m, words: m.set_state(("MT19937", words[:-1], words[-1])),
    ),
}


class Generators:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._modules: dict[str, ModuleType] = {}
        self._to_restore: dict[str, Generator] = {}

    def install(self, session: Session) -> None:
        if session.scribe.stage and session.role == "process":
            self._to_restore = _claim(session.scribe.stage, session)
        patches = {
            library.module: functools.partial(self._imported, name)
            for name, library in _LIBRARIES.items()
        }
        ImportWatcher(patches, self._watch.failed).install()

    def observe(self, session: Session, *, midway: bool) -> None:
        """Take those that are imported already. `midway` says that the program is at work."""
        for name in self._modules:
            self._note(session, name, midway)

    def _imported(self, name: str, module: ModuleType) -> None:
        self._modules[name] = module
        self._watch.report(self._note, name, False)

    def _note(self, session: Session, name: str, midway: bool) -> None:
        if session.role != "process":
            return
        library, module = _LIBRARIES[name], self._modules[name]
        with session.scribe.guarding(f"the state of {library.module}"):
            wanted = self._to_restore.get(name)
            if wanted and wanted.midway == midway:
                library.write(module, _words(self._to_restore.pop(name).state))
            elif wanted:  # A seed that the program sets before then must stand.
                announce_calls(module, "seed", functools.partial(self._seeded, name))
            if words := library.read(module):
                session.scribe.add(Generator(name, _text(words), midway))

    def _seeded(self, name: str, *_: object, **__: object) -> None:
        self._to_restore.pop(name, None)


def _claim(stage: Stage, session: Session) -> dict[str, Generator]:
    """The states of the first recorded process like this one that no other has taken."""
    command = tuple(word.replace(stage.root, "") for word in session.command)
    fitting = [
        (chance.command[1:] != command[1:], number, chance)
        for number, chance in enumerate(stage.chances)
        if chance.fits(command, session.rank)
    ]
    for _, number, chance in sorted(fitting):
        with contextlib.suppress(FileExistsError):
            os.mkdir(os.path.join(stage.folder, "claimed", str(number)))
            return {generator.name: generator for generator in chance.generators}
    return {}


def _text(words: Sequence[int]) -> str:
    return binascii.b2a_base64(struct.pack(f"<{len(words)}I", *words), newline=False).decode()


def _words(text: str) -> tuple[int, ...]:
    return tuple(word for (word,) in struct.iter_unpack("<I", binascii.a2b_base64(text)))
