"""Shows a side's Trials the files that the suite's `prepare` wrote to its home and caches."""

import os
import stat
from collections.abc import Mapping

from ....model.paths import innermost, path_and_parents
from ....model.sandbox import FileSystemView, SandboxSpec
from ....record.hooks.sandbox.copy_up import copy_up

#: With it, an overlay shows nothing of the user's folder of the same name.
_OPAQUE = "user.overlay.opaque"


def written_files(view: FileSystemView, sandbox: SandboxSpec) -> dict[str, str]:
    """The real location of each file that a Trial wrote, by the path that the Trial used."""
    found, own = {}, {sandbox.prefix, *(sandbox.copy_of(source.path) for source in sandbox.sources)}
    for root, place in view.places.items():
        for folder, folders, names in os.walk(place):
            folders[:] = (name for name in folders if f"{folder}/{name}" not in own)
            for path in (f"{folder}/{name}" for name in names if folder not in own):
                is_a_link_out = os.path.islink(path) and os.path.isabs(os.readlink(path))
                if not is_a_link_out and not stat.S_ISCHR(os.lstat(path).st_mode):
                    found[root + path.removeprefix(place)] = path
    return found


def link_prepared_files(
    view: FileSystemView, sandbox: SandboxSpec, files: Mapping[str, str]
) -> None:
    """Links the files into a view, so none is copied, and no Trial can change one for the next."""
    for path, origin in files.items():
        if not (root := innermost(path, view.places)):
            continue
        place = view.places[root] + path.removeprefix(root)
        copy_up(sandbox, place, with_content=False)
        for above in reversed([*path_and_parents(place)]):
            if os.path.lexists(above) and stat.S_ISCHR(os.lstat(above).st_mode):  # A whiteout.
                os.unlink(above)
                if above != place:
                    os.mkdir(above)
                    os.setxattr(above, _OPAQUE, b"y")
        os.makedirs(os.path.dirname(place), exist_ok=True)
        if not os.path.lexists(place):
            os.symlink(os.readlink(origin) if os.path.islink(origin) else origin, place)
