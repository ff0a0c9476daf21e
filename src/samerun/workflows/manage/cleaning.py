"""`rm` and `prune`. Each first makes a plan, which is carried out once the user agrees."""

import os
import time
import typing
from collections.abc import Iterable

from ...model.errors import SamerunError
from ...model.named_tuple import NamedTuple
from ...probes.project import find_store
from ...runs.open import read_run
from ...store import catalog, cleaning
from ...store.cache import workspace
from ...store.cache.index import cache_folder, index_folder
from ...store.store import Store


class RunToRemove(NamedTuple):
    folder: str
    name: str | None
    #: `unreadable` for a run that is damaged or of a newer format.
    status: str
    size_bytes: int

    @property
    def id(self) -> str:
        return os.path.basename(self.folder)


class PrunePlan(NamedTuple):
    store: Store
    garbage: cleaning.Garbage
    #: Files that were used after this time are kept.
    before: float
    #: Folders of the cache that no process is using, each with whether it is complete.
    workspaces: list[tuple[str, bool]]
    workspace_bytes: int


def plan_removal(references: Iterable[str]) -> list[RunToRemove]:
    """The runs that the references mean. Raises if one is unknown, ambiguous or running."""
    store, runs = find_store(), {}
    for reference in references:
        folder = catalog.find_run(store, reference, strict=True)
        if os.path.realpath(os.path.dirname(folder)) != os.path.realpath(store.runs):
            raise SamerunError(
                f"{reference} is outside the store {store.path}, so nothing was removed"
            )
        try:
            run = read_run(folder, with_files=False).run
            name, status = run.info.name, str(run.last.ending.status)
        except SamerunError:
            name, status = None, "unreadable"
        if status == "running":
            raise SamerunError(f"run {os.path.basename(folder)} is still running; stop it first")
        runs[folder] = RunToRemove(folder, name, status, cleaning.size_of(folder))
    return list(runs.values())


def remove_runs(runs: Iterable[RunToRemove]) -> None:
    for run in runs:
        cleaning.remove(run.folder)


def plan_pruning(spare_s: float, *, environments: bool) -> PrunePlan:
    """What no run needs, except for files that were used in the last `spare_s` seconds.

    A run that is starting has saved files that it has not listed yet.
    """
    store, before = find_store(), time.time() - spare_s
    unused = [
        (folder, stamped)
        for kind in (typing.get_args(workspace.WorkspaceKind) if cache_folder() else ())
        for stamped in {False, environments}
        for folder in workspace.unused(kind, stamped=stamped)
    ]
    size_bytes = sum(cleaning.size_of(folder) for folder, _ in unused)
    garbage = cleaning.find_garbage(store, before)
    if environments and (indexes := index_folder()) and os.path.isdir(indexes):
        size = garbage.size_bytes + cleaning.size_of(indexes)
        garbage = garbage._replace(leftovers=[*garbage.leftovers, indexes], size_bytes=size)
    return PrunePlan(
        store=store, garbage=garbage, before=before, workspaces=unused, workspace_bytes=size_bytes
    )


def prune(plan: PrunePlan) -> None:
    cleaning.collect(plan.store, plan.garbage, plan.before)
    for folder, stamped in plan.workspaces:
        workspace.remove_unless_held(folder, stamped=stamped)
