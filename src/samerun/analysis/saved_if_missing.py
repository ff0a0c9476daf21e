"""Tells that a script keeps a cache of its own: it tests for a path, and also saves to it."""

import ast
import re
from collections.abc import Iterator

from .syntax import calls_at, name_called, parsed_file
from .used_code import UsedCode

_TESTS = ("exists", "isfile", "isdir", "is_file", "is_dir")
#: They write what the script has computed. A download goes to `write` or to `urlretrieve`.
_SAVES = re.compile(
    r"dump|save(z|txt|_.*|z_compressed)?|tofile|to_(pickle|csv|parquet|feather|hdf)"
)
_CONVERSIONS = ("str", "Path", "fspath", "expanduser", "open")


def saves_path_tested_at(location: str, code: UsedCode) -> bool:
    """Whether the file also saves to the path that it tests for on that line."""
    file, _, line = location.rpartition(":")
    tree = parsed_file(file, code)
    for test in (call for call in calls_at(line, tree) if name_called(call) in _TESTS):
        path = _spelling(test.args[0] if test.args else getattr(test.func, "value", test))
        if path in _saved_paths(list(_in_the_scope_of(test, path, tree))):
            return True
    return False


def _in_the_scope_of(test: ast.Call, name: str, tree: ast.Module) -> Iterator[ast.AST]:
    """All nodes but those of other functions, where these have a variable of that name."""
    pending: list[ast.AST] = [tree]
    while pending:
        yield (node := pending.pop())
        if (
            not isinstance(node, ast.FunctionDef)
            or test in ast.walk(node)
            or not _binds(node, name)
        ):
            pending += ast.iter_child_nodes(node)


def _binds(function: ast.FunctionDef, name: str) -> bool:
    for node in ast.walk(function):
        match node:
            case ast.arg(bound) | ast.Name(bound, ast.Store()) if bound == name:
                return True
    return False


def _saved_paths(nodes: list[ast.AST]) -> Iterator[str]:
    opened = [
        (_spelling(node.optional_vars), node.context_expr)
        for node in nodes
        if isinstance(node, ast.withitem) and node.optional_vars and _is_for_writing(node)
    ]
    for call in nodes:
        if isinstance(call, ast.Call) and _SAVES.fullmatch(name_called(call)):
            given = set(map(_spelling, (*call.args, *(one.value for one in call.keywords))))
            yield from given
            yield from (_spelling(path) for name, path in opened if name in given)


def _is_for_writing(item: ast.withitem) -> bool:
    return any(isinstance(n, ast.Constant) and n.value in ("w", "wb") for n in ast.walk(item))


def _spelling(path: ast.expr) -> str:
    """`p`, for `p`, `str(p)`, `open(p, "wb")` and `p.open("wb")`."""
    match path:
        case ast.Call(ast.Attribute(inner, "open" | "expanduser"), [] | [ast.Constant()]):
            return _spelling(inner)
        case ast.Call(_, [inner, *_]) if name_called(path) in _CONVERSIONS:
            return _spelling(inner)
        case ast.NamedExpr(inner):
            return _spelling(inner)
    return ast.unparse(path)
