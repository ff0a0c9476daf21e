"""Which files of a folder belong to its source, found in bounded time."""

import os
import time
from collections.abc import Callable, Iterator

from ..model.errors import reason
from ..model.gap import Gap
from ..model.manifest import hash_bytes
from ..model.paths import ENVIRONMENT_MARKERS, is_code, is_within
from ..probes import git
from ..probes.command import ProbeError
from ..store.cache.index import CacheIndex
from .stamps import Stamp, Stamps

#: An untracked folder that weighs more than this is left out whole. Code weighs little.
MAX_WEIGHT = 20_000
MAX_DEPTH = 200
_CODE_WEIGHT, _DATA_WEIGHT = 1, 10
#: A folder that was left out still weighs on its parent, or a thousand of them would all be read.
_LEFT_OUT_WEIGHT = MAX_WEIGHT // 8

_CACHES = frozenset(
    {
        *(".git", ".hg", ".svn", ".samerun", "__pycache__", "node_modules", ".DS_Store", ".tox"),
        *(".ipynb_checkpoints", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis"),
        "site-packages",
    }
)
_BYTECODE = "__pycache__/"


class FileListing:
    """A source's files, relative to its folder. `no_git` says why git could not list them."""

    def __init__(self, no_git: str | None = None) -> None:
        self.no_git = no_git
        self.head: git.Head | None = None
        self.config: dict[str, str] = {}
        #: Of the tracked files, by the prefix of their repository: empty, or that of a submodule.
        self.stamps: dict[str, Stamps] = {}
        self.untracked: list[str] = []
        #: Tracked paths that differ from the commit.
        self.changed: list[str] = []
        self.submodules: dict[str, str] = {}
        #: Untracked folders, and why each was not listed.
        self.left_out: dict[str, str] = {}

    def tracked(self) -> Iterator[tuple[str, Stamp]]:
        """Without bytecode and virtual environments."""
        for prefix, stamps in self.stamps.items():
            markers = (path for path in stamps.paths if path.endswith("/pyvenv.cfg"))
            environments = tuple(path.removesuffix("pyvenv.cfg") for path in markers)
            for path, stamp in stamps:
                if not path.startswith(environments) and _BYTECODE not in path:
                    yield prefix + path, stamp


def list_files(root: str, is_excluded: Callable[[str], bool], *, may_cache: bool) -> FileListing:
    """List a source by git's rules where git can help, else by walking it.

    `is_excluded` is given the absolute path of each untracked file and folder.
    """
    listing, walker = FileListing(), _Walker(root, is_excluded)
    try:
        top = git.top_level(root)
        if top is None:
            raise ProbeError("it is not in a git repository")
        if top != root and git.ignored_paths(top, [os.path.relpath(root, top)]):
            raise ProbeError("git ignores it")
        listing.config = git.read_config(root, ".")
        listing.head = _add_repository(listing, walker, "", top, may_cache)
    except ProbeError as error:
        listing = FileListing(no_git=reason(error))
        if _is_home_or_temporary(root):
            listing.untracked = [e.name for e in _entries(root) if is_code(e.name) and e.is_file()]
            listing.left_out[""] = "it is no project's own folder, so only code is taken from it"
        else:
            walker.walk([""], listing.untracked, listing.left_out, hidden=False)
    return listing


def left_out_gaps(name: str, listing: FileListing) -> list[Gap]:
    return [
        Gap("source", f"files in {name}/{path}", f"not saved unless the run used them: {why}")
        for path, why in listing.left_out.items()
    ]


def _add_repository(
    listing: FileListing, walker: "_Walker", prefix: str, top: str, may_cache: bool
) -> git.Head:
    folder = os.path.normpath(os.path.join(walker.root, prefix))
    began_ns, index = time.time_ns(), Stamps(top, git.files_behind_status(folder, top))
    head, (tracked, untracked) = git.head(folder), git.listed_files(folder)
    listing.stamps[prefix] = stamps = Stamps(folder, tracked)
    for path in stamps.folders():
        if not os.path.exists(os.path.join(inner := os.path.join(folder, path), ".git")):
            untracked.append(f"{path}/")  # Git does not list a folder in a tracked path's place.
        elif commit := _add_repository(listing, walker, f"{prefix}{path}/", inner, may_cache)[0]:
            listing.submodules[prefix + path] = commit

    # `git status` would look at every file again. Its answer holds while all of this is the same.
    depends_on = (head.commit, index.digest, stamps.digest, listing.submodules, listing.config)
    cache, state = CacheIndex("changed-files-1", folder), hash_bytes(ascii(depends_on).encode())
    if (changed := cache.load().get(state)) is None:
        changed = git.changed_files(folder, top)
        if may_cache and index.are_settled(began_ns) and stamps.are_settled(began_ns):
            cache.save({state: changed})
    listing.changed += [prefix + path for path in changed if _BYTECODE not in path]

    files: list[str] = []
    left_out: dict[str, str] = {}
    walker.walk([prefix + path for path in untracked], files, left_out, hidden=True)
    found = [path.removeprefix(prefix) for path in (*files, *left_out) if path != prefix]
    ignored = {prefix + path for path in git.ignored_paths(folder, found)}
    listing.untracked += [path for path in files if path not in ignored]
    listing.left_out.update({path: why for path, why in left_out.items() if path not in ignored})
    return head


def _is_home_or_temporary(folder: str) -> bool:
    """The home folder, one above it, or the temporary folder."""
    home = os.path.realpath(os.path.expanduser("~"))
    scratch = os.path.realpath(os.environ.get("TMPDIR") or "/tmp")
    return is_within(home, folder) or folder in (scratch, "/tmp")


def _entries(folder: str) -> list[os.DirEntry[str]]:
    """A folder's entries; of a very large one, only enough to show that it is too heavy."""
    try:
        with os.scandir(folder) as entries:
            found = [entry for _, entry in zip(range(MAX_WEIGHT + 1), entries, strict=False)]
    except OSError:
        return []
    return sorted(found, key=lambda entry: entry.name)


class _Walker:
    """Lists untracked files. Its choices depend on content only, so equal trees list equally."""

    def __init__(self, root: str, is_excluded: Callable[[str], bool]) -> None:
        self.root = root
        self._is_excluded = is_excluded

    def walk(
        self, starts: list[str], files: list[str], left_out: dict[str, str], *, hidden: bool
    ) -> None:
        """Add what lies at `starts`, where a folder ends in `/` and the root is the empty path."""
        if starts == [""]:
            starts = self._children("", hidden)
        loose = [path for path in starts if not path.endswith("/")]
        if sum(map(_weight, loose)) > MAX_WEIGHT:
            left_out[""] = "there are too many untracked files that are not code"
            loose = [path for path in loose if is_code(path)]
        files += filter(self._wanted, loose)
        weight = 0
        for folder in (path for path in starts if path.endswith("/") and self._wanted(path)):
            if weight > 4 * MAX_WEIGHT:
                left_out[""] = f"there are too many untracked files; the listing ends at {folder}"
                break
            weight += self._folder(folder, files, left_out, hidden)

    def _wanted(self, path: str) -> bool:
        path = path.rstrip("/")
        name = path.rpartition("/")[2]
        return not (
            name in _CACHES
            or name.endswith((".pyc", ".egg-info"))
            or self._is_excluded(os.path.join(self.root, path))
        )

    def _children(self, folder: str, hidden: bool) -> list[str]:
        children = []
        for entry in _entries(os.path.join(self.root, folder)):
            if not entry.is_dir(follow_symlinks=False):
                children.append(folder + entry.name)
            elif hidden or not entry.name.startswith("."):
                children.append(f"{folder}{entry.name}/")
        return children

    def _folder(self, folder: str, files: list[str], left_out: dict[str, str], hidden: bool) -> int:
        """Add a folder's files unless it is too heavy, and return its weight."""
        path = os.path.join(self.root, folder)
        if any(os.path.exists(path + mark) for mark in ENVIRONMENT_MARKERS):
            return 0
        if not os.access(path, os.R_OK | os.X_OK):
            left_out[folder] = "it cannot be read"
            return 0
        if folder.count("/") > MAX_DEPTH:
            left_out[folder] = f"it is nested over {MAX_DEPTH} deep"
            return 0
        found: list[str] = []
        skipped: dict[str, str] = {}
        children = self._children(folder, hidden)
        weight = sum(map(_weight, children))
        for child in children:
            if weight > MAX_WEIGHT:
                break
            if not self._wanted(child):
                continue
            if child.endswith("/"):
                weight += self._folder(child, found, skipped, hidden)
            else:
                found.append(child)
        if weight > MAX_WEIGHT:
            left_out[folder] = "it is untracked and holds too many files"
            return _LEFT_OUT_WEIGHT
        files += found
        left_out.update(skipped)
        return weight


def _weight(path: str) -> int:
    return _CODE_WEIGHT if is_code(path) or path.endswith("/") else _DATA_WEIGHT
