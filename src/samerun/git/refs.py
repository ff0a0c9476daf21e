"""What a ref on the command line means."""

import posixpath
import re
from collections.abc import Mapping
from typing import NamedTuple

from ..model.errors import SamerunError

WORKING_TREE = "."


class Ref(NamedTuple):
    #: A branch, tag or commit, or `WORKING_TREE`.
    name: str
    #: The repository to fetch it from; None for the user's own. It may hold credentials.
    url: str | None = None
    is_fork: bool = False


def parse_ref(text: str, remotes: Mapping[str, str]) -> Ref:
    """`remotes` has the address of each remote, by its name."""
    place, colon, name = text.rpartition(":")
    if not name or name.startswith(("-", "+", "//")) or (colon and not place):
        raise SamerunError(f"{text!r} is no ref; give BRANCH, REMOTE:BRANCH or OWNER/REPO:BRANCH")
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
    return Ref(name, url, is_fork=_plain(url) != _plain(remotes.get("origin", "")))


def _plain(url: str) -> str:
    return url.rstrip("/").removesuffix(".git")


def _split(url: str) -> tuple[str, str]:
    """The host, with all before it and the mark after it, and the path. A local one has no host."""
    found = re.match(r"(?!file:)\w[\w+.-]*://[^/]*/|file://|[^/:]+:", url)
    return (found[0], url[found.end() :]) if found else ("", url)


def _fork_url(origin: str, repository: str) -> str:
    host, path = _split(_plain(origin))
    above = path.split("/")[: -max(repository.count("/") + 1, 2)]
    # On a host, more than two parts are nested groups, unless the path is a file system's.
    above = above if path.startswith(("/", "~")) or not host else []
    return host + "/".join((*above, repository)) + ".git" * origin.rstrip("/").endswith(".git")


def submodule_url(url: str, parent: str) -> str:
    """One that begins with a dot is relative to the address of the repository that holds it."""
    if not url.startswith(("./", "../")):
        return url
    host, path = _split(parent)
    return host + posixpath.normpath(posixpath.join(path, url))
