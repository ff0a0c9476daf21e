"""rich draws from `random` as it is imported, for the ids of links. Many libraries import it."""

from types import ModuleType

from ..core.patching import Patch
from ..hooks.global_generators import state_of
from . import RecorderApi


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    def excuse_its_draw(_: ModuleType) -> None:
        """The state ends with a count of the words drawn. More than one are the script's."""
        if tuple(state_of("random"))[-1:] == (1,):
            recorder.generators.excuse_draws("random")

    return {} if "rich.style" in recorder.earlier_modules else {"rich.style": excuse_its_draw}
