"""Tells from a line's code that the order in which a folder was listed cannot matter to it."""

import ast
import functools

from .syntax import lines_of, name_called, parsed
from .used_code import UsedCode

_LISTING = frozenset({"listdir", "glob", "iglob", "rglob", "iterdir"})
ANY_LISTING = _LISTING | {"scandir", "walk"}
#: They keep no state, and list no folder.
_PURE = frozenset(
    {
        *("endswith", "startswith", "lower", "join", "split", "format", "str", "len", "sorted"),
        *("basename", "dirname", "splitext", "abspath", "expanduser", "resolve", "Path"),
        *("isdir", "isfile", "is_dir", "is_file", "exists"),
    }
)


def is_sorted_at(caller: str, code: UsedCode) -> bool:
    """Whether all that a line lists goes straight into `sorted`, with no key that could tie.

    `caller` is as in a `Listing`. What a package does with a listing is not known.
    """
    file, _, line = caller.rpartition(":")
    texts = code.files_named(file)
    return line.isdigit() and bool(texts) and all(int(line) in _sorting_lines(t) for t in texts)


@functools.lru_cache(maxsize=64)
def _sorting_lines(text: bytes | None) -> frozenset[int]:
    calls = [node for node in ast.walk(parsed(text)) if isinstance(node, ast.Call)]
    sorting = {call: listing for call in calls if (listing := _listing_sorted_by(call))}
    unsorted = (c for c in calls if name_called(c) in ANY_LISTING and c not in sorting.values())
    lines = {line for call in sorting for line in lines_of(call)}
    return frozenset(lines.difference(*map(lines_of, unsorted)))


def _listing_sorted_by(call: ast.Call) -> ast.Call | None:
    """The listing in `sorted(listing)`, or in `sorted(x for x in listing if ...)`."""
    is_sorted = isinstance(call.func, ast.Name) and call.func.id == "sorted"
    if not is_sorted or len(call.args) != 1 or any(k.arg != "reverse" for k in call.keywords):
        return None
    inner = call.args[0]
    if isinstance(inner, ast.GeneratorExp | ast.ListComp) and len(inner.generators) == 1:
        inner = inner.generators[0].iter
    if not isinstance(inner, ast.Call) or name_called(inner) not in _LISTING:
        return None
    rest = (node for node in ast.walk(call) if node is not inner)
    has_effects = any(
        isinstance(node, ast.NamedExpr)
        or (isinstance(node, ast.Call) and name_called(node) not in _PURE)
        for node in rest
    )
    return None if has_effects else inner
