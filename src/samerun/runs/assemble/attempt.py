"""Builds an Attempt, with its Setup and its ending, from its journals."""

import re
from collections import Counter
from collections.abc import Callable, Collection

from ...model.cells import split_at_start
from ...model.chance import GivenSeed, SystemSeed
from ...model.events import (
    Began,
    CodeFile,
    ConnectionBlocked,
    Event,
    FirstDraw,
    GeneratorUse,
    Imported,
    LastStepReached,
    LeftSandbox,
    LibrarySettings,
    NativeFilesWatched,
    PackageFiles,
    SandboxInfo,
    WriteBlocked,
)
from ...model.flops import Flops
from ...model.gap import Gap
from ...model.hf_cache import revision_of
from ...model.job import Job, JobsBegan, Pruned, Suggested
from ...model.journal import Journal, began_of, merge_by_time
from ...model.manifest import Manifest
from ...model.paths import is_within, relative
from ...model.rank import Rank, TorchSettings
from ...model.resume import TrainerResumed
from ...model.run import Attempt, Process
from ...model.setup import (
    REDACTED,
    DerivedData,
    GeneratorState,
    Input,
    Machine,
    Program,
    Python,
    Seed,
    Setup,
    Source,
)
from .caches import behind_caches
from .chance import listings_of, with_seeds
from .endings import ending_of
from .gpus import used_gpus
from .inputs_outputs import (
    inputs_and_outputs,
    mark_native,
    output_folders,
    rewritten_outputs,
    surveyed_folders,
)
from .kernels import as_launched_alone, is_served_kernel, without_front_end
from .large_files import WholeHashes
from .processes import ProcessRoles, cells_of, later_variables
from .sources import sources_as_run


def assemble(
    number: int,
    journals: list[Journal],
    *,
    logging: Collection[str],
    is_alive: Callable[[Journal], bool],
    load_manifest: Callable[[Source, list[Gap]], Manifest | None],
) -> Attempt:
    """Build an Attempt. `logging` has the names of the journals whose processes logged metrics."""
    events = merge_by_time(journals)
    gaps = [event for event in events if isinstance(event, Gap)]
    roles = ProcessRoles(journals, logging)
    owner, processes = roles.owner, roles.processes
    main = processes[0] if processes else owner
    ranks = roles.ranks()
    ending = ending_of(roles.owners, processes, ranks, is_alive, gaps)
    launch, variables = began_of(owner), began_of(main).variables
    if is_served_kernel(main, owner):
        launch, events = as_launched_alone(launch, main), without_front_end(events, main, journals)

    inputs, outputs = inputs_and_outputs(events, gaps, is_running=ending.status == "running")
    hashes = WholeHashes(events)
    inputs = mark_native(list(map(hashes.completed, inputs)), journals)
    inputs, outputs = behind_caches(inputs, outputs, events)
    written = sorted((*outputs, *rewritten_outputs(events, inputs)), key=lambda one: one.path)
    # A notebook that is named in the command, and only written, is where papermill puts its copy.
    executed_copies = {output.path for output in outputs if output.path.endswith(".ipynb")}
    code = [e for e in events if isinstance(e, CodeFile) and e.path not in executed_copies]
    snapshots = [event for event in events if isinstance(event, Source)]
    sources, manifests = sources_as_run(snapshots, code, inputs, outputs, load_manifest, gaps)
    root = sources[0].path if sources and sources[0].role == "project" else "\0"

    described = roles.described(code)
    modules = {e.module for e in events if isinstance(e, Imported | CodeFile) and e.module}
    sandbox = owner.last(SandboxInfo) or SandboxInfo("")
    seeds = [event for event in events if isinstance(event, SystemSeed | GivenSeed)]
    cells = cells_of(main)
    if not sandbox.root and any(cell.outcome == "interrupted" for cell in split_at_start(cells)[1]):
        ending = ending._replace(interrupted=True)
    setup = Setup(
        command=(launch if owner.began else began_of(main)).command,
        cwd=launch.cwd or began_of(main).cwd,
        cells=cells,
        python=main.last(Python),
        machine=roles.machine_of(main) or Machine(),
        ranks_per_node=_ranks_per_node(ranks),
        sources=sources,
        packages=described[0].packages if described else (),
        variables=variables,
        launch_variables=_overridden_variables(launch.variables, variables) if owner.began else {},
        later_variables=later_variables(main),
        config=next((p.config for p in described if p.config and (ranks or p is described[0])), {}),
        seeds={
            "hash": _hash_seed(launch, variables),
            **_generator_seeds(main, processes),
        },
        inputs=tuple(_resolved_input(item, root, described) for item in inputs),
        modules=tuple(sorted(modules)),
        derived={e.name: e for e in events if isinstance(e, DerivedData)},
        flops=main.last(Flops),
        torch=main.last(TorchSettings),
        used_gpus=used_gpus(journals, main),
        library_settings={e.library: e.values for e in main.all(LibrarySettings)},
        stdin=launch.stdin,
        installations={e.package: e.manifest for e in events if isinstance(e, PackageFiles)},
        manifests=manifests,
        large_files=hashes.of_sources(manifests),
        outputs=tuple(o._replace(path=relative(o.path, root)) for o in outputs),
        folders=surveyed_folders(events),
        output_folders=output_folders(events),
        time=launch.time or None,
        sandbox_variables=sandbox.variables,
        unread_files_before=sandbox.unread_files_before,
        programs=tuple(
            with_seeds(_program(process), journal, seeds)
            for process, journal in zip(described, processes, strict=True)
        ),
        listings=listings_of(events),
        scrape=launch.scrape,
        fingerprint_every=began_of(main).fingerprint_every,
        start_number=launch.start_number,
        job=next(filter(None, map(_job, processes)), None),
        has_jobs=any(isinstance(event, JobsBegan) for event in events),
        used=frozenset({file.path for file in code} | {i.path for i in inputs if not i.names_only}),
        watched_native=any(isinstance(event, NativeFilesWatched) for event in events),
        watched=bool(processes) and not any(began_of(p).outside or not p.began for p in processes),
    )
    addresses = (e.address for e in events if isinstance(e, ConnectionBlocked))
    return Attempt(
        number,
        started=setup.time,
        ending=ending,
        setup=setup,
        processes=described,
        ranks=ranks,
        is_launched_from_outside=roles.is_launched_from_outside or bool(setup.ranks_per_node),
        gaps=tuple(dict.fromkeys(gaps)),
        outputs=tuple(one._replace(path=relative(one.path, root)) for one in written),
        trainer_resumed=_trainer_resumed(events, inputs),
        blocked_writes=tuple(dict.fromkeys(e.path for e in events if isinstance(e, WriteBlocked))),
        blocked_connections=tuple(dict.fromkeys(addresses)),
        left_sandbox=next((e.why for e in events if isinstance(e, LeftSandbox)), None),
        stopped_after_step=next((e.step for e in events if isinstance(e, LastStepReached)), None),
        first_draws={e.generator: e.location for e in events[::-1] if isinstance(e, FirstDraw)},
        is_offline=sandbox.is_offline,
        downloads=sandbox.downloads,
    )


