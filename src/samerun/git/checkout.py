"""Checks a ref out into a repository of its own, which borrows the user's objects and settings.

The user's repository is only read. What must be fetched lands in the new one.
"""

import contextlib
import os
import shutil

from ..model.errors import SamerunError
from ..model.gap import Gap
from ..probes import git
from ..probes.command import ProbeError, run_command
from ..probes.system_files import names_in
from ..store.cache.workspace import remove_tree
from .refs import Ref, submodule_url

_USUAL_DEFAULTS = ("main", "master", "trunk", "develop")
#: They overrule the user's settings: no hook runs, and all the files are there.
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.sparseCheckout=false",
    "gc.auto=0",
    "core.fsmonitor=",
)
_TIME_LIMIT_S = 3600
_OWN_REFS = "refs/samerun/fetched"


def remote_urls(root: str) -> dict[str, str]:
    return {name: _from(root, url) for name, url in git.remote_urls(root).items()}


def _from(folder: str, url: str) -> str:
    """A relative path among addresses starts at the repository's top."""
    return url if ":" in url.partition("/")[0] else os.path.normpath(os.path.join(folder, url))


def resolve_commit(folder: str, name: str) -> str | None:
    with contextlib.suppress(ProbeError):
        return git.query(folder, "rev-parse", "--quiet", "--verify", f"{name}^{{commit}}").strip()
    return None


def default_branch(root: str) -> str:
    """What `origin` calls its default, else one with a usual name."""
    head = git.query(root, "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD", accept=(0, 1))
    names = [head.strip().removeprefix("refs/remotes/origin/"), *_USUAL_DEFAULTS]
    names += git.read_config(root, r"^init\.defaultbranch$").values()
    for name in filter(None, names):
        for prefix, spelled in (("heads", name), ("remotes", f"origin/{name}")):
            if resolve_commit(root, f"refs/{prefix}/{spelled}"):
                return spelled
    if not resolve_commit(root, "HEAD"):
        raise SamerunError("this repository has no commits, so there is nothing to compare with")
    fix = "as in --against origin:main" if _is_shallow(root) else "with --against REF"
    clone = "shallow clone" if _is_shallow(root) else "repository"
    raise SamerunError(f"this {clone} has no default branch; name the reference, {fix}")


def _is_shallow(root: str) -> bool:
    return git.query(root, "rev-parse", "--is-shallow-repository").strip() == "true"


