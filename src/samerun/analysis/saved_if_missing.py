"""Tells that a script keeps a cache of its own: it looks for a file, and else saves one."""

import ast
import functools
import re
from collections.abc import Callable, Iterator, Set

from .syntax import calls_at, name_called, parsed, parsed_file
from .used_code import UsedCode

_TESTS = ("exists", "isfile", "isdir", "is_file", "is_dir")
#: They write what the script has computed, whereas `write` may also be given a download.
_SAVES = re.compile(
    r"dump|save(z|txt|_.*|z_compressed)?|tofile|to_(pickle|csv|parquet|feather|hdf)"
)
_WRITES = re.compile(rf"{_SAVES.pattern}|write(_text|_bytes|lines)?")
_FETCHES = re.compile(r"(?i)download|url(open|retrieve)|requests|wget|curl|extract|unzip|unpack")
_STARTS_A_PROGRAM = ("system", "run", "call", "check_call", "check_output", "Popen")
_PYTHON_PROGRAM = re.compile(r"\.py\b|\b(python[\d.]*|executable)\W+-m\b(?!\W+pip\b)")
_LISTS = re.compile(r"\b(listdir|r?glob|iterdir)\(")
#: They write if they are given such a mode.
_ARRAY_FILES = ("memmap", "open_memmap", "File")
#: A write is looked for so many calls deep.
_MAX_CALLS = 3
_CONVERSIONS = ("str", "Path", "fspath", "expanduser", "open")

_Functions = Callable[[], list[ast.FunctionDef]]


def saves_if_missing(location: str, code: UsedCode) -> bool:
    """Whether the code also saves to the path that it tests for, or reads, on that line."""
    file, _, line = location.rpartition(":")
    tree = parsed_file(file, code)
    calls = list(calls_at(line, tree))

    @functools.cache
    def functions() -> list[ast.FunctionDef]:
        trees = map(parsed, code.python) if code.python else [tree]
        return [n for one in trees for n in ast.walk(one) if isinstance(n, ast.FunctionDef)]

    paths = {_spelling(one) for call in calls for one in _paths_of(call)}
    blocks = _run_in_place_of(calls[0], tree) if paths else ()
    return _saves_tested_path(calls, tree, functions) or any(
        _makes(path, block, functions) for block in blocks for path in paths
    )


