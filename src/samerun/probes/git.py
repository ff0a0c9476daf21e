"""Starts git, and reads what git knows about a folder.

`run_git` is the only function in samerun that starts git. The queries that are built on it here
leave the repository untouched.
"""

import os
import subprocess
import time
from collections.abc import Mapping, Sequence

from ..model.named_tuple import NamedTuple
from ..model.paths import path_and_parents
from .command import CommandTimeoutError, ProbeError, run_command

#: These name one repository, as they do inside a hook, and would mislead git about all others.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
#: Git speaks English, asks for no password, and does not rewrite the index just to refresh it.
_VARIABLES = {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
#: They override all other settings: git starts no hook, file monitor or garbage collection.
_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=", "gc.auto=0")
#: Options of `git log` that override the user's settings.
_PLAIN_LOG = ("--no-show-signature", "--no-color", "--encoding=UTF-8")
SUBMODULE_MODE = "160000"

#: After a query has timed out, others fail at once for this long, so that a run waits only once.
_PAUSE_S = 300
#: When each timeout happened.
_timeouts: list[tuple[float, CommandTimeoutError]] = []
os.register_at_fork(after_in_child=_timeouts.clear)


class Head(NamedTuple):
    """What is checked out. Before the first commit, there is only a branch."""

    commit: str | None
    branch: str | None
    subject: str = ""


def run_git(
    folder: str,
    *arguments: str,
    stdin: bytes = b"",
    exit_codes: tuple[int, ...] = (0,),
    settings: Sequence[str] = (),
    variables: Mapping[str, str] = {},
    limit_s: float | None = None,
    may_fetch: bool = False,
    stderr: int = subprocess.PIPE,
) -> bytes:
    """Runs git in `folder` and returns its output. It fails as `run_command` does.

    Each of the `settings` is a `key=value` for `git -c`. Only with `may_fetch` does a partial clone
    download the objects that it lacks.
    """
    options = [word for setting in (*settings, *_SETTINGS) for word in ("-c", setting)]
    inherited = {k: v for k, v in os.environ.items() if k not in _REPOSITORY_VARIABLES}
    if not may_fetch:
        inherited["GIT_NO_LAZY_FETCH"] = "1"
    return run_command(
        ["git", "-C", folder, *options, *arguments],
        variables={**inherited, **_VARIABLES, **variables},
        stdin=stdin,
        exit_codes=exit_codes,
        limit_s=limit_s,
        stderr=stderr,
    )


def query(
    folder: str, *arguments: str, stdin: bytes = b"", exit_codes: tuple[int, ...] = (0,)
) -> str:
    """Runs a git command that only reads, within a probe's time limit, and returns its text."""
    if _timeouts and time.monotonic() < _timeouts[-1][0] + _PAUSE_S:
        raise _timeouts[-1][1]
    try:
        return os.fsdecode(run_git(folder, *arguments, stdin=stdin, exit_codes=exit_codes))
    except CommandTimeoutError as error:
        _timeouts.append((time.monotonic(), error))
        raise


def top_level(folder: str) -> str | None:
    """The top of the work tree that holds `folder`. Git is not started for this.

    So it also works without git, and in a repository that `safe.directory` makes git refuse.
    """
    for parent in (*path_and_parents(folder), "/"):
        marker = os.path.join(parent, ".git")
        if os.path.isfile(marker) or os.path.isfile(os.path.join(marker, "HEAD")):
            return parent
    return None


def common_folder(root: str) -> str | None:
    """The `.git` folder that all worktrees share. See gitrepository-layout(5)."""
    own = _git_folder(root)
    common = os.path.realpath(_read_path_file(own, "commondir") or own)
    return common if os.path.lexists(os.path.join(common, "HEAD")) else None


def main_checkout(root: str) -> str | None:
    """For a linked worktree, the checkout that it belongs to; for any other folder, itself.

    A bare repository has none, and git does not record one whose `.git` folder lies elsewhere.
    """
    if (common := _read_path_file(_git_folder(root), "commondir")) is None:
        return root
    parent, name = os.path.split(os.path.realpath(common))
    return parent if name == ".git" else None


def _git_folder(root: str) -> str:
    return _read_path_file(root, ".git", b"gitdir:") or os.path.join(root, ".git")


def _read_path_file(folder: str, name: str, prefix: bytes = b"") -> str | None:
    """Reads a file of git's that holds one path, such as `commondir`."""
    try:
        with open(os.path.join(folder, name), "rb") as file:
            path = os.fsdecode(file.read().removeprefix(prefix).strip())
    except (OSError, ValueError):
        return None
    return None if "\0" in path else os.path.join(folder, path)


def exclude(common: str, pattern: str) -> None:
    """Makes git ignore a pattern in this clone alone."""
    os.makedirs(os.path.join(common, "info"), exist_ok=True)
    with open(os.path.join(common, "info", "exclude"), "a+b") as file:
        file.seek(0)
        text, line = file.read(), pattern.encode()
        if line not in text.splitlines():
            if text and not text.endswith(b"\n"):
                file.write(b"\n")
            file.write(line + b"\n")


def files_behind_status(folder: str, top: str) -> list[str]:
    """The index, and the attributes that apply to `folder` from outside it. Any may be missing."""
    above = [one for one in path_and_parents(os.path.dirname(folder)) if len(one) >= len(top)]
    attributes = [f"{one}/.gitattributes" for one in above]
    return [f"{_git_folder(top)}/index", f"{common_folder(top)}/info/attributes", *attributes]


def head(folder: str) -> Head:
    names = ("--decorate=full", "--decorate-refs=HEAD", "--decorate-refs=refs/heads/")
    options = (*_PLAIN_LOG, "--format=%H%n%D%n%s", "--ignore-missing")
    if not (found := query(folder, "log", "-1", *names, *options, "HEAD", "--")):
        branch = query(folder, "symbolic-ref", "--quiet", "HEAD", exit_codes=(0, 1))
        return Head(None, branch.strip().removeprefix("refs/heads/") or None)
    commit, refs, subject = found.split("\n")[:3]
    branch = refs.partition("HEAD -> refs/heads/")[2].partition(", ")[0]
    return Head(commit, branch or None, subject)


def changed_files(folder: str, top: str) -> list[str]:
    """The tracked paths below `folder` that differ from the commit, relative to `folder`."""
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=no")
    # Each submodule gets a query of its own, so only its commit matters here.
    lines = query(folder, "status", *options, "--ignore-submodules=dirty", "--", ".").split("\0")
    prefix = f"{os.path.relpath(folder, top)}/"
    return [line[3:].removeprefix(prefix) for line in lines[:-1]]


def listed_files(folder: str) -> tuple[list[str], list[str]]:
    """The paths in the index, deleted files and submodules included, and the untracked ones.

    An untracked folder ends in `/`, and `folder` itself is the empty path.
    """
    others = ("--others", "--directory", "--no-empty-directory", "--exclude-standard")
    entries = query(folder, "ls-files", "-z", "-t", "--cached", *others).split("\0")[:-1]
    # Each path has a letter before it. Those with `?` come first.
    count = next((n for n, entry in enumerate(entries) if entry[0] != "?"), len(entries))
    paths = [entry[2:] for entry in entries]
    untracked = [path.removeprefix("./") for path in paths[:count]]
    return _without_files_behind_links(folder, paths[count:]), untracked


def _without_files_behind_links(folder: str, files: list[str]) -> list[str]:
    """Where a link has taken a folder's place, git counts that folder's files as deleted."""
    parents = {path.rpartition("/")[0] for path in files}
    folders = {above for parent in parents for above in path_and_parents(parent)}
    links = tuple(f"{path}/" for path in folders if os.path.islink(f"{folder}/{path}"))
    return [path for path in files if not path.startswith(links)] if links else files


def ignored_paths(folder: str, paths: list[str]) -> set[str]:
    if not paths:
        return set()
    # The leading `./` keeps a name that starts with `:` from being read as pathspec magic.
    listing = os.fsencode("".join(f"./{path}\0" for path in paths))
    found = query(
        folder, "check-ignore", "--no-index", "-z", "--stdin", stdin=listing, exit_codes=(0, 1)
    )
    return {path[2:] for path in found.split("\0")[:-1]}


def is_hash(text: str) -> bool:
    """Whether it is a full commit hash. Other text from a file is not safe on a command line."""
    return 40 <= len(text) <= 64 and not text.strip("0123456789abcdef")


def read_config(folder: str, pattern: str, *source: str) -> dict[str, str]:
    """The settings whose keys match a regular expression. `source` are options of `git config`."""
    found = query(folder, "config", *source, "-z", "--get-regexp", pattern, exit_codes=(0, 1))
    return dict(entry.partition("\n")[::2] for entry in found.split("\0")[:-1])


def remote_urls(config: Mapping[str, str]) -> dict[str, str]:
    """The URL of each remote, by its name. A URL may hold credentials."""
    keys = (key for key in config if key.startswith("remote.") and key.endswith(".url"))
    return {key[len("remote.") : -len(".url")]: config[key] for key in keys}


def main_remote_url(config: Mapping[str, str]) -> str | None:
    """The URL of `origin`, else that of the first remote."""
    urls = remote_urls(config)
    return urls.get("origin") or next(iter(urls.values()), None)


def log(folder: str, *selection: str) -> list[tuple[str, str]]:
    """The hash and subject of each selected commit, newest first."""
    found = query(folder, "log", *_PLAIN_LOG, "-z", "--format=%H %s", *selection)
    return [entry.partition(" ")[::2] for entry in found.split("\0")[:-1]]


def may_be_pushed(folder: str, commit: str) -> bool:
    """False only if the repository has the commit, and no remote branch or tag contains it."""
    try:
        return bool(
            query(folder, "for-each-ref", f"--contains={commit}", "refs/remotes", "refs/tags")
        )
    except ProbeError:
        return True