def _job(journal: Journal) -> Job | None:
    if (job := journal.last(Job)) is None:
        return None
    pruned = journal.last(Pruned)
    parameters = {one.name: one.value for one in journal.all(Suggested)}
    return job._replace(parameters=parameters, pruned_at=pruned.check if pruned else None)


def _trainer_resumed(events: list[Event], inputs: list[Input]) -> TrainerResumed | None:
    """A script may also save a checkpoint and resume from it, all in one attempt."""
    resumed = next((event for event in events if isinstance(event, TrainerResumed)), None)
    path = resumed.path if resumed else "\0"
    is_input = any(is_within(item.path, path) or is_within(path, item.path) for item in inputs)
    return resumed if is_input else None


def _program(process: Process) -> Program:
    return Program(
        command=process.command,
        generators=process.generators,
        rank=process.rank,
        is_worker=process.is_worker,
        runs_own_code=process.runs_own_code,
        started=process.started,
        has_trained=process.has_trained,
        hash_seed=process.variables.get("PYTHONHASHSEED"),
    )


def _ranks_per_node(ranks: tuple[Rank, ...]) -> tuple[int, ...]:
    counts = Counter(rank.host for rank in ranks if rank.host)
    return tuple(counts.values()) if len(counts) > 1 else ()


def _resolved_input(item: Input, root: str, processes: tuple[Process, ...]) -> Input:
    """The input with a project-relative path, its Hub revision and its `.env` values."""

    def value_of(name: str) -> str | None:
        values = (process.variables[name] for process in processes if name in process.variables)
        return next((value for value in values if REDACTED not in value), None)

    return item._replace(
        path=relative(item.path, root),
        revision=item.revision or revision_of(item.path),
        settings={name: value_of(name) for name in item.settings},
    )


def _generator_seeds(main: Journal, processes: list[Journal]) -> dict[str, Seed]:
    """For each random generator, whether any process of the user's drew from it unseeded."""
    seeds = {generator.name: Seed(None, True) for generator in main.all(GeneratorState)}
    uses = main.all(GeneratorUse)
    for journal in processes:
        if any(code.module for code in journal.all(CodeFile)):
            uses += (use for use in journal.all(GeneratorUse) if use.unseeded)
    return seeds | {use.name: Seed(None, True, use.unseeded, use.despite_seeding) for use in uses}


def _overridden_variables(before: dict[str, str], after: dict[str, str]) -> dict[str, str | None]:
    """The values in `before` of the variables that differ."""
    names = sorted({*before, *after})
    return {name: before.get(name) for name in names if before.get(name) != after.get(name)}


def _hash_seed(launch: Began, variables: dict[str, str]) -> Seed:
    value = variables.get("PYTHONHASHSEED", "")
    if not re.fullmatch(r"[0-9]{1,10}", value):
        return Seed(None, drawn=True)
    is_ours = launch.drew_hash_seed and value == launch.variables.get("PYTHONHASHSEED")
    return Seed(int(value), drawn=is_ours)
