"""The plain values in a script's config object, such as `class CFG` or a `CfgNode` of yacs.

They are read from `__dict__`, so that none of the object's own code runs.
"""

import re
from collections.abc import Container
from typing import Any

from ...redaction.secret_names import looks_random
from ..core.patching import namespace_of

_PLAIN = (bool, int, float, str, type(None))
_MAX_TEXT_LENGTH, _MAX_ITEMS, _MAX_DEPTH = 200, 16, 6
#: The second kind are dicts whose items are attributes too.
_SETTINGS_CLASS = (
    r"(?i).*(cfg|config|conf|hparams|hyperparam(eter)?s|settings|args)(node)?|"
    r"(easy|attr|attribute|dot|ad)dict|[bm]unch|box"
)


def is_plain(value: object) -> bool:
    if type(value) in (tuple, list):
        items: Any = value
        return len(items) <= _MAX_ITEMS and all(map(is_plain, items))
    return type(value) in _PLAIN and len(str(value)) <= _MAX_TEXT_LENGTH


def settings_in(value: Any, without: Container[str], depth: int = 0) -> dict[str, Any]:
    """Empty unless its class has a name such as `Config`. Keys in `without` are left out."""
    kind = value if issubclass(type(value), type) else type(value)
    if depth > _MAX_DEPTH or not re.fullmatch(_SETTINGS_CLASS, kind.__name__):
        return {}
    settings = {}
    for key, one in _fields_of(value, kind).items():
        if type(key) is not str or key.startswith("_") or key in without:
            continue
        if is_plain(one):
            if not _may_be_a_secret(one):
                settings[key] = one
        elif inner := settings_in(one, without, depth + 1):
            settings[key] = inner
    return settings


def _fields_of(value: Any, kind: type) -> dict[Any, Any]:
    """A mapping's items, or else the attributes of the class and of its instance."""
    if issubclass(type(value), dict):
        return dict(dict.items(value))
    of_class = {key: one for base in reversed(kind.__mro__) for key, one in vars(base).items()}
    return of_class if value is kind else {**of_class, **namespace_of(value)}


def _may_be_a_secret(value: Any) -> bool:
    """An object may have fetched it, under any name: `wandb = client.get_secret("wandb")`."""
    if type(value) in (tuple, list):
        return any(map(_may_be_a_secret, value))
    return type(value) is str and looks_random(value)
