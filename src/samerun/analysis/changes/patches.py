"""The lines in which two versions of a file differ."""

import difflib
import io
import json
import re

from ...model.change import Suspicion
from ...model.manifest import File
from .pair import SetupPair

Files = tuple[File | None, File | None]
Texts = tuple[str | None, str | None]

SLIGHT_EDITS = {
    Suspicion.COSMETIC: "; only comments or layout changed",
    Suspicion.REPORTING: "; only docstrings, printing or plotting changed",
    Suspicion.LEFT_OVER: "; probably an earlier run's output",
}


def read_texts(pair: SetupPair, paths: tuple[str, str], files: Files) -> Texts:
    """A side that has no such file has an empty one."""
    old, new = (pair.read_text(n, paths[n], file) if file else "" for n, file in enumerate(files))
    if paths[0].endswith(".ipynb"):
        return old and cells_of(old), new and cells_of(new)
    return old, new


def cells_of(notebook: str) -> str | None:
    """A notebook as a script of its cells, without their outputs. None if it is no notebook."""
    try:
        cells = [
            (cell["cell_type"], "".join(cell["source"])) for cell in json.loads(notebook)["cells"]
        ]
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    return "".join(
        f"# %%\n{text}\n" if kind == "code" else f"# %% [{kind}]\n{_commented(text)}\n"
        for kind, text in cells
    )


def _commented(text: str) -> str:
    """An image may be written into the text of a cell."""
    return re.sub(r"(?m)^", "# ", re.sub(r"(?<=;base64,)[\w+/=]+", "…", text))


def make_patch(name: str, files: Files, texts: Texts) -> str | None:
    return patch_between((files[0] and name, files[1] and name), texts)


def patch_between(names: Texts, texts: Texts) -> str | None:
    """A side that has no such file has no name."""
    old, new = texts
    if old is None or new is None:
        return None
    labels = [
        f"{side}/{name}" if name else "/dev/null" for side, name in zip("ab", names, strict=True)
    ]
    lines = difflib.unified_diff(_lines(old), _lines(new), labels[0], labels[1])
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def _lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, it splits only where git does."""
    return io.StringIO(text, newline="\n").readlines()


def line_counts(patch: str | None) -> str:
    signs = [line[0] for line in changed_lines(patch)]
    return f"+{signs.count('+')} −{signs.count('-')}"


def changed_lines(patch: str | None) -> list[str]:
    return [line for line in (patch or "").split("\n")[2:] if line.startswith(("+", "-"))]
