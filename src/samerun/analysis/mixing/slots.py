"""The parts of a Setup that a Trial can take from another, and the Change that each belongs to."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...model.change import Change, Kind
from ...model.manifest import File
from ...model.paths import absolute, innermost, is_within, path_and_parents, relative
from ...model.run import Attempt
from ...model.setup import Input, Package, Python, canonical_name
from ..changes.kinds import seeds
from ..changes.kinds.arguments import ORDER, WORKING_DIRECTORY, parts_of
from ..variable_names import at_launch, is_of_the_machine, is_of_the_moment


class Slot(NamedTuple):
    """A file or input is named by its absolute path, and a folder of code by that and a slash."""

    kind: Kind
    name: str


#: What to put in place of GOOD's values. None takes a thing away.
Blend = Mapping[Slot, Any]

SEEDS, CORES = Slot("seed", seeds.NAME), Slot("machine", "cpu_affinity")
PYTHON = Slot("python", "python")


class Installed(NamedTuple):
    package: Package
    #: The manifest of its installed files, where the store has them.
    files: str | None = None


class Difference(NamedTuple):
    """A Change that can be applied."""

    change: Change
    blend: Blend


def can_be_applied(change: Change) -> bool:
    """Whether it is of a kind that a Trial can take from either run."""
    if change.kind == "variable":
        return not is_of_the_machine(change.name) and not any(
            is_of_the_moment(change.name, value) for value in (change.a, change.b) if value
        )
    return change.kind != "machine" or change.name == CORES.name


def values_of(attempt: Attempt) -> dict[Slot, Any]:
    setup = attempt.setup
    values: dict[Slot, Any] = {
        PYTHON: setup.python,
        CORES: setup.machine.cpu_affinity,
        SEEDS: (setup.seeds.get("hash"), [process.generators for process in attempt.processes]),
        Slot("argument", WORKING_DIRECTORY): setup.cwd,
    }
    for part in parts_of(setup):
        values.setdefault(Slot("argument", part.name), []).append(part)
    values[Slot("argument", ORDER)] = [part.name for part in parts_of(setup)]
    for name, value in at_launch(setup).items():
        # A Trial takes these from the present, whatever the record says.
        if not (is_of_the_moment(name, value) or is_of_the_machine(name)):
            values[Slot("variable", name)] = value
    for package in setup.packages:
        files = attempt.setup.installations.get(package.name)
        values[Slot("package", canonical_name(package.name))] = Installed(package, files)
    for root, manifest in sorted(attempt.setup.manifests.items()):  # An inner source wins.
        values.update({Slot("file", absolute(n, root)): file for n, file in manifest.items()})
    values.update({Slot("input", attempt.setup.absolute(item.path)): item for item in setup.inputs})
    return values


def essence(slot: Slot, value: Any) -> Any:
    """What of a value can matter to a run, as plain data."""
    if isinstance(value, File):
        return value.kind, value.hash
    if isinstance(value, Input):
        return value.fingerprint
    if isinstance(value, Python):
        return value.implementation, value.version, value.build
    if isinstance(value, Installed):
        package = value.package
        build = None if package.origin == "editable" else package.digest
        return package.version, package.origin, package.commit, package.build, build, package.edited
    if slot.kind == "argument" and slot.name not in (ORDER, WORKING_DIRECTORY) and value:
        return [part.values for part in value]
    return value


def differences(good: Attempt, bad: Attempt, changes: Sequence[Change]) -> list[Difference]:
    """All that a Trial can take from BAD, which is relocated. They keep the order of `changes`.

    What no Change tells of, such as an unread file in a folder of inputs, comes last.
    """
    blend = dict(_differing(good, bad))
    roots = {source.path: source.name for side in (good, bad) for source in side.setup.sources}
    project = good.setup.project.path if good.setup.project else "/"
    owners = {_key(effect): n for n, c in enumerate(changes) for effect in c.effects}
    owners = {key: n for key, n in owners.items() if key[0] in ("file", "input")}
    owners.update({_key(change): n for n, change in enumerate(changes)})
    inputs = {side.setup.absolute(i.path): i for side in (good, bad) for i in side.setup.inputs}

    told: dict[int, dict[Slot, Any]] = {}
    untold = []
    for slot, value in blend.items():
        names = list(_names_of(slot, roots, project, inputs.get(slot.name)))
        keys = ((slot.kind, name) for name in names)
        if (owner := next((owners[key] for key in keys if key in owners), None)) is not None:
            told.setdefault(owner, {})[slot] = value
        else:
            change = Change(slot.kind, names[0], None, None, suspect=False, detail="changed")
            untold.append(Difference(change, {slot: value}))
    return [*(Difference(changes[n], told[n]) for n in sorted(told)), *untold]


def _key(change: Change) -> tuple[str, str]:
    if change.kind == "python" and change.name == "build":
        return PYTHON
    return change.kind, canonical_name(change.name) if change.kind == "package" else change.name


def _differing(good: Attempt, bad: Attempt) -> Iterator[tuple[Slot, Any]]:
    old, new = values_of(good), values_of(bad)
    roots = [{source.path for source in side.setup.sources} for side in (good, bad)]
    editable = {p.url for side in (good, bad) for p in side.setup.packages}
    lone = roots[0] ^ roots[1]
    for root in sorted(lone - editable):  # An editable one comes and goes with its package.
        yield Slot("file", f"{root}/"), root in roots[1] or None
    staged = {*good.setup.sandbox_variables, *bad.setup.sandbox_variables}
    for slot in sorted({*old, *new}):
        a, b = old.get(slot), new.get(slot)
        if slot.kind == "file":
            is_left_out = not _is_in_any(slot.name, roots[0] & roots[1])
        elif slot.kind == "input":  # A source's file is one slot, though it is read as well.
            file = Slot("file", slot.name)
            is_dotenv = any(item and item.settings for item in (a, b))
            is_left_out = (file in old or file in new) and not is_dotenv
        elif slot == ("argument", ORDER):
            is_left_out = [n for n in old[slot] if n in new[slot]] == [
                n for n in new[slot] if n in old[slot]
            ]
        else:
            is_left_out = slot.kind == "variable" and slot.name in staged
        if not is_left_out and essence(slot, a) != essence(slot, b):
            yield slot, b


def _is_in_any(path: str, folders: Iterable[str]) -> bool:
    return any(is_within(path, folder) for folder in folders)


def _names_of(
    slot: Slot, roots: Mapping[str, str], project: str, item: Input | None
) -> Iterator[str]:
    """The names that a slot's Change can have, the nearest first."""
    if slot.kind not in ("file", "input"):
        yield slot.name
        return
    for path in path_and_parents(slot.name.rstrip("/")):
        root = innermost(path, roots)
        if root is None or (slot.kind == "input" and is_within(path, project)):
            yield relative(path, project)
        else:
            yield f"{roots[root]}/{path[len(root) :].lstrip('/')}"
    if item and item.revision:
        yield item.revision.repository
