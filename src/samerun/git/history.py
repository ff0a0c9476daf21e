"""The commits between two states of a source or a git dependency, where a repository is at hand."""

import os
import re
from collections.abc import Iterator

from ..analysis.changes.pair import paired_sources
from ..model.change import Commit, History
from ..model.run import Attempt
from ..model.setup import canonical_name
from ..probes import git
from ..probes.command import ProbeError
from ..probes.python.distribution import path_of_url
from ..redaction.redactor import Redactor

MAX_COMMITS = 50


def find_histories(
    a: Attempt, b: Attempt, redactor: Redactor
) -> Iterator[tuple[History, str | None]]:
    """Each with the folder of the repository that had its commits, if one did."""
    for name, old, new, folders in _moves(a, b):
        if old != new and git.is_hash(old) and git.is_hash(new):
            yield _history(name, old, new, folders, redactor)


def _moves(a: Attempt, b: Attempt) -> Iterator[tuple[str, str, str, list[str | None]]]:
    for old, new in paired_sources(a, b):
        if old and new and old.commit and new.commit:
            yield new.name, old.commit, new.commit, [new.path, old.path]
    before = {canonical_name(package.name): package for package in a.setup.packages}
    for package in b.setup.packages:
        other = before.get(canonical_name(package.name))
        if other and other.commit and package.commit:
            folders = [path_of_url(side.url or "") for side in (package, other)]
            yield package.name, other.commit, package.commit, folders


def _history(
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
        return History(
            name, old, new, tuple(commits[:MAX_COMMITS]), len(commits) > MAX_COMMITS
        ), folder
    return History(name, old, new), None


def read_patch(history: History, folder: str, redactor: Redactor) -> str | None:
    prefixes = (f"--src-prefix=a/{history.name}/", f"--dst-prefix=b/{history.name}/")
    try:
        # Plumbing, which neither touches the index nor runs a user's diff programs.
        patch = git.query(folder, "diff-tree", "-r", "-p", *prefixes, history.a, history.b)
    except ProbeError:
        return None
    return redact_patch(patch, redactor)


def redact_patch(patch: str, redactor: Redactor) -> str:
    """One of git's, less its credential files and the secrets in the others."""
    parts = re.split(r"(?m)^(?=diff --git )", patch)
    shown = (
        part
        for part in parts
        if not redactor.is_credential_file(part.partition("\n")[0].rpartition(" b/")[2])
    )
    return redactor.text("".join(shown))
