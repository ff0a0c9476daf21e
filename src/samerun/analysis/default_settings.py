"""Settings files that a library writes on first use, and reads ever after, as `keras.json`."""

import re

from ..model.paths import is_within, relative
from ..model.setup import Setup

_SETTINGS_VARIABLE = re.compile(r"\w+_(HOME|CONFIG_?DIR|CONFIG)")
_CACHE = re.compile(r"(?i)cache|/(hub|datasets|checkpoints|runs|outputs?)/")


def default_settings(setup: Setup) -> dict[str, str]:
    """The fingerprint of each that the run wrote, by its path.

    They lie where programs keep their settings: in a hidden folder of the home folder, or in one
    that a variable such as `KERAS_HOME` names. A result that a script caches lies elsewhere.
    """
    variables = setup.variables
    folders = [v for name, v in variables.items() if _SETTINGS_VARIABLE.fullmatch(name) and v]

    def place_of(path: str) -> str | None:
        inner = (relative(path, folder) for folder in folders if is_within(path, folder))
        in_home = relative(path, variables.get("HOME") or "\0")
        return next(inner, in_home if in_home.startswith(".") else None)

    return {
        output.path: output.fingerprint
        for output in setup.outputs
        if output.fingerprint
        and (place := place_of(output.path))
        and not _CACHE.search(f"/{place}")
    }
