"""The `samerun replay` command that shows a cause."""

from collections.abc import Iterator

from ...analysis.changes.kinds.packages import InstalledPackage
from ...model.change import Change, SetupPart
from ...model.setup import REDACTED, canonical_name
from ..search.oracle import SearchTrial
from ..search.space import SearchSpace
from .narrow.search import Blame


def replay_command(
    space: SearchSpace, blame: Blame, trials: tuple[SearchTrial, SearchTrial], is_from_good: bool
) -> tuple[str, ...]:
    """A what-if where `replay` has an option for the cause; else the replay of the Trial with it.

    `is_from_good` says that the cause needs nothing of its Trial's other changes.
    """
    options = [_as_option(change, blame) for change in (*blame.changes, *blame.needs)]
    base = space.reference(0) if is_from_good else trials[0].run_id
    if base and all(options):
        words = [base, *(word for option in options for word in option)]
    elif trials[1].run_id:
        words = [trials[1].run_id]
    else:
        return ()
    return "samerun", "replay", *words, *_carried_over(space, blame)


def _as_option(change: Change, blame: Blame) -> tuple[str, ...]:
    name = canonical_name(change.name) if change.kind == "package" else change.name
    value = blame.after.edits.get(SetupPart(change.kind, name))
    if isinstance(value, InstalledPackage) and value.package.origin == "index":
        is_plain = not value.package.edited and change.b == value.package.version
        return ("--with", f"{change.name}=={change.b}") if is_plain else ()
    if change.kind == "variable" and isinstance(value, str) and REDACTED not in value:
        return "--env", f"{name}={value}"
    return ()


def _carried_over(space: SearchSpace, blame: Blame) -> Iterator[str]:
    """What the user gave for the search, and a replay needs as well. No secret is spelled out."""
    options = space.options
    given = {
        "--secret": [f"{name}=VALUE" for name in space.trial(blame.after.edits).secrets],
        "--input": options.inputs,
        "--allow-write": options.writable,
        "--scrape": options.scrape,
        "--ignore-metric": options.ignore_metrics,
        "--judge-metric": options.judge_metrics,
    }
    yield from (
        word for flag, values in given.items() for value in values for word in (flag, value)
    )
    if options.allow_network:
        yield "--allow-network"
    if options.current_env:
        yield "--current-env"
