"""Compares the files that two runs wrote. They decide only where there is no other evidence."""

from collections import Counter
from collections.abc import Iterable, Mapping

from ...model.named_tuple import NamedTuple
from ...model.setup import Output
from ..metrics.names import matches_any

Hashes = Mapping[str, str | None]


class OutputComparison(NamedTuple):
    #: How many have their like in the other run.
    equal: int = 0
    #: Paths: of other content or of only one run, without a hash, and left out by the user.
    different: tuple[str, ...] = ()
    unhashed: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()


def hashes_of(outputs: Iterable[Output]) -> Hashes:
    """Empty files say nothing, and neither do the caches and settings that libraries hide."""
    return {
        output.path: output.hash
        for output in outputs
        if output.size and not (output.path.startswith("/") and "/." in output.path)
    }


def compare_outputs(a: Hashes, b: Hashes, ignore: tuple[str, ...]) -> OutputComparison:
    """Outputs are paired by path, and the rest by content, since a name may hold a date."""
    if not any(a.values()) or not any(b.values()):
        return OutputComparison()
    paths = sorted({*a, *b})
    unequal = [path for path in paths if not a.get(path) or a[path] != b.get(path)]
    ignored = tuple(path for path in unequal if matches_any(path, ignore))
    unhashed = tuple(
        path
        for path in unequal
        if path not in ignored and None in (a.get(path, ""), b.get(path, ""))
    )
    left = [path for path in unequal if path not in ignored and path not in unhashed]
    only_a = Counter(a[path] for path in left if path not in b)
    only_b = Counter(b[path] for path in left if path not in a)
    renamed = {content for content, number in only_a.items() if only_b[content] == number}
    different = tuple(
        path
        for path in left
        if (path in a and path in b) or (a.get(path) or b.get(path)) not in renamed
    )
    alike = [path for path in paths if path not in unequal and not matches_any(path, ignore)]
    equal = len(alike) + sum(only_a[content] for content in renamed)
    return OutputComparison(equal, different, unhashed, ignored)


def rewritten_outputs(a: Hashes, b: Hashes, ignore: tuple[str, ...]) -> list[str]:
    """The paths at which both runs wrote a file, each with another content."""
    return [path for path in compare_outputs(a, b, ignore).different if path in a and path in b]
