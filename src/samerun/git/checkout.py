"""Checks a ref out into a repository of its own, which shares the user's objects and settings.

The user's repository is only read. What must be fetched goes into the new one.
"""

import contextlib
import os
import shutil

from ..model.errors import SamerunError
from ..model.gap import Gap
from ..model.progress import SILENT, Progress
from ..probes import git
from ..probes.command import ProbeError
from ..probes.system_files import names_in
from ..store.cache.workspace import remove_tree
from .progress import following_git
from .refs import Ref, submodule_url

_USUAL_BRANCHES = ("main", "master", "trunk", "develop")
_TIME_LIMIT_S = 3600
_FETCHED_REFS = "refs/samerun/fetched"


def remote_urls(root: str) -> dict[str, str]:
    urls = git.remote_urls(git.read_config(root, r"^remote\."))
    return {name: _absolute_url(root, url) for name, url in urls.items()}


def _absolute_url(folder: str, url: str) -> str:
    """A URL as it is, or a path made absolute from `folder`."""
    return url if ":" in url.partition("/")[0] else os.path.normpath(os.path.join(folder, url))


def resolve_commit(folder: str, name: str) -> str | None:
    with contextlib.suppress(ProbeError):
        return git.query(folder, "rev-parse", "--quiet", "--verify", f"{name}^{{commit}}").strip()
    return None


def default_branch(root: str) -> str:
    """The default branch of `origin`, else the first branch that has a usual name."""
    head = git.query(root, "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD", exit_codes=(0, 1))
    names = [head.strip().removeprefix("refs/remotes/origin/"), *_USUAL_BRANCHES]
    names += git.read_config(root, r"^init\.defaultbranch$").values()
    for name in filter(None, names):
        for prefix, spelling in (("heads", name), ("remotes", f"origin/{name}")):
            if resolve_commit(root, f"refs/{prefix}/{spelling}"):
                return spelling
    if not resolve_commit(root, "HEAD"):
        raise SamerunError("this repository has no commits, so there is nothing to compare with")
    if _is_shallow(root):
        raise SamerunError(
            "this shallow clone has no default branch; "
            "name the reference, as in --against origin:main"
        )
    raise SamerunError(
        "this repository has no default branch; name the reference, with --against REF"
    )


def _is_shallow(root: str) -> bool:
    return git.query(root, "rev-parse", "--is-shallow-repository").strip() == "true"


def local_commit(root: str, name: str) -> str:
    """The commit of a ref. As with `git switch`, a branch that only `origin` has will do."""
    if commit := resolve_commit(root, name) or resolve_commit(root, f"refs/remotes/origin/{name}"):
        return commit
    if _is_shallow(root):
        raise SamerunError(
            f"this clone is shallow, and lacks {name}; give origin:{name} to fetch it, "
            "or run `git fetch --unshallow`"
        )
    raise SamerunError(
        f"no branch, tag or commit {name}; for one that is not fetched, give origin:{name}"
    )


