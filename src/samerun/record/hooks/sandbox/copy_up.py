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
        if not os.path.islink(place):
            continue
        if not sandbox.is_linked(place) and not _stands_for_a_file(sandbox, place):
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


def _stands_for_a_file(sandbox: SandboxSpec, link: str) -> bool:
    """A Trial with other settings may write a file that its run only found, or only read."""
    target = os.readlink(link)
    is_users_own = link == sandbox.copy_of(target) and os.path.isfile(target)
    return is_users_own and not sandbox.may_write(os.path.realpath(target))
