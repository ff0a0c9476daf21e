"""Folds the journals of an attempt into its Setup and its ending."""

import posixpath
import re
from collections.abc import Callable, Collection
from typing import Any

from ..model.events import (
    Began,
    Code,
    Config,
    Ended,
    Generator,
    Imported,
    Installed,
    Joined,
    Kept,
    Refused,
    Staged,
    Strayed,
    VariableSet,
)
from ..model.flops import Flops
from ..model.hub import revision_of
from ..model.journal import Journal, in_order
from ..model.manifest import Manifest
from ..model.paths import is_within, relative
from ..model.run import Attempt, Ending, Process
from ..model.setup import Gap, Machine, Package, Python, Seed, Setup, Source, rank_in
from .data_flow import inputs_and_outputs, output_folders
from .sources import settle_sources

_FRAMEWORKS = frozenset({"torch", "jax", "tensorflow", "keras", "sklearn", "xgboost", "lightgbm"})
_UNKNOWN = Began("process", 0.0, 0, "")


def assemble(
    number: int,
    journals: list[Journal],
    *,
    logging: Collection[str],
    is_alive: Callable[[Journal], bool],
    load_manifest: Callable[[Source, list[Gap]], Manifest | None],
) -> Attempt:
    """`logging` has the names of the journals whose recorders logged metrics."""
    events = in_order(journals)
    gaps = [event for event in events if isinstance(event, Gap)]
    owner = next((journal for journal in journals if _began(journal).owner), Journal("", []))
    processes = _main_first([j for j in journals if j.name.startswith("process-")], logging)
    main = processes[0] if processes else owner
    ending = _ending(owner, processes, is_alive, gaps)

    inputs, outputs = inputs_and_outputs(events, gaps, is_running=ending.status == "running")
    code = [event for event in events if isinstance(event, Code)]
    found = [event for event in events if isinstance(event, Source)]
    sources, manifests = settle_sources(found, code, inputs, outputs, load_manifest, gaps)
    root = sources[0].path if sources and sources[0].role == "project" else "\0"

    described = tuple(_process(journal, journals, code) for journal in processes)
    launch, variables = _began(owner), _began(main).variables
    modules = {e.module for e in events if isinstance(e, Imported | Code) and e.module}
    setup = Setup(
        command=(launch if owner.began else _began(main)).command,
        cwd=launch.cwd or _began(main).cwd,
        python=main.last(Python),
        machine=_machine(owner, main),
        sources=sources,
        packages=described[0].packages if described else (),
        variables=variables,
        launch_variables=_differences(launch.variables, variables) if owner.began else {},
        later_variables=_later_variables(main),
        config=described[0].config if described else {},
        seeds={
            "hash": _hash_seed(launch, variables),
            **{generator.name: Seed(None, drawn=True) for generator in main.all(Generator)},
        },
        inputs=tuple(
            i._replace(path=relative(i.path, root), revision=revision_of(i.path)) for i in inputs
        ),
        modules=tuple(sorted(modules)),
        flops=main.last(Flops),
    )
    return Attempt(
        number,
        started=launch.time or None,
        ending=ending,
        setup=setup,
        processes=described,
        outputs=tuple(o._replace(path=relative(o.path, root)) for o in outputs),
        used=frozenset({file.path for file in code} | {item.path for item in inputs}),
        watched=bool(processes) and not any(_began(p).outside or not p.began for p in processes),
        start_number=launch.start_number,
        manifests=manifests,
        scrape=launch.scrape,
        gaps=tuple(dict.fromkeys(gaps)),
        stdin=launch.stdin,
        installations={e.package: e.manifest for e in events if isinstance(e, Kept)},
        output_folders=output_folders(events),
        staged_variables=(owner.last(Staged) or Staged("")).variables,
        refused=tuple(dict.fromkeys(e.path for e in events if isinstance(e, Refused))),
        strayed=next((e.why for e in events if isinstance(e, Strayed)), None),
    )


def _began(journal: Journal) -> Began:
    return journal.began or _UNKNOWN


def _rank(journal: Journal) -> int:
    return rank_in(_began(journal).variables)