def _run_in_place_of(read: ast.Call, tree: ast.Module) -> Iterator[list[ast.stmt]]:
    """What runs if it fails, and what runs or not by a listing of a folder."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Try) and any(read in ast.walk(one) for one in node.body):
            yield from (handler.body for handler in node.handlers)
        elif isinstance(node, ast.If) and _LISTS.search(ast.unparse(node.test)):
            yield from (node.body, node.orelse)


def _paths_of(call: ast.Call) -> list[ast.expr]:
    """`p`, for `load(p)` and `p.read_text()`."""
    return call.args[:1] or ([call.func.value] if isinstance(call.func, ast.Attribute) else [])


def _saves_tested_path(calls: list[ast.Call], tree: ast.Module, functions: _Functions) -> bool:
    tests = (
        (call, one) for call in calls if name_called(call) in _TESTS for one in _paths_of(call)
    )
    for test, tested in tests:
        path = _spelling(tested)
        if path in _saved_paths(list(_in_the_scope_of(test, _variables_in(path), tree))):
            return True
        if _makes(path, _run_if_missing(test, tree), functions):
            return True
    return False


def _run_if_missing(test: ast.Call, tree: ast.Module) -> list[ast.stmt]:
    for node in ast.walk(tree):
        if isinstance(node, ast.If) and test in (parts := list(ast.walk(node.test))):
            negations = (one for one in parts if isinstance(getattr(one, "op", None), ast.Not))
            return node.body if any(test in ast.walk(one) for one in negations) else node.orelse
    return []


def _makes(path: str, block: list[ast.stmt], functions: _Functions) -> bool:
    """Whether a block names the path and writes a file, perhaps through functions of the user's.

    A script that the block starts may know the path by itself.
    """
    nodes = (node for statement in block for node in ast.walk(statement))
    is_named = any(isinstance(node, ast.expr) and _spelling(node) == path for node in nodes)
    if not is_named and not any(map(_starts_a_script, _calls_in(block))):
        return False
    reached = list(block)
    for _ in range(_MAX_CALLS):
        called = set(map(name_called, _calls_in(reached)))
        reached += (one for one in functions() if one.name in called and one not in reached)
    calls = _calls_in(reached)
    raises = any(isinstance(statement, ast.Raise) for statement in block)
    exits = any(name_called(call) == "exit" for call in _calls_in(block))
    fetches = any(_FETCHES.search(ast.unparse(code)) for code in reached)
    return any(map(_writes, calls)) and not (raises or exits or fetches)


def _calls_in(block: list[ast.stmt]) -> list[ast.Call]:
    return [node for one in block for node in ast.walk(one) if isinstance(node, ast.Call)]


def _writes(call: ast.Call) -> bool:
    name = name_called(call)
    is_an_array_file = name in _ARRAY_FILES and _is_for_writing(call)
    return bool(_WRITES.fullmatch(name)) or is_an_array_file or _starts_a_script(call)


def _starts_a_script(call: ast.Call) -> bool:
    is_a_start = name_called(call) in _STARTS_A_PROGRAM
    return is_a_start and bool(_PYTHON_PROGRAM.search(ast.unparse(call)))


def _in_the_scope_of(test: ast.Call, names: Set[str], tree: ast.Module) -> Iterator[ast.AST]:
    """All nodes but those of other functions, where these have a variable of such a name."""
    pending: list[ast.AST] = [tree]
    while pending:
        yield (node := pending.pop())
        if (
            not isinstance(node, ast.FunctionDef)
            or test in ast.walk(node)
            or not _binds(node, names)
        ):
            pending += ast.iter_child_nodes(node)


def _variables_in(path: str) -> set[str]:
    """`args.cache` and `self.cache` mean the same in any function, and so have none."""
    nodes = list(ast.walk(parsed(path.encode())))
    owners = [node.value for node in nodes if isinstance(node, ast.Attribute)]
    return {node.id for node in nodes if isinstance(node, ast.Name) and node not in owners}


def _binds(function: ast.FunctionDef, names: Set[str]) -> bool:
    for node in ast.walk(function):
        match node:
            case ast.arg(bound) | ast.Name(bound, ast.Store()) if bound in names:
                return True
    return False


def _saved_paths(nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Call):
            yield from _given_to_a_save(node)
        elif isinstance(node, ast.With):
            given = {one for call in _calls_in(node.body) for one in _given_to_a_save(call)}
            for item in filter(_is_for_writing, node.items):
                if item.optional_vars and _spelling(item.optional_vars) in given:
                    yield _spelling(item.context_expr)


def _given_to_a_save(call: ast.Call) -> list[str]:
    arguments = *call.args, *(one.value for one in call.keywords)
    return list(map(_spelling, arguments)) if _SAVES.fullmatch(name_called(call)) else []


def _is_for_writing(node: ast.AST) -> bool:
    modes = ("w", "wb", "w+")
    return any(isinstance(n, ast.Constant) and n.value in modes for n in ast.walk(node))


def _spelling(path: ast.expr) -> str:
    """`p`, for `p`, `str(p)`, `open(p, "wb")` and `p.open("wb")`. NumPy adds a suffix itself."""
    match path:
        case ast.BinOp(inner, ast.Add(), ast.Constant(".npy" | ".npz")) | ast.JoinedStr(
            [ast.FormattedValue(inner), ast.Constant(".npy" | ".npz")]
        ):
            return _spelling(inner)
        case ast.Call(ast.Attribute(inner, "open" | "expanduser"), [] | [ast.Constant()]):
            return _spelling(inner)
        case ast.Call(_, [inner, *_]) if name_called(path) in _CONVERSIONS:
            return _spelling(inner)
        case ast.NamedExpr(inner):
            return _spelling(inner)
    return ast.unparse(path)
