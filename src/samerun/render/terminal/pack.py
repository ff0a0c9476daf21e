"""The answer of `pack`: what the pack holds, and what it does not."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType

from ...model.codec import encode
from ...text.plural import count
from ...workflows.share.pack import PackResult
from ..formatting import size_text
from .widgets import grid, heading, labelled_grid, plain


def pack_data(packed: PackResult) -> dict[str, Any]:
    setup = packed.stored.run.last.setup
    return {
        "run": packed.stored.run.info.id,
        "path": packed.path,
        "size_bytes": packed.size_bytes,
        "sources": [source.name for source in setup.sources],
        "inputs": [item.path for item in setup.inputs if item.kept],
        "gaps": encode(packed.gaps),
    }


def pack_text(packed: PackResult) -> Iterator[RenderableType]:
    run, setup = packed.stored.run, packed.stored.run.last.setup
    yield plain(f"Packed {run.label} into {packed.path}, {size_text(packed.size_bytes)}", "bold")
    files = ((s.name, len(setup.manifests.get(s.path, ()))) for s in setup.sources)
    packages = f"a list of {len(setup.packages):,}"
    if setup.installations:
        packages += f", and the files of {', '.join(sorted(setup.installations))}"
    facts = {
        "sources": ", ".join(f"{name} ({count(number, 'file')})" for name, number in files),
        "inputs": ", ".join(item.path for item in setup.inputs if item.kept),
        "packages": packages,
        "record": "the command, variables, config, metrics and log, with your user name, host "
        "name and paths",
    }
    yield labelled_grid(facts.items())
    if packed.gaps:
        yield heading("Not in the pack")
        yield grid([plain(gap.what, "yellow"), plain(gap.why)] for gap in packed.gaps)
