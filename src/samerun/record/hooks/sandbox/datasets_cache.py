"""Has `datasets` compute a Trial's data anew, also where it caches outside its usual folder.

The Trial's view hides old results only in that folder. Others lie beside data that was saved with
`save_to_disk`, or in a `cache_dir` of the script's choice.
"""

import functools
import os
from types import ModuleType
from typing import Any

from ....model.paths import is_within
from ....model.sandbox import SandboxSpec
from ...core.patching import wraps
from ..dispatcher import Dispatcher


def install(sandbox: SandboxSpec, dispatcher: Dispatcher) -> None:
    own = f"{sandbox.folder}/datasets"
    dispatcher.patch_on_import(
        {
            "datasets.builder": functools.partial(_patch_builder, own),
            "datasets.arrow_dataset": functools.partial(_patch_map, own),
        }
    )


def _patch_builder(own: str, module: ModuleType) -> None:
    init = module.DatasetBuilder.__init__

    @wraps(init)
    def init_with_own_cache(self: Any, cache_dir: Any = None, *rest: Any, **options: Any) -> None:
        is_download = options.get("repo_id") is not None
        init(self, own if cache_dir and not is_download else cache_dir, *rest, **options)

    module.DatasetBuilder.__init__ = init_with_own_cache


def _patch_map(own: str, module: ModuleType) -> None:
    path_for = module.Dataset._get_cache_file_path

    @wraps(path_for)
    def own_path_for(self: Any, fingerprint: str) -> str:
        path: str = path_for(self, fingerprint)
        if is_within(path, str(module.config.HF_DATASETS_CACHE)):
            return path
        os.makedirs(own, exist_ok=True)
        return f"{own}/{os.path.basename(path)}"

    module.Dataset._get_cache_file_path = own_path_for