def _main_first(processes: list[Journal], logging: Collection[str]) -> list[Journal]:
    """The main process is the first that logs; if none does, the likeliest to have trained.

    Only what processes did decides, never how long they took, so equal runs choose alike.
    """
    with_own_code = {_began(journal).pid for journal in processes if journal.all(Code)}

    def precedence(journal: Journal) -> tuple[float, ...]:
        began, code = _began(journal), journal.all(Code)
        logs = journal.name in logging or bool(journal.all(Joined))
        script = posixpath.basename(code[0].path) if code else ""
        return (
            not logs,
            _rank(journal),
            began.time if logs else 0,
            not code,
            not re.search("train|finetun|fit", script),
            _FRAMEWORKS.isdisjoint(event.module for event in journal.all(Imported)),
            began.parent_pid in with_own_code,
            -began.time,
        )

    main = min(processes, key=precedence, default=None)
    return sorted(processes, key=lambda journal: (journal is not main, _began(journal).time))


def _ending(
    owner: Journal, processes: list[Journal], is_alive: Callable[[Journal], bool], gaps: list[Gap]
) -> Ending:
    endings = [
        (time, event, journal is owner)
        for journal in (*processes, owner)
        for time, event in journal.entries
        if isinstance(event, Ended)
    ]
    decisive = next(((t, e) for t, e, is_owners in endings if e.moved_on or is_owners), None)
    if decisive is None:
        return Ending("running" if is_alive(owner) else "crashed")
    time, ended = decisive
    if ended.signal:
        return Ending("killed", signal=ended.signal, time=time)
    if ended.exit_code:
        error = ended.error or next((event.error for _, event, _ in endings if event.error), None)
        return Ending("failed", ended.exit_code, None, error, time, ended.interrupted)
    if ended.exit_code is None:
        why = "the script raised SystemExit, whose code only `with` or `samerun run` can see"
        gaps.append(Gap("the exit code", why))
    return Ending("finished", ended.exit_code, time=time, interrupted=ended.interrupted)


def _process(journal: Journal, journals: list[Journal], code: list[Code]) -> Process:
    python = journal.last(Python)
    # Helpers, and other scripts in the same environment, import for it too.
    kin = [
        j
        for j in journals
        if (j.last(Python) or python or Python("")).prefix == (python and python.prefix)
    ]
    imported = {name for j in kin for event in j.all(Imported) for name in event.packages}
    listings = [
        *journal.all(Installed),
        *(e for j in kin if not j.last(Python) for e in j.all(Installed)),
    ]
    packages = {package.name: package for listing in listings for package in listing.packages}

    def with_use(package: Package) -> Package:
        used = package.name in imported
        if package.origin == "editable" and package.url:
            used = any(is_within(file.path, package.url) for file in code)
        if used or _began(journal).outside:
            return package._replace(imported=used or None)
        return package

    described = tuple(map(with_use, packages.values()))
    return Process(
        journal.name,
        _began(journal).command,
        python,
        described,
        _config(journal),
        _rank(journal),
        runs_own_code=bool(journal.all(Code)),
        generators=tuple({found.name: found for found in journal.all(Generator)}.values()),
    )


def _config(journal: Journal) -> dict[str, Any]:
    configs = journal.all(Config)
    chosen = [config for config in configs if config.given] or configs
    return {key: value for config in chosen for key, value in config.values.items()}


def _machine(owner: Journal, main: Journal) -> Machine:
    """A process on the launcher's host notes only what can differ between the two."""
    own = main.last(Machine)
    if own is not None and own.host is not None:
        return own
    shared = owner.last(Machine) or Machine()
    return shared._replace(cpu_affinity=own.cpu_affinity) if own else shared


def _differences(before: dict[str, str], after: dict[str, str]) -> dict[str, str | None]:
    """The values in `before` of the variables that differ."""
    names = sorted({*before, *after})
    return {name: before.get(name) for name in names if before.get(name) != after.get(name)}


def _later_variables(journal: Journal) -> dict[str, str | None]:
    final = {event.name: event.value for event in journal.all(VariableSet)}
    return {k: value for k, value in final.items() if value != _began(journal).variables.get(k)}


def _hash_seed(launch: Began, variables: dict[str, str]) -> Seed:
    value = variables.get("PYTHONHASHSEED", "")
    if not re.fullmatch(r"[0-9]{1,10}", value):
        return Seed(None, drawn=True)
    is_ours = launch.drew_hash_seed and value == launch.variables.get("PYTHONHASHSEED")
    return Seed(int(value), drawn=is_ours)
