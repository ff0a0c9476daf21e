"""The lines in which two versions of a file differ."""

import difflib
import io

from ...model.manifest import File
from .pair import SetupPair

Files = tuple[File | None, File | None]
Texts = tuple[str | None, str | None]


def read_texts(pair: SetupPair, paths: tuple[str, str], files: Files) -> Texts:
    """A side that has no such file has an empty one."""
    old, new = (pair.read_text(n, paths[n], file) if file else "" for n, file in enumerate(files))
    return old, new


def make_patch(name: str, files: Files, texts: Texts) -> str | None:
    old, new = texts
    if old is None or new is None:
        return None
    labels = [
        f"{side}/{name}" if file else "/dev/null" for side, file in zip("ab", files, strict=True)
    ]
    lines = difflib.unified_diff(_lines(old), _lines(new), labels[0], labels[1])
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def _lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, it splits only where git does."""
    return io.StringIO(text, newline="\n").readlines()


def changed_lines(patch: str | None) -> list[str]:
    return [line for line in (patch or "").split("\n")[2:] if line.startswith(("+", "-"))]
