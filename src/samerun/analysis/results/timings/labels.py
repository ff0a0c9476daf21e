"""The expressions that code pairs with a text, as in a call to log or print."""

import ast
import itertools
import re
from collections.abc import Iterable, Iterator

from ...metrics.final_numbers import UNNAMED
from ...syntax import name_called

_VALUE_KEYWORDS = ("value", "scalar_value", "v")
#: A place for the next value, in a string for `format` and in one for `%`.
_BRACES, _PERCENT = r"\{(?:[!:][^{}]*)?\}", r"%[-+ #\d.]*[dfegisr]"


def labels_in(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    if placed := _of_a_format_string(node):
        yield from placed
        return
    pairs: Iterable[tuple[ast.AST | None, ast.AST]] = ()
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
    elif isinstance(node, ast.JoinedStr):
        pairs = itertools.pairwise(node.values)
    elif isinstance(node, ast.BinOp):
        pairs = [(node.left, node.right)]
    elif isinstance(node, ast.Assign):
        pairs = [(t.slice, node.value) for t in node.targets if isinstance(t, ast.Subscript)]
    elif isinstance(node, ast.Call):
        if name_called(node) == "print" and not any(map(_has_words, node.args)):
            yield from ((UNNAMED, printed) for printed in node.args)
        named = [keyword.value for keyword in node.keywords if keyword.arg in _VALUE_KEYWORDS]
        pairs = [*zip(node.args, [*node.args[1:], *named], strict=False)]
        if isinstance(node.func, ast.Attribute):  # `"…".format(…)`, `logs["…"].append(…)`
            owner = node.func.value
            label = owner.slice if isinstance(owner, ast.Subscript) else owner
            pairs += ((label, argument) for argument in node.args)
        pairs += ((node.args[0], v) for v in node.args[2:] if "%" in ast.dump(node.args[0]))
        yield from ((keyword.arg, keyword.value) for keyword in node.keywords if keyword.arg)
    for label_node, value in pairs:
        if isinstance(label_node, ast.BinOp) and isinstance(label_node.op, ast.Add):
            label_node = label_node.right  # `prefix + "/loss"`
        if isinstance(label_node, ast.Constant | ast.JoinedStr):
            parts = (part.value for part in ast.walk(label_node) if isinstance(part, ast.Constant))
            if text := " ".join(part for part in parts if isinstance(part, str)):
                yield text, value


def _has_words(printed: ast.expr) -> bool:
    match printed:
        case ast.Constant(str(text)) | ast.Call(ast.Attribute(ast.Constant(str(text)))):
            return any(map(str.isalpha, re.sub(f"{_BRACES}|{_PERCENT}", "", text)))
        case ast.JoinedStr(parts):
            return any(map(_has_words, parts))
        case ast.BinOp(left, _, right):
            return _has_words(left) or _has_words(right)
    return False


def _of_a_format_string(node: ast.AST) -> list[tuple[str, ast.AST]]:
    """Each value with the text before its place. Empty unless there is a place for each."""
    match node:
        case ast.Call(ast.Attribute(ast.Constant(str(text)), "format"), values, []):
            labels = re.split(_BRACES, text)[:-1]
        case ast.BinOp(ast.Constant(str(text)), ast.Mod(), ast.Tuple(values)) | ast.Call(
            _, [ast.Constant(str(text)), *values], []
        ):
            labels = re.split(_PERCENT, text.replace("%%", ""))[:-1]
        case _:
            return []
    return list(zip(labels, values, strict=True)) if len(labels) == len(values) > 1 else []
