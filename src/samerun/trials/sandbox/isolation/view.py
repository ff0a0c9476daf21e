"""A Trial's private view of the home folder and the caches: it reads them, and changes none.

Where the kernel allows it, the view is an overlay mount in the folder's own place. Elsewhere it is
a folder of links among the Trial's copies, to which HOME and the caches' variables are pointed.
What a link leads to cannot be written; a hook puts a copy in the link's place before a write.
"""

import contextlib
import os
import re
import stat
import subprocess
import sys
from collections.abc import Iterable, Mapping

from ....model.paths import is_within, path_and_parents, relative
from ....model.sandbox import FileSystemView
from ....probes.system_files import names_in, read_text
from ....record.files.collapse import outermost
from ...forking import in_place_of_command
from ..path_map import PathMap
from . import namespaces
from .caches import SHARED_MEMORY, CacheFolders


def build_view(
    caches: CacheFolders,
    output_folders: Mapping[str, Iterable[str]],
    derived: set[str],
    unknown: set[str],
    writable: Iterable[str],
    path_map: PathMap,
    folder: str,
    *,
    is_for_several_nodes: bool,
) -> FileSystemView:
    """Makes the view's files in `folder`, and returns what must be mounted or set to use it.

    The `derived` and `unknown` cache entries are hidden. The `writable` paths stay as they are.
    Each of the `output_folders` comes with the entries of it that are to be hidden.
    """
    # A variable that names a cache which is missing or hidden is given an empty one.
    moved = {n: p for n, p in caches.named.items() if p in unknown or not os.path.isdir(p)}
    roots = _roots_of(caches)
    refusal = _kernel_refusal(roots, f"{folder}/probe")
    # What one node writes to an overlay, no other would see.
    if is_for_several_nodes or not all(map(_is_users_own, roots)):
        refusal = refusal or namespaces.NO_OVERLAYS
    can_add = not is_for_several_nodes and refusal != namespaces.NO_NAMESPACES
    more = _further_roots(roots, output_folders, folder) if can_add else []
    left = _entries_within({*roots, *more}, output_folders) - unknown
    unknown = unknown | left
    hides_shared_memory = SHARED_MEMORY in unknown and refusal != namespaces.NO_NAMESPACES
    empty = (SHARED_MEMORY,) if hides_shared_memory else ()
    unknown = unknown - {SHARED_MEMORY}
    layers = _make_layers(more if refusal else [*roots, *more], folder)
    view = _overlay_view(layers, derived, unknown, writable)
    if refusal:
        moved = {**caches.named, **({"HOME": caches.home} if caches.home else {})}
        view = _with_links(view, caches, derived, unknown, path_map)._replace(
            has_namespaces=refusal == namespaces.NO_OVERLAYS,
            linked=tuple(map(path_map.copy_of, moved.values())),
        )
    for path in moved.values():
        with contextlib.suppress(FileExistsError):
            os.makedirs(path_map.copy_of(path))
    return view._replace(
        empty=empty,
        hidden_outputs=tuple(sorted(left)),
        places={
            **{root: f"{own}/upper" for root, own in view.overlays.items()},
            **{path: path_map.copy_of(path) for path in moved.values()},
        },
        variables={name: path_map.copy_of(path) for name, path in moved.items()},
        hidden={
            **view.hidden,
            **{path: path_map.copy_of(path) for path in unknown.intersection(moved.values())},
            **dict.fromkeys(empty, f"{folder}/gone"),
        },
    )


def _roots_of(caches: CacheFolders) -> list[str]:
    places = (caches.home, *caches.in_home, *caches.named.values(), *caches.datasets)
    return outermost({os.path.realpath(p) for p in places if p and os.path.isdir(p)})


def _entries_within(roots: set[str], folders: Mapping[str, Iterable[str]]) -> set[str]:
    return {
        path
        for one, entries in folders.items()
        if not roots.isdisjoint(path_and_parents(os.path.realpath(one)))
        for path in entries
    }


def _with_links(
    view: FileSystemView,
    caches: CacheFolders,
    derived: set[str],
    unknown: set[str],
    path_map: PathMap,
) -> FileSystemView:
    """Makes the folders of links that stand in for the caches' overlays."""
    # To hide a file takes a link to each beside it, so a data set waits until it is opened.
    later = {path for path in derived if os.path.dirname(path) not in caches.datasets}
    _link_view(caches, (derived - later) | unknown, path_map)
    return view._replace(
        unlinked=tuple(map(path_map.copy_of, later)),
        hidden={**{path: path_map.copy_of(path) for path in unknown}, **view.hidden},
    )


def _further_roots(roots: list[str], output_folders: Iterable[str], folder: str) -> list[str]:
    """Those that take an overlay of their own. No variable leads there, so links cannot serve."""
    outer = outermost({*roots, *map(os.path.realpath, output_folders)})
    return [
        root
        for number, root in enumerate(outer)
        if not any(is_within(one, root) for one in roots)
        if not _kernel_refusal([root], f"{folder}/probe-{number}")
    ]


