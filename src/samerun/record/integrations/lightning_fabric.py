"""Lightning's `Fabric`, where it is installed as a package of its own."""

from ..core.patching import Patch
from . import RecorderApi
from .lightning import fabric_patches


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    return fabric_patches(recorder, "lightning_fabric")
