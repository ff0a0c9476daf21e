"""Settings files that a library writes on first use, and reads ever after, as `keras.json`."""

from ..model.library_files import is_settings_file
from ..model.setup import Setup


def default_settings(setup: Setup) -> dict[str, str]:
    """The fingerprint of each that the run wrote, by its path."""
    return {
        output.path: output.fingerprint
        for output in setup.outputs
        if output.fingerprint and is_settings_file(output.path, setup.variables)
    }
