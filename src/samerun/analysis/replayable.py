"""What would keep a run from being run again as it was."""

from collections.abc import Callable, Iterator

from ..model.errors import SamerunError
from ..model.gap import Gap
from ..model.paths import absolute
from ..model.run import Attempt
from ..model.setup import REDACTED
from .relaunch import as_one_command


def obstacles(
    attempt: Attempt, lost: list[Gap], size_of: Callable[[str], int | None]
) -> Iterator[str]:
    """`lost` is what has gone missing from the store. `size_of` gives None for a missing path.

    Secrets in variables and credential files are no obstacle: they are taken from where they are.
    """
    setup = attempt.setup
    if not setup.command:
        yield "it has no command"
    if any(REDACTED in word for word in setup.command):
        yield "its command holds a secret, which must be given again with --secret"
    if setup.python is None:
        yield "its Python and packages are not on record"
    try:
        as_one_command(attempt)
    except SamerunError as error:
        yield str(error)
    if setup.project is None:
        yield "its code is not on record"
    for source in setup.sources:
        if source.path not in attempt.manifests:
            yield f"the files of {source.name} are not in the store"
    yield from (f"{gap.what} is missing from the store" for gap in lost)
    for package in setup.packages:
        url = package.url or ""
        if package.name in attempt.installations:
            continue
        if package.is_built_from_folder and package.imported is not False:
            yield f"{package.name} was built from a folder, whose content then is not on record"
        elif package.imported is not False and url.startswith("file:") and size_of(url) is None:
            yield f"{package.name} was installed from {url}, which is gone"
    root = setup.project.path if setup.project else "/"
    for item in setup.inputs:
        if item.kept or not item.fingerprint:
            continue
        size = size_of(absolute(item.path, root))
        if size is None:
            yield f"the input {item.path} was not kept, and is gone"
        elif item.rewritten:
            yield f"the input {item.path} was not kept, and the run overwrote it"
        elif item.files is None and size != item.size:
            yield f"the input {item.path} was not kept, and has changed"
