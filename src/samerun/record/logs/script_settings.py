"""The plain settings at the top level of a script that has no argument parser."""

import _ast
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from ..core.patching import namespace_of
from .settings_objects import is_plain, settings_in

#: IPython's own lines, such as `%matplotlib inline`.
_MAGIC = re.compile(r"(?m)^[%!].*")
#: Python would warn a second time of an invalid one. Those that delimit text or lines must stay.
_ESCAPE = re.compile(r"""(\\[\\'"\r\n])|\\""")
#: A name that is assigned within one of these is the program's state, and no setting.
_LOOPS = (_ast.For, _ast.AsyncFor, _ast.While)
_SCOPES = (_ast.FunctionDef, _ast.AsyncFunctionDef, _ast.ClassDef, _ast.Lambda)
_ASSIGNMENTS = (_ast.Assign, _ast.AnnAssign, _ast.AugAssign)
#: The calls by which a script reads an override. What any other call gives may be a result.
_READERS = frozenset(
    {
        *("bool", "int", "float", "str", "list", "tuple", "dict", "map", "len", "min", "max"),
        *("get", "getenv", "input", "open", "read", "load", "loads", "safe_load", "literal_eval"),
        *("round", "split", "strip", "lower", "upper", "join", "format"),
    }
)
#: As in `load_config` or `get_args`. `run_config` or `best_hparams` may give a result.
_SETTINGS_READER = r"(get|load|parse|read)_(args|cfg|config|hparams|options|settings)"
#: A `dict` or an object of another name may as well hold results.
_SETTINGS_NAME = r"(?i)(?!best_)(\w+_)?(args|cfg|conf|config|hparams|hyperparam(eter)?s|settings)"


def script_settings(sources: Iterable[str]) -> dict[str, Any]:
    """The constants and config objects of the sources, with the values that `__main__` has now.

    So a value counts that the script has overridden from a file or from its command line.
    """
    names, changing, modules = dict[str, list[str]](), set[str](), []
    for source in sources:
        try:
            text = _ESCAPE.sub(lambda found: found[1] or "", _MAGIC.sub("", source))
            module: Any = compile(text, "<settings>", "exec", _ast.PyCF_ONLY_AST)
        except SyntaxError:
            continue
        names.update(one for statement in _top_level(module) for one in _constants(statement))
        _add_changing_names(module, changing, is_state=False)
        modules.append(module)
    values = namespace_of(sys.modules.get("__main__"))
    kept = (name for name in names if name not in changing and not name.startswith("_"))
    settings = {}
    for name in filter(values.__contains__, kept):
        if is_plain(value := values[name]):
            settings[name] = value
        elif type(value) is dict and (keys := [key for key in names[name] if key in value]):
            settings[name] = {key: value[key] for key in keys if is_plain(value[key])}
    return {**settings, **_settings_objects(modules, values, changing)}


def _settings_objects(
    modules: list[Any], values: dict[str, Any], changing: set[str]
) -> dict[str, Any]:
    """Of those that are imported, only a mapping counts: `from jax import config` is JAX's own."""
    named = {name: one for name, one in values.items() if re.fullmatch(_SETTINGS_NAME, name)}
    if not named:
        return {}
    own = {name for module in modules for one in _top_level(module) for name in _defined_by(one)}
    results = {key for module in modules for key in _changing_keys(module, changing)}
    with_instance = {id(type(one)) for one in named.values()}
    found = (
        (name, settings_in(one, results))
        for name, one in named.items()
        if (name in own or issubclass(type(one), dict)) and id(one) not in with_instance
    )
    return {name: settings for name, settings in found if settings}


def _defined_by(statement: Any) -> list[str]:
    if isinstance(statement, _ast.ClassDef):
        return [statement.name]
    return list(_assigned_in(statement)) if isinstance(statement, _ASSIGNMENTS) else []


def _assigned_in(node: Any) -> Iterator[str]:
    if isinstance(node, _ast.Name) and isinstance(node.ctx, _ast.Store):
        yield node.id
    for child in _children(node):
        yield from _assigned_in(child)


def _changing_keys(node: Any, changing: set[str], *, is_state: bool = False) -> Iterator[str]:
    """The `key` of each `config.key = …` that is in a loop, or that is given a result."""
    if isinstance(node, _SCOPES):
        changing = changing.union(_assigned_in(node))
    is_state = is_state or isinstance(node, _LOOPS) or _assigns_a_result(node, changing)
    if is_state and isinstance(getattr(node, "ctx", None), _ast.Store):
        holder = node
        while isinstance(holder, _ast.Attribute | _ast.Subscript):
            holder = holder.value
        if holder is not node and re.fullmatch(_SETTINGS_NAME, getattr(holder, "id", "")):
            yield getattr(node, "attr", None) or getattr(node.slice, "value", "")
    for child in _children(node):
        yield from _changing_keys(child, changing, is_state=is_state)


