"""Lightning's `Trainer`, where it is installed as a package of its own."""

from ..core.patching import Patch
from . import RecorderApi
from .lightning import trainer_patches


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    return trainer_patches(recorder, "pytorch_lightning")
