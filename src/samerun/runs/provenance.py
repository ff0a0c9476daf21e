"""The facts about a run that are sent to a tracker, so that its curves lead back to the run."""

from ..analysis import requirement_lines
from ..model.gap import Gap
from ..model.run import RunRecord
from ..sinks.base import Provenance
from ..text.ansi import printable
from ..text.setup import config_table, sources_table


def provenance_of(run: RunRecord) -> Provenance:
    setup, gaps = run.last.setup, list[Gap]()
    tags = {"id": run.info.id, "name": run.info.name}
    if project := setup.project:
        tags["commit"] = project.commit
        tags["dirty"] = None if project.dirty is None else str(project.dirty).lower()
        tags["content_hash"] = project.content_hash
    tags["gpu"] = ", ".join(dict.fromkeys(gpu.name for gpu in setup.machine.gpus))
    tags["interconnect"] = ", ".join(setup.machine.interconnect)
    packages = requirement_lines.requirements(setup, gaps)
    return Provenance(
        tags={name: value for name, value in tags.items() if value},
        config=config_table(setup.config),
        sources=sources_table(setup.sources),
        packages=(*packages, *(printable(f"# {gap.what}: {gap.why}") for gap in gaps)),
    )
