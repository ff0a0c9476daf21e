"""The commits between two states of a source or a git dependency, if its repository is here."""

import os
import re
from collections.abc import Iterator

from ..analysis.changes.relocation import paired_sources
from ..model.change import Commit, History
from ..model.setup import Setup, canonical_name, packages_by_name
from ..probes import git
from ..probes.command import ProbeError
from ..probes.python.distribution import path_of_url
from ..redaction.redactor import Redactor

MAX_COMMITS = 50


def find_histories(a: Setup, b: Setup, redactor: Redactor) -> Iterator[tuple[History, str | None]]:
    """Each history that moved, with the folder of the repository that has its commits, if any."""
    for name, old, new, folders in _commit_pairs(a, b):
        if old != new and git.is_hash(old) and git.is_hash(new):
            yield _read_history(name, old, new, folders, redactor)


def _commit_pairs(a: Setup, b: Setup) -> Iterator[tuple[str, str, str, list[str | None]]]:
    """The name, both commits and the possible folders of each source and git package."""
    for old, new in paired_sources(a, b):
        if old and new and old.commit and new.commit:
            yield new.name, old.commit, new.commit, [new.path, old.path]
    before = packages_by_name(a.packages)
    for package in b.packages:
        other = before.get(canonical_name(package.name))
        if other and other.commit and package.commit:
            folders = [path_of_url(side.url or "") for side in (package, other)]
            yield package.name, other.commit, package.commit, folders


def _read_history(
    name: str, old: str, new: str, folders: list[str | None], redactor: Redactor
) -> tuple[History, str | None]:
    for folder in filter(os.path.isdir, map(os.path.expanduser, filter(None, folders))):
        try:
            limit = f"--max-count={MAX_COMMITS + 1}"
            commits = [
                Commit(commit, redactor.text(subject), undone)
                for undone, span in ((False, f"{old}..{new}"), (True, f"{new}..{old}"))
                for commit, subject in git.log(folder, limit, span, "--")
            ]
        except ProbeError:
            continue
        has_more = len(commits) > MAX_COMMITS
        return History(name, old, new, tuple(commits[:MAX_COMMITS]), has_more), folder
    return History(name, old, new), None


def read_patch(history: History, folder: str, redactor: Redactor) -> str | None:
    try:
        patch = git.query(folder, *patch_arguments(history.a, history.b, history.name))
    except ProbeError:
        return None
    return redact_patch(patch, redactor)


def patch_arguments(a: str, b: str, name: str) -> tuple[str, ...]:
    """The git command for the patch between two commits, with `name/` before each path."""
    # Unlike `git diff`, it neither touches the index nor runs the user's diff programs.
    return "diff-tree", "-r", "-p", f"--src-prefix=a/{name}/", f"--dst-prefix=b/{name}/", a, b


def redact_patch(patch: str, redactor: Redactor) -> str:
    """A patch from git without its credential files, and with other files' secrets masked."""
    parts = re.split(r"(?m)^(?=diff --git )", patch)
    shown = (
        part
        for part in parts
        if not redactor.is_credential_file(part.partition("\n")[0].rpartition(" b/")[2])
    )
    return redactor.text("".join(shown))
