"""The text of the code and settings that an attempt used, as evidence of what it did."""

import functools
import re
from collections.abc import Callable

from ..model.cells import Cell
from ..model.paths import SETTINGS_SUFFIXES, is_code, relative
from ..model.run import Attempt

#: More than this is not looked into, and then nothing is known of what the code does not say.
MAX_BYTES = 4 * 1024 * 1024

#: The content that has this hash; None if it is not at hand.
ReadObject = Callable[[str], bytes | None]


def as_python(cell: Cell) -> str:
    """Its code, with `pass` for each magic and command. Nothing of one that could not be parsed."""
    if cell.outcome == "failed" and cell.last_line is None:
        return ""
    if re.match(r"\s*%%(?!time|capture|prun)", cell.code):
        return ""
    code = re.sub(r"(?m)^([ \t]*)%time(it)? +(?!-)", r"\1", cell.code)
    return re.sub(
        r"(?m)^([ \t]*)(?:(?:\w+ *= *)?[%!]+[A-Za-z{./].*|\?.*|[\w.]+\?+)$", r"\1pass", code
    )


class UsedCode:
    """Nothing is read until a question needs it."""

    def __init__(self, attempt: Attempt, read: ReadObject = lambda _: None) -> None:
        self._attempt, self._read = attempt, read

    @functools.cached_property
    def _hashes(self) -> dict[str, str]:
        attempt = self._attempt
        hashes = {path: h for process in attempt.processes for path, h in process.code.items()}
        for root, manifest in attempt.setup.manifests.items():  # No process stands for a shell.
            files = ((path, manifest.get(relative(path, root))) for path in attempt.setup.used)
            hashes.update((path, file.hash) for path, file in files if file and is_code(path))
        for item in attempt.setup.inputs:
            is_text = is_code(item.path) or item.path.endswith(SETTINGS_SUFFIXES)
            if item.kept and item.files is None and is_text and item.size < MAX_BYTES // 16:
                hashes[item.path] = str(item.fingerprint)
        return hashes

    @functools.cached_property
    def _contents(self) -> dict[str, bytes | None]:
        contents, room = {}, MAX_BYTES
        for path, name in self._hashes.items():
            contents[path] = content = self._read(name) if room > 0 else None
            room -= len(content or b"")
        return contents

    @functools.cached_property
    def _text(self) -> str:
        texts = (
            content.decode("utf-8", "replace") for content in self._contents.values() if content
        )
        setup = self._attempt.setup
        return "\n".join((*setup.command, *texts, *(cell.code for cell in setup.cells)))

    @property
    def python(self) -> tuple[bytes, ...] | None:
        """All of the user's Python that ran; None if any of it is not known."""
        found = [content for path, content in self._contents.items() if path.endswith(".py")]
        found += (as_python(cell).encode() for cell in self._attempt.setup.cells)
        if None in found or not self._attempt.setup.watched:
            return None
        return tuple(content for content in found if content)

    def files_named(self, name: str) -> list[bytes | None]:
        """The content of each file whose path ends so; None for one that is not at hand."""
        if cells := [one for one in self._attempt.setup.cells if name == one.name]:
            return [as_python(cell).encode() for cell in cells]
        return [content for path, content in self._contents.items() if path.endswith(f"/{name}")]

    def names_variable(self, name: str) -> bool:
        """As in `os.environ["NAME"]`, `$NAME` or Hydra's `${oc.env:NAME}`."""
        spelled = re.escape(name)
        pattern = rf"""["']{spelled}["']|(\$\{{?|env:){spelled}\b"""
        return len(name) > 1 and name in self._text and re.search(pattern, self._text) is not None

    def has_literal(self, text: str) -> bool:
        return f'"{text}"' in self._text or f"'{text}'" in self._text

    def has(self, pattern: str) -> bool:
        return re.search(pattern, self._text) is not None

    def imports(self, module: str) -> bool:
        return re.search(rf"(?m)^\s*(from|import) (.*, )?{module}\b", self._text) is not None
