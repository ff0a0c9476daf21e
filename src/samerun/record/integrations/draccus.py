"""Records what draccus parses as the run's config. Its argparse sees only the given options."""

from types import ModuleType

from ..core.patching import Patch
from ..hooks.arguments import noting_result
from . import RecorderApi


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    def patch(module: ModuleType) -> None:
        parser = module.ArgumentParser
        parser.parse_args = noting_result(recorder.dispatcher, parser.parse_args, lambda one: one)

    return {"draccus.argparsing": patch}