class SharedClone:
    """A new repository in `folder` that reads the objects of the `original`, if there is one.

    It is what `git clone --shared` makes, but with no branches and no remote.
    """

    def __init__(self, folder: str, original: str | None, progress: Progress = SILENT) -> None:
        self.folder, self._original, self._progress = folder, original, progress
        self._settings: tuple[str, ...] = ()
        os.makedirs(folder, exist_ok=True)
        if original is None:
            self._git("init", "--quiet", "--template=")
            return
        answer = git.query(original, "rev-parse", "--git-common-dir", "--show-object-format")
        common, object_format = answer.splitlines()
        common = os.path.join(original, common)
        # Whatever the user's default is: a reftable repository would not read `packed-refs`.
        init = ("init", "--quiet", "--template=", f"--object-format={object_format}")
        git.run_git(
            folder, *init, variables={"GIT_DEFAULT_REF_FORMAT": "files"}, limit_s=_TIME_LIMIT_S
        )
        with open(f"{folder}/.git/objects/info/alternates", "wb") as file:
            file.write(os.fsencode(f"{common}/objects\n"))
        with contextlib.suppress(FileNotFoundError):
            shutil.copy(f"{common}/shallow", f"{folder}/.git/shallow")
        # Build backends work a version out from the tags.
        tags = git.query(original, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
        with open(f"{folder}/.git/packed-refs", "wb") as file:
            file.write(os.fsencode(tags))
        # The user's settings may hold credentials. Passed on the command line, they are not left
        # in a file for the checked-out code to read.
        self._settings = (f"include.path={os.path.abspath(common)}/config",)

    def _git(self, *arguments: str) -> None:
        # All files are checked out, whatever the user's settings say.
        settings = (*self._settings, "core.sparseCheckout=false")
        with following_git(self._progress) as stderr:
            git.run_git(
                self.folder,
                *arguments,
                settings=settings,
                limit_s=_TIME_LIMIT_S,
                may_fetch=True,
                stderr=stderr,
            )

    def fetch(self, url: str, name: str) -> str:
        """Fetches a branch, tag or hash from the URL, and returns its commit."""
        fetch = ("fetch", "--progress", "--no-tags", "--no-recurse-submodules", "--update-shallow")
        try:
            self._git(*fetch, "--", url, f"+{name}:{_FETCHED_REFS}/wanted")
        except ProbeError:
            if not all(letter in "0123456789abcdef" for letter in name):
                raise
            # A server gives no commit by a short hash, and some give none by any.
            self._git(*fetch, "--", url, f"+refs/heads/*:{_FETCHED_REFS}/heads/*")
        else:
            name = f"{_FETCHED_REFS}/wanted"
        if commit := resolve_commit(self.folder, name):
            return commit
        raise ProbeError("there is no such commit")

    def set_head(self, commit: str) -> None:
        """Points HEAD and the index at the commit, and writes no file of the work tree."""
        self._git("update-ref", "--no-deref", "HEAD", commit)
        self._git("read-tree", "HEAD")

    def check_out(self, commit: str) -> None:
        options = ("--quiet", "--progress", "--force", "--no-recurse-submodules")
        self._git("checkout", *options, "--detach", commit)

    def add_submodules(self, urls: list[str], gaps: list[Gap]) -> list[str]:
        """Checks out the submodules that have no files yet, and returns their paths.

        A relative submodule URL is tried from each of the `urls`. A submodule that cannot be
        fetched is only a gap, since it may be a private one that no run needs.
        """
        if not (commits := missing_submodules(self.folder)):
            return []
        declared = git.read_config(self.folder, r"^submodule\.", "--file=.gitmodules")
        configured = git.read_config(self._original, r"^submodule\.") if self._original else {}
        added = []
        for key, path in declared.items():
            if key.endswith(".path") and path in commits:
                url_key = f"{key.removesuffix('.path')}.url"
                resolved = (submodule_url(declared.get(url_key, ""), url) for url in urls)
                own_urls = list(dict.fromkeys(filter(None, (configured.get(url_key), *resolved))))
                try:
                    self._add_submodule(path, commits[path], own_urls, gaps)
                    added.append(path)
                except ProbeError as error:
                    remove_tree(os.path.join(self.folder, path))
                    gaps.append(Gap("source", f"submodule {path}", f"it is left out: {error}"))
        return added

    def _add_submodule(self, path: str, commit: str, urls: list[str], gaps: list[Gap]) -> None:
        original = os.path.join(self._original, path) if self._original else None
        is_checked_out = original and os.path.exists(f"{original}/.git")
        inner = SharedClone(
            os.path.join(self.folder, path), original if is_checked_out else None, self._progress
        )
        errors = []
        for url in urls:
            try:
                if not resolve_commit(inner.folder, commit):
                    inner.fetch(url, commit)
            except ProbeError as error:
                errors.append(error)
        if not resolve_commit(inner.folder, commit):
            raise errors[0] if errors else ProbeError("it has no URL")
        inner.check_out(commit)
        inner.add_submodules(urls, gaps)


def missing_submodules(folder: str) -> dict[str, str]:
    """The commit of each submodule that has no files, by its path."""
    if not os.path.exists(f"{folder}/.gitmodules"):
        return {}
    commits = {}
    for line in git.query(folder, "ls-files", "-zs").split("\0")[:-1]:
        entry, path = line.split("\t", 1)
        if entry.startswith(git.SUBMODULE_MODE) and not names_in(f"{folder}/{path}"):
            commits[path] = entry.split()[1]
    return commits


def check_out(root: str, ref: Ref, folder: str, progress: Progress = SILENT) -> SharedClone:
    commit = None if ref.url else local_commit(root, ref.name)
    repository = SharedClone(folder, root, progress)
    repository.check_out(commit or repository.fetch(repository_urls(root, ref)[0], ref.name))
    return repository


def repository_urls(root: str, ref: Ref) -> list[str]:
    """The URLs and paths by which the repository of a ref is known, the ref's own first."""
    own = _absolute_url(os.getcwd(), ref.url) if ref.url else None
    return [*filter(None, (own, remote_urls(root).get("origin"))), root]
