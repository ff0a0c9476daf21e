"""What a tracker is told of a run, so that a curve found there leads back to its record."""

from ..analysis import requirement_lines
from ..model.gap import Gap
from ..model.run import Run
from ..sinks.base import Provenance
from ..text.ansi import printable
from ..text.setup import config_table, sources_table


def provenance_of(run: Run) -> Provenance:
    setup, gaps = run.last.setup, list[Gap]()
    project, gpus = setup.project, dict.fromkeys(gpu.name for gpu in setup.machine.gpus)
    facts = {
        "id": run.info.id,
        "name": run.info.name,
        "commit": project and project.commit,
        "dirty": project and {True: "true", False: "false", None: None}[project.dirty],
        "content_hash": project and project.content_hash,
        "gpu": ", ".join(gpus),
        "interconnect": ", ".join(setup.machine.interconnect),
    }
    packages = requirement_lines.requirements(setup, gaps)
    return Provenance(
        tags={name: fact for name, fact in facts.items() if isinstance(fact, str) and fact},
        config=config_table(setup.config),
        sources=sources_table(setup.sources),
        packages=(*packages, *(printable(f"# {gap.what}: {gap.why}") for gap in gaps)),
    )
