"""Looks up the syntax of a run's own code."""

import ast
from collections.abc import Iterator

from .used_code import UsedCode


def parsed(text: bytes | None) -> ast.Module:
    """Code that is not at hand, or that this Python cannot read, counts as empty."""
    try:
        return ast.parse(text or b"")
    except (SyntaxError, ValueError, RecursionError):
        return ast.parse("")


def parsed_file(file: str, code: UsedCode) -> ast.Module:
    """Empty if the name could be that of several files."""
    texts = code.files_named(file)
    return parsed(texts[0] if len(texts) == 1 else None)


def calls_at(line: str, tree: ast.AST) -> Iterator[ast.Call]:
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return (call for call in calls if line in map(str, lines_of(call)))


def name_called(call: ast.Call) -> str:
    """`mean`, for `mean(x)`, `np.mean(x)` and `x[0].mean()`."""
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def lines_of(node: ast.expr) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)
