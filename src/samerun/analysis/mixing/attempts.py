"""The attempt that GOOD would have been, had it had some of BAD's parts."""

from collections.abc import Iterator
from typing import Any

from ...model.change import Kind
from ...model.manifest import Manifest, content_hash
from ...model.paths import is_within, path_and_parents, program_of, relative
from ...model.run import Attempt, Process
from ...model.setup import Input, Package, Program, Seed, Source, canonical_name
from ..changes.kinds.arguments import ORDER, WORKING_DIRECTORY, parts_of
from ..variable_names import at_launch
from .slots import CORES, PYTHON, SEEDS, Blend, Installed, Slot


def mixed(good: Attempt, bad: Attempt, blend: Blend) -> Attempt:
    """`bad` is relocated. What the blend does not name is GOOD's, and either's outputs are its."""
    if not blend:
        return good
    command = _command(good, bad, blend)
    packages = _packages(good, bad, blend)
    sources, manifests = _sources(good, bad, blend, [one.package for one in packages])
    variables = _overridden(at_launch(good.setup), blend, "variable")
    sides = (bad, good) if SEEDS in blend else (good, bad)
    python = blend.get(PYTHON, good.setup.python)
    # An editable package whose installed files name another folder is put on the path by these.
    entries = (e for side in sides if side.setup.python for e in side.setup.python.path)
    own = [entry for entry in entries if any(is_within(entry, root) for root in manifests)]
    setup = good.setup._replace(
        command=command,
        cwd=blend.get(Slot("argument", WORKING_DIRECTORY), good.setup.cwd),
        python=python._replace(path=tuple(dict.fromkeys((*python.path, *own)))),
        machine=good.setup.machine._replace(
            cpu_affinity=blend.get(CORES, good.setup.machine.cpu_affinity)
        ),
        sources=sources,
        packages=tuple(one.package for one in packages),
        variables=variables,
        launch_variables={},
        seeds={**sides[0].setup.seeds, "hash": _hash_seed(sides, "PYTHONHASHSEED" in variables)},
        inputs=tuple(_inputs(good, bad, blend)),
        outputs=tuple({o.path: o for o in (*bad.setup.outputs, *good.setup.outputs)}.values()),
        used=good.setup.used | bad.setup.used,
        watched=good.setup.watched and bad.setup.watched,
        manifests=manifests,
        installations={one.package.name: one.files for one in packages if one.files},
        folders=tuple(dict.fromkeys((*good.setup.folders, *bad.setup.folders))),
        output_folders=tuple(
            dict.fromkeys((*good.setup.output_folders, *bad.setup.output_folders))
        ),
    )
    processes = tuple(_processes(sides, command, setup.packages))
    programs = (
        Program(p.command, p.generators, p.rank, p.is_worker, p.runs_own_code, p.started)
        for p in processes
    )
    return good._replace(setup=setup._replace(programs=tuple(programs)), processes=processes)


def _overridden(values: dict[str, Any], blend: Blend, kind: Kind) -> dict[str, Any]:
    values = {**values, **{slot.name: new for slot, new in blend.items() if slot.kind == kind}}
    return {name: value for name, value in values.items() if value is not None}


def _command(good: Attempt, bad: Attempt, blend: Blend) -> tuple[str, ...]:
    """It keeps one side's order. A part that is new there follows what it did on the other."""
    ours, theirs = parts_of(good.setup), parts_of(bad.setup)
    order, other = ([part.name for part in side] for side in (ours, theirs))
    if Slot("argument", ORDER) in blend:
        order, other = other, order
    place = 0
    for number, name in enumerate(other):
        if other[: number + 1].count(name) > order.count(name):
            order.insert(place, name)
        place = order.index(name, place) + 1 if name in order[place:] else place
    waiting = [part for part in ours if Slot("argument", part.name) not in blend]
    waiting += (part for part in theirs if Slot("argument", part.name) in blend)
    words = []
    for name in order:
        if part := next((part for part in waiting if part.name == name), None):
            waiting.remove(part)
            words += part.words
    return tuple(words)


def _packages(good: Attempt, bad: Attempt, blend: Blend) -> list[Installed]:
    """One that either run imported must be installed, whichever side it comes from."""
    recorded = {
        canonical_name(package.name): Installed(package, good.setup.installations.get(package.name))
        for package in good.setup.packages
    }
    used = {
        canonical_name(package.name): package.imported
        for package in (*good.setup.packages, *bad.setup.packages)
        if package.imported is not False
    }
    return [
        one._replace(package=one.package._replace(imported=used.get(name, one.package.imported)))
        for name, one in _overridden(recorded, blend, "package").items()
    ]


def _sources(
    good: Attempt, bad: Attempt, blend: Blend, packages: list[Package]
) -> tuple[tuple[Source, ...], dict[str, Manifest]]:
    installed = {package.url for package in packages if package.origin == "editable"}
    files = {slot.name: file for slot, file in blend.items() if slot.kind == "file"}
    sources, manifests = [], dict[str, Manifest]()
    for side in (good, bad):
        for source in side.setup.sources:
            root = source.path
            is_wanted = files.get(f"{root}/", side is good or root in installed)
            if root in manifests or not is_wanted or root not in side.setup.manifests:
                continue
            own = (path for path in files if is_within(path, root) and not path.endswith("/"))
            edits = {relative(path, root): files[path] for path in own}
            manifest = {
                n: file for n, file in {**side.setup.manifests[root], **edits}.items() if file
            }
            manifests[root] = manifest
            sources.append(_edited(source, manifest, list(edits)) if edits else source)
    return tuple(sources), manifests


def _edited(source: Source, manifest: Manifest, names: list[str]) -> Source:
    uncommitted = source.uncommitted
    return source._replace(
        content_hash=content_hash(manifest),
        dirty=True if source.commit else None,
        uncommitted=None if uncommitted is None else tuple(sorted({*uncommitted, *names})),
    )


def _inputs(good: Attempt, bad: Attempt, blend: Blend) -> Iterator[Input]:
    """A folder of which a part was replaced is neither run's, and so has no fingerprint."""
    recorded, theirs = ({s.setup.absolute(i.path): i for i in s.setup.inputs} for s in (good, bad))
    files = {slot.name: file for slot, file in blend.items() if slot.kind == "file"}
    replaced = [slot.name for slot in blend if slot.kind in ("file", "input")]
    blended = {folder for path in replaced for folder in list(path_and_parents(path))[1:]}
    for path, item in _overridden(recorded, blend, "input").items():
        if path in files:  # The source has it now, unless it is too large to be saved.
            if files[path] and not files[path].kept and path in theirs:
                yield theirs[path]
        else:
            yield item._replace(fingerprint=None) if path in blended else item


def _hash_seed(sides: tuple[Attempt, Attempt], is_set: bool) -> Seed:
    drawn = (seed for side in sides if (seed := side.setup.seeds["hash"]).drawn)
    return Seed(None, drawn=False) if is_set else next(drawn, Seed(None, drawn=True))


def _processes(
    sides: tuple[Attempt, Attempt], command: tuple[str, ...], packages: tuple[Package, ...]
) -> Iterator[Process]:
    """They carry the generators' states: the first side's, unless only the other ran a program."""
    known = {program_of(process.command) for process in sides[0].processes}
    for side in sides:
        for process in side.processes:
            if side is sides[0] or program_of(process.command) not in known:
                is_the_command = process.command[1:] == side.setup.command  # Through a `#!` line.
                own = (process.command[0], *command) if is_the_command else process.command
                yield process._replace(command=own, packages=packages)
