"""Parses a ref on the command line, such as `main`, `origin:main` or `OWNER/REPO:BRANCH`."""

import posixpath
import re
from collections.abc import Mapping

from ..model.errors import SamerunError
from ..model.named_tuple import NamedTuple

WORKING_TREE = "."


class Ref(NamedTuple):
    #: A branch, tag or commit, or `WORKING_TREE`.
    name: str
    #: The repository to fetch it from; None for the user's own. It may hold credentials.
    url: str | None = None
    is_fork: bool = False


def parse_ref(text: str, remotes: Mapping[str, str]) -> Ref:
    """`remotes` has the URL of each remote, by its name."""
    place, colon, name = text.rpartition(":")
    if not name or name.startswith(("-", "+", "//")) or (colon and not place):
        raise SamerunError(f"{text!r} is not a ref; use BRANCH, REMOTE:BRANCH or OWNER/REPO:BRANCH")
    if not colon:
        return Ref(name)
    if place in remotes:
        return Ref(name, remotes[place])
    if re.fullmatch(r"\w[\w.-]*(/[\w.-]+)+", place) and ".." not in place.split("/"):
        if "origin" not in remotes:
            raise SamerunError(f"{text}: there is no remote `origin` to tell which host that is on")
        url = _fork_url(remotes["origin"], place)
    elif re.search(r"://|@.*:|^\.{0,2}/", place):
        url = place
    else:
        known = f"there are {', '.join(remotes)}" if remotes else "there are none"
        raise SamerunError(
            f"{text}: no remote is named {place}; {known}. A fork is OWNER/REPO:BRANCH"
        )
    return Ref(name, url, is_fork=_normalized(url) != _normalized(remotes.get("origin", "")))


def _normalized(url: str) -> str:
    return url.rstrip("/").removesuffix(".git")


def _split_url(url: str) -> tuple[str, str]:
    """Splits a URL before its path: after `https://host/` or `git@host:`, or at its start."""
    found = re.match(r"(?!file:)\w[\w+.-]*://[^/]*/|file://|[^/:]+:", url)
    return (found[0], url[found.end() :]) if found else ("", url)


def _fork_url(origin: str, repository: str) -> str:
    host, path = _split_url(_normalized(origin))
    above = path.split("/")[: -max(repository.count("/") + 1, 2)]
    # On a host, more than two parts are nested groups, unless the path is a file system's.
    above = above if path.startswith(("/", "~")) or not host else []
    suffix = ".git" if origin.rstrip("/").endswith(".git") else ""
    return host + "/".join((*above, repository)) + suffix


def submodule_url(url: str, parent: str) -> str:
    """Resolves a submodule's URL, which is relative to its `parent`'s if it begins with a dot."""
    if not url.startswith(("./", "../")):
        return url
    host, path = _split_url(parent)
    return host + posixpath.normpath(posixpath.join(path, url))