def _kernel_refusal(roots: list[str], folder: str) -> int:
    """`NO_NAMESPACES`, `NO_OVERLAYS` or 0. A child process tries, since that cannot be undone."""
    if sys.platform != "linux" or os.environ.get("SAMERUN_NAMESPACES") == "off":
        return namespaces.NO_NAMESPACES
    pairs = [path for pair in _make_layers(roots, folder).items() for path in pair]
    code = subprocess.run(
        [sys.executable, "-I", "-S", namespaces.__file__, *pairs],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
        preexec_fn=in_place_of_command(
            lambda: sys.exit(namespaces.probe(*pairs)), "samerun-probe", {}
        ),
    )
    if code.returncode not in (0, namespaces.NO_OVERLAYS):
        return namespaces.NO_NAMESPACES
    return code.returncode or (namespaces.NO_OVERLAYS if _have_mounts(roots) else 0)


def _have_mounts(roots: list[str]) -> bool:
    """An overlay would hide the mounts beneath it."""
    lines = read_text("/proc/self/mountinfo", 2**24).splitlines()
    mounts = (re.sub(r"\\(\d{3})", lambda m: chr(int(m[1], 8)), x.split()[4]) for x in lines)
    above = {folder for mount in mounts for folder in path_and_parents(mount.rpartition("/")[0])}
    return not above.isdisjoint(roots)


def _is_users_own(folder: str) -> bool:
    """An overlay cannot copy up what is another user's or group's."""
    found = os.stat(folder)
    return (found.st_uid, found.st_gid) == (os.geteuid(), os.getegid())


def _make_layers(roots: list[str], folder: str) -> dict[str, str]:
    overlays = {root: f"{folder}/{number}" for number, root in enumerate(roots)}
    for own in overlays.values():
        os.makedirs(f"{own}/upper", 0o700)
        os.mkdir(f"{own}/work")
    return overlays


def upper_place(path: str, overlays: dict[str, str]) -> str | None:
    """Where a file must lie for an overlay to show it at `path`; None if no overlay covers that."""
    real = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    root = next((root for root in overlays if is_within(real, root) and real != root), None)
    return f"{overlays[root]}/upper/{relative(real, root)}" if root else None


def _overlay_view(
    overlays: dict[str, str], derived: set[str], unknown: set[str], writable: Iterable[str]
) -> FileSystemView:
    for place in filter(None, (upper_place(p, overlays) for p in outermost(derived | unknown))):
        with contextlib.suppress(FileExistsError, NotADirectoryError):  # Reached by two links.
            os.makedirs(os.path.dirname(place), exist_ok=True)
            os.mknod(place, stat.S_IFCHR, 0)  # A whiteout: the overlay shows nothing there.
    real = {os.path.realpath(path) for path in writable if os.path.exists(path)}
    overlays = {
        root: own for root, own in overlays.items() if real.isdisjoint(path_and_parents(root))
    }
    covered = [
        path for path in outermost(real) if not overlays.keys().isdisjoint(path_and_parents(path))
    ]
    hidden = {path: anew for path in unknown if (anew := upper_place(path, overlays))}
    return FileSystemView(True, overlays, {path: path for path in covered}, hidden=hidden)


def _link_view(caches: CacheFolders, hidden: set[str], path_map: PathMap) -> None:
    """Builds a view from links. Only caches and the parents of hidden entries are real folders."""
    own = {*filter(None, [caches.home]), *caches.named.values(), *caches.in_home}
    ends = (*own, *caches.with_locks(), *map(os.path.dirname, (*hidden, *path_map.moved)))
    on_the_way = {folder for path in ends for folder in path_and_parents(path)}
    # The copies of the places that it writes to are as the checkout has left them.
    outputs = (path for path in path_map.outputs if not caches.contains(path))
    unlinked = {*hidden, *path_map.moved, *(f for path in outputs for f in path_and_parents(path))}
    waiting = outermost(own)
    while waiting:
        folder = waiting.pop()
        copy = path_map.copy_of(folder)
        # The Trial has these in another way: as a source, an environment or a link to an input.
        is_taken = (
            folder in path_map.sources or folder in path_map.moved or folder == path_map.prefix
        )
        if is_taken or folder in hidden or os.path.realpath(copy) != copy or os.path.isfile(copy):
            continue
        os.makedirs(copy, exist_ok=True)
        for name in names_in(folder):
            path, is_there = f"{folder}/{name}", os.path.lexists(f"{copy}/{name}")
            if (is_there or path in on_the_way) and os.path.isdir(path):
                waiting.append(path)
            elif not is_there and path not in unlinked:
                os.symlink(path, f"{copy}/{name}")


def unfilled_hidden_entries(view: FileSystemView) -> dict[str, bool]:
    """The hidden entries that a finished Trial left empty, and whether it made their folder."""
    return {
        path: os.path.isdir(place) and place not in view.variables.values()
        for path, place in view.hidden.items()
        if not _has_content(place)
    }


def _has_content(place: str) -> bool:
    files = (f"{folder}/{name}" for folder, _, names in os.walk(place) for name in names)
    return any(os.path.isfile(path) and os.path.getsize(path) for path in (place, *files))
