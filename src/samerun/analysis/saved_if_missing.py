"""Tells that a script keeps a cache of its own: it looks for a file, and else saves one."""

import ast
import re
from collections.abc import Iterator

from .syntax import calls_at, name_called, parsed_file
from .used_code import UsedCode

_TESTS = ("exists", "isfile", "isdir", "is_file", "is_dir")
#: They write what the script has computed, whereas `write` may also be given a download.
_SAVES = re.compile(
    r"dump|save(z|txt|_.*|z_compressed)?|tofile|to_(pickle|csv|parquet|feather|hdf)"
)
_WRITES = re.compile(rf"{_SAVES.pattern}|write(_text|_bytes|lines)?")
_FETCHES = re.compile(r"(?i)download|url(open|retrieve)|requests|wget|curl|extract|unzip|unpack")
_CONVERSIONS = ("str", "Path", "fspath", "expanduser", "open")


def saves_if_missing(location: str, code: UsedCode) -> bool:
    """Whether the file also saves to the path that it tests for, or tries to read, on that line."""
    file, _, line = location.rpartition(":")
    tree = parsed_file(file, code)
    calls = list(calls_at(line, tree))
    return _saves_tested_path(calls, tree) or _saves_if_it_fails(calls, tree)


def _saves_if_it_fails(calls: list[ast.Call], tree: ast.Module) -> bool:
    paths = {_spelling(one) for call in calls for one in _paths_of(call)}
    for node in ast.walk(tree) if paths else ():
        if isinstance(node, ast.Try) and any(calls[0] in ast.walk(one) for one in node.body):
            blocks = (handler.body for handler in node.handlers)
            if any(_makes(path, block, tree) for block in blocks for path in paths):
                return True
    return False


def _paths_of(call: ast.Call) -> list[ast.expr]:
    """`p`, for `load(p)` and `p.read_text()`."""
    return call.args[:1] or ([call.func.value] if isinstance(call.func, ast.Attribute) else [])


def _saves_tested_path(calls: list[ast.Call], tree: ast.Module) -> bool:
    tests = (
        (call, one) for call in calls if name_called(call) in _TESTS for one in _paths_of(call)
    )
    for test, tested in tests:
        path = _spelling(tested)
        if path in _saved_paths(list(_in_the_scope_of(test, path, tree))):
            return True
        if _makes(path, _run_if_missing(test, tree), tree):
            return True
    return False


def _run_if_missing(test: ast.Call, tree: ast.Module) -> list[ast.stmt]:
    for node in ast.walk(tree):
        if isinstance(node, ast.If) and test in (parts := list(ast.walk(node.test))):
            negations = (one for one in parts if isinstance(getattr(one, "op", None), ast.Not))
            return node.body if any(test in ast.walk(one) for one in negations) else node.orelse
    return []


def _makes(path: str, block: list[ast.stmt], tree: ast.Module) -> bool:
    """Whether a block names the path and writes a file, perhaps through a function of this file."""
    nodes = [node for statement in block for node in ast.walk(statement)]
    if not any(isinstance(node, ast.expr) and ast.unparse(node) == path for node in nodes):
        return False
    called = {name_called(node) for node in nodes if isinstance(node, ast.Call)}
    helpers = [f for f in ast.walk(tree) if isinstance(f, ast.FunctionDef) and f.name in called]
    called |= {name_called(n) for f in helpers for n in ast.walk(f) if isinstance(n, ast.Call)}
    gives_up = "exit" in called or any(isinstance(statement, ast.Raise) for statement in block)
    fetches = any(_FETCHES.search(ast.unparse(code)) for code in (*block, *helpers))
    return any(map(_WRITES.fullmatch, called)) and not gives_up and not fetches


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
