"""Does for a Trial's folders of links what an overlay mount would: it copies before a write."""

import contextlib
import os
import shutil

from ....model.paths import is_within, path_and_parents
from ....model.sandbox import SandboxSpec


def copy_up(sandbox: SandboxSpec, path: str, *, with_content: bool) -> None:
    """Make `path` the Trial's own, and every folder above it, where they are links that lead out.

    A folder becomes one of links to its entries. Links within a source are left as they are.
    """
    for place in reversed([*path_and_parents(path)]):
        if not sandbox.is_linked(place) or not os.path.islink(place):
            continue
        target, own = os.path.realpath(place), f"{place}.samerun-{os.urandom(4).hex()}"
        if is_within(target, sandbox.folder):
            continue
        with contextlib.suppress(OSError):  # Another process may have come first.
            if os.path.isdir(target):
                os.mkdir(own)
                unlinked = set(sandbox.unlinked)
                for name in os.listdir(target):
                    if f"{place}/{name}" not in unlinked:
                        os.symlink(f"{target}/{name}", f"{own}/{name}")
                os.unlink(place)
            elif with_content and os.path.isfile(target):
                shutil.copy2(target, own)
            else:
                os.unlink(place)
                continue
            os.rename(own, place)
