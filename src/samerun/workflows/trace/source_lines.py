"""The text of the lines that a finding names, from the code that each run saved."""

import binascii
from collections.abc import Sequence

from ...analysis.trace.finding import Finding
from ...model.operations import Site
from ..search.space import SearchSpace


def source_lines(finding: Finding, spaces: Sequence[SearchSpace]) -> dict[tuple[int, str], str]:
    """By side and location, with secrets masked. Each side is the `good` one of its space."""
    return {
        (side, one.site.location): text
        for side, one in enumerate((finding.a, finding.b))
        if one and one.site.location and (text := _text_of(one.site, spaces[side]))
    }


def _text_of(site: Site, space: SearchSpace) -> str | None:
    """Several sources may have a file of that name, and the line's hash tells which it is."""
    name, _, number = str(site.location).rpartition(":")
    contents = [
        space.contents.get(files[name].hash)
        for files in space.good.manifests.values()
        if name in files
    ]
    contents += (cell.code.lstrip("\n").encode() for cell in space.good.cells if cell.name == name)
    for content in contents:
        line = b"".join((content or b"").splitlines()[int(number) - 1 : int(number)]).strip()
        if line and binascii.crc32(line) == site.line_hash:
            return space.redactor.text(line.decode("utf-8", "replace"))
    return None
