"""Has Trials compile each module of an installed package only once, whichever environment it is in.

A Trial cannot write bytecode into an environment of the user's, and uv installs none. Each Trial
would then compile torch anew, and so would the first in each environment that samerun builds.
The code is kept under a hash of its source, so it is never stale. The user's own is not kept.
"""

import _imp
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from ....model.manifest import hash_bytes
from ....store.cache.index import CacheIndex
from ...session.session import Session
from ..dispatcher import Dispatcher

#: The folder among the cache's indexes.
KIND = "bytecode/by-source-1"


def install(session: Session, dispatcher: Dispatcher) -> None:
    compile_source: Callable[..., CodeType] = SourceFileLoader.source_to_code
    kind_of = session.router.classifier.kind_of

    def source_to_code(loader: Any, data: Any, path: Any, *more: Any, **options: Any) -> CodeType:
        """Python calls it for a module that has no valid bytecode."""
        is_plain = type(data) is bytes and type(path) is str and not (more or options)
        with dispatcher.paused():
            if is_plain and kind_of(path) == "site":
                index = CacheIndex(KIND, f"{sys.version} {sys.flags.optimize} {hash_bytes(data)}")
                if not (kept := index.load()):
                    index.save(kept := {"code": compile_source(loader, data, path)})
                code: CodeType = kept["code"]
                _imp._fix_co_filename(code, path)  # type: ignore[attr-defined]
                return code
        return compile_source(loader, data, path, *more, **options)

    SourceFileLoader.source_to_code = source_to_code  # type: ignore[assignment, method-assign]