def local_commit(root: str, name: str) -> str:
    """As with `git switch`, a branch that only `origin` has will do."""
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
    """A new repository in `folder` that sees the objects of the `original`, if there is one."""

    def __init__(self, folder: str, original: str | None) -> None:
        self.folder, self._original, self._options = folder, original, list[str]()
        os.makedirs(folder, exist_ok=True)
        if original is None:
            self._git("init", "--quiet", "--template=")
            return
        answer = git.query(original, "rev-parse", "--git-common-dir", "--show-object-format")
        common, hashing = answer.splitlines()
        common = os.path.join(original, common)
        self._git("init", "--quiet", "--template=", f"--object-format={hashing}")
        with open(f"{folder}/.git/objects/info/alternates", "wb") as file:
            file.write(os.fsencode(f"{common}/objects\n"))
        with contextlib.suppress(FileNotFoundError):
            shutil.copy(f"{common}/shallow", f"{folder}/.git/shallow")
        # Build backends work a version out from the tags.
        tags = git.query(original, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
        with open(f"{folder}/.git/packed-refs", "wb") as file:
            file.write(os.fsencode(tags))
        # By an option, so that credentials in those settings are not left for the side's code.
        self._options = ["-c", f"include.path={os.path.abspath(common)}/config"]

    def _git(self, *arguments: str) -> str:
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        variables = git.git_variables(GIT_TERMINAL_PROMPT="0")
        command = ["git", "-C", self.folder, *self._options, *settings, *arguments]
        return os.fsdecode(run_command(command, variables=variables, limit_s=_TIME_LIMIT_S))

    def fetch(self, url: str, name: str) -> str:
        """The commit of a branch, tag or hash there."""
        fetch = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--update-shallow")
        try:
            self._git(*fetch, "--", url, f"+{name}:{_OWN_REFS}/wanted")
        except ProbeError:
            if not all(letter in "0123456789abcdef" for letter in name):
                raise
            # A server gives no commit by a short hash, and some give none by any.
            self._git(*fetch, "--", url, f"+refs/heads/*:{_OWN_REFS}/heads/*")
        else:
            name = f"{_OWN_REFS}/wanted"
        if commit := resolve_commit(self.folder, name):
            return commit
        raise ProbeError("there is no such commit")

    def set_head(self, commit: str) -> None:
        """Make it the HEAD, and write no file."""
        self._git("update-ref", "--no-deref", "HEAD", commit)
        self._git("read-tree", "HEAD")

    def check_out(self, commit: str) -> None:
        self._git("checkout", "--quiet", "--force", "--no-recurse-submodules", "--detach", commit)

    def add_submodules(self, urls: list[str], gaps: list[Gap]) -> list[str]:
        """Check out those that have no files yet, and give their paths.

        Their relative addresses start from any of these `urls`. One that cannot be had is a gap,
        since it may be a private one that no run needs.
        """
        links, added = missing_submodules(self.folder), list[str]()
        declared = (
            git.read_config(self.folder, r"^submodule\.", "--file=.gitmodules") if links else {}
        )
        chosen = (
            git.read_config(self._original, r"^submodule\.") if links and self._original else {}
        )
        for key, path in declared.items():
            if key.endswith(".path") and path in links:
                url_key = f"{key.removesuffix('.path')}.url"
                known = (submodule_url(declared.get(url_key, ""), url) for url in urls)
                own = list(dict.fromkeys(filter(None, (chosen.get(url_key), *known))))
                try:
                    self._add_submodule(path, links[path], own, gaps)
                    added.append(path)
                except ProbeError as error:
                    remove_tree(os.path.join(self.folder, path))
                    gaps.append(Gap("source", f"submodule {path}", f"it is left out: {error}"))
        return added

    def _add_submodule(self, path: str, commit: str, urls: list[str], gaps: list[Gap]) -> None:
        original = self._original and os.path.join(self._original, path)
        is_at_hand = original and os.path.exists(f"{original}/.git")
        inner = SharedClone(os.path.join(self.folder, path), original if is_at_hand else None)
        errors = []
        for url in urls:
            try:
                if not resolve_commit(inner.folder, commit):
                    inner.fetch(url, commit)
            except ProbeError as error:
                errors.append(error)
        if not resolve_commit(inner.folder, commit):
            raise errors[0] if errors else ProbeError("it has no address")
        inner.check_out(commit)
        inner.add_submodules(urls, gaps)


def missing_submodules(folder: str) -> dict[str, str]:
    """The commit of each one that has no files, by its path."""
    if not os.path.exists(f"{folder}/.gitmodules"):
        return {}
    listing = (
        line.split("\t", 1) for line in git.query(folder, "ls-files", "-zs").split("\0")[:-1]
    )
    links = {path: entry.split()[1] for entry, path in listing if entry.startswith("160000")}
    return {path: commit for path, commit in links.items() if not names_in(f"{folder}/{path}")}


def check_out(root: str, ref: Ref, folder: str) -> SharedClone:
    commit = None if ref.url else local_commit(root, ref.name)
    repository = SharedClone(folder, root)
    repository.check_out(commit or repository.fetch(repository_urls(root, ref)[0], ref.name))
    return repository


def repository_urls(root: str, ref: Ref) -> list[str]:
    """Those by which the repository of a ref is known, its own first."""
    own = ref.url and _from(os.getcwd(), ref.url)
    return [*filter(None, (own, remote_urls(root).get("origin"))), root]
