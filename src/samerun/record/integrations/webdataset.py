"""Has webdataset's shuffling count as unseeded where it seeds itself from the clock.

It does so in `shuffle`, and in `resampled=True`, unless the script gives a seed. No global seed
reaches those generators, so without this no replay would get the same batches.
"""

import os
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from ..core.patching import Patch
from . import RecorderApi

_LIBRARY = "webdataset"


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    count_as_unseeded = recorder.generators.seeds.count_as_unseeded

    def patch_filters(module: ModuleType) -> None:
        count_as_unseeded(_LIBRARY, module._shuffle, lambda names: names.get("seed") is None)

    def patch_shard_lists(module: ModuleType) -> None:
        count_as_unseeded(_LIBRARY, module.resampled_, lambda _: True)
        count_as_unseeded(_LIBRARY, module.ResampledShards.__iter__, _resamples_by_chance)

    return {"webdataset.filters": patch_filters, "webdataset.shardlists": patch_shard_lists}


def _resamples_by_chance(names: Mapping[str, Any]) -> bool:
    """A seed that it has printed must be the one that it uses."""
    is_shown = os.environ.get("WDS_SHOW_SEED") == "1"
    return not (is_shown or getattr(names.get("self"), "deterministic", True))
