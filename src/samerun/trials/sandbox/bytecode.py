"""Where a Trial's Python keeps its bytecode, since a shared environment is read-only.

That of the environment's packages is kept beside them. That of the standard library and of the
recorder serves all environments, and is kept with the indexes. The rest goes with the Trial.
`record/hooks/sandbox/compiled_code.py` helps where none of these has a package's bytecode.
"""

import contextlib
import os
import sys

from ...environments.build import BuiltEnvironment
from ...model.paths import is_within, path_and_parents
from ...record.core.launch_context import BOOT_FOLDER
from ...record.files.collapse import outermost
from ...store.cache.index import index_folder


def persistent_folders(base: BuiltEnvironment) -> list[str]:
    """The common one and then, unless the environment is the user's, its own."""
    return [f"{folder}/bytecode" for folder in (index_folder(), base.folder) if folder]


def link_folders(base: BuiltEnvironment, folder: str) -> dict[str, str]:
    """Link those into a Trial's folder, and give the variable that leads Python there."""
    if base.folder is None:
        return {}
    common, own = persistent_folders(base)
    lasting = {base.folder, os.path.dirname(os.path.dirname(BOOT_FOLDER)), sys.base_prefix}
    lasting.update(entry for entry in base.python.path if os.path.isdir(entry))
    for path in outermost(lasting - set(path_and_parents(folder))):
        link = f"{folder}/bytecode{path}"
        kept = (own if is_within(path, base.folder) else common) + path
        with contextlib.suppress(OSError):  # `prune` may be at work. That only costs time.
            os.makedirs(kept, exist_ok=True)
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(kept, link)
    return {"PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}