def _top_level(module: Any) -> Iterator[Any]:
    """Its statements, with those under `if __name__ == "__main__":`."""
    for statement in module.body:
        left = getattr(statement.test, "left", None) if isinstance(statement, _ast.If) else None
        yield from statement.body if getattr(left, "id", None) == "__name__" else [statement]


def _constants(statement: Any) -> Iterator[tuple[str, list[str]]]:
    """The names that it sets. One that is set to a `dict` comes with the keys of its constants."""
    if isinstance(statement, _ast.Assign | _ast.AnnAssign):
        is_constant, keys = _is_constant(statement.value), _constant_keys(statement.value)
        for target in getattr(statement, "targets", None) or [statement.target]:  # type: ignore[union-attr]
            parts = target.elts if isinstance(target, _ast.Tuple) else [target]
            for name in (part.id for part in parts if isinstance(part, _ast.Name)):
                if is_constant or (keys and re.fullmatch(_SETTINGS_NAME, name)):
                    yield name, keys


def _constant_keys(node: Any) -> list[str]:
    """Of `{"lr": 0.1}` or `dict(lr=0.1)`."""
    items: Iterable[tuple[Any, Any]] = ()
    if isinstance(node, _ast.Dict):
        items = zip((getattr(key, "value", None) for key in node.keys), node.values, strict=True)
    elif isinstance(node, _ast.Call) and getattr(node.func, "id", None) == "dict":
        items = ((keyword.arg, keyword.value) for keyword in node.keywords)
    return [key for key, value in items if isinstance(key, str) and _is_constant(value)]


def _is_constant(node: Any) -> bool:
    """Such as `3e-4`, `5 * 8` or `[64, 64]`. An empty list is about to be filled."""
    if isinstance(node, _ast.Tuple | _ast.List | _ast.BinOp | _ast.UnaryOp):
        inner = [child for child in _children(node) if isinstance(child, _ast.expr)]
        return bool(inner) and all(map(_is_constant, inner))
    return isinstance(node, _ast.Constant)


def _add_changing_names(node: Any, changing: set[str], *, is_state: bool) -> None:
    """Adds those that a loop or a function assigns to, and those that are given a result."""
    is_state = is_state or isinstance(node, _LOOPS) or _assigns_a_result(node, changing)
    if is_state and isinstance(getattr(node, "ctx", None), _ast.Store):
        stored = node.value if isinstance(node, _ast.Subscript) else node
        if isinstance(stored, _ast.Name):
            changing.add(stored.id)
    for child in _children(node):
        if isinstance(child, _SCOPES):  # Its own names are local.
            changing.update(_globals_in(child))
        elif not (isinstance(node, _ast.comprehension) and child is node.target):
            _add_changing_names(child, changing, is_state=is_state)


def _assigns_a_result(node: Any, changing: set[str]) -> bool:
    value = node.value if isinstance(node, _ASSIGNMENTS) else None
    return value is not None and _is_computed(value, changing)


def _is_computed(value: Any, changing: set[str]) -> bool:
    """As `evaluate()` or `correct / total` is, and `float(sys.argv[1])` is not."""
    if isinstance(value, _ast.Name):
        return value.id in changing
    if isinstance(value, _ast.Call):
        called = getattr(value.func, "attr", None) or getattr(value.func, "id", "")
        if called not in _READERS and not re.fullmatch(_SETTINGS_READER, called):
            return True
    return any(_is_computed(child, changing) for child in _children(value))


def _globals_in(node: Any) -> Iterator[str]:
    if isinstance(node, _ast.Global):
        yield from node.names
    for child in _children(node):
        if not isinstance(child, _ast.expr):
            yield from _globals_in(child)


def _children(node: Any) -> Iterator[Any]:
    """As `ast.iter_child_nodes`, whose module would take milliseconds to import.

    Only its fields count: IPython's tracebacks give the nodes that all trees share a `parent`.
    """
    for value in (getattr(node, field, None) for field in node._fields):
        yield from (
            one for one in (value if type(value) is list else [value]) if isinstance(one, _ast.AST)
        )
