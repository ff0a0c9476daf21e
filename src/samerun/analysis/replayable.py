"""What would keep a run from being run again as it was."""

from collections.abc import Callable, Iterable, Iterator

from ..model.change import Change
from ..model.errors import SamerunError
from ..model.gap import Gap
from ..model.run import Attempt
from ..model.setup import REDACTED
from .relaunch import runnable_setup


def is_runnable(attempt: Attempt) -> bool:
    """As far as the record itself tells. A secret can be given again."""
    unredacted = tuple(word.replace(REDACTED, "") for word in attempt.setup.command)
    attempt = attempt._replace(setup=attempt.setup._replace(command=unredacted))
    return not any(obstacles(attempt, [], [], lambda _: True))


def obstacles(
    attempt: Attempt, damage: list[Gap], changed: Iterable[Change], exists: Callable[[str], bool]
) -> Iterator[str]:
    """`changed` are the inputs that the store lacks, and that are no longer as the run found them.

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
        runnable_setup(attempt)
    except SamerunError as error:
        yield str(error)
    if setup.project is None:
        yield "its code is not on record"
    for source in setup.sources:
        if source.path not in attempt.setup.manifests:
            yield f"the files of {source.name} are not in the store"
    yield from (f"{gap.what}: {gap.why}" for gap in damage)
    for package in setup.packages:
        url = package.url or ""
        if package.name in attempt.setup.installations:
            continue
        if package.is_built_from_folder and package.imported is not False:
            yield f"{package.name} was built from a folder, whose content then is not on record"
        elif package.imported is not False and url.startswith("file:") and not exists(url):
            yield f"{package.name} was installed from {url}, which is gone"
    rewritten = {item.path for item in setup.inputs if item.rewritten}
    for change in changed:
        fate = "is gone" if change.b is None else "has changed"
        fate = "the run overwrote it" if change.name in rewritten and change.b else fate
        yield f"the input {change.name} was not kept, and {fate}"
