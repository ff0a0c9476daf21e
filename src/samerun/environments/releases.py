"""The releases of a package that the user's indexes have for one Python.

uv has no command that lists them, so it is asked for the newest, then the newest before that, and
so on. That way all its settings hold, and it leaves out what is yanked or cannot be installed.
"""

import os
from collections.abc import Iterator

from packaging.version import InvalidVersion, Version

from ..model.errors import BuildError
from ..probes.command import ProbeError
from .uv import pip_settings, run_uv

#: uv exits with 1 if no release fits, and with 2 on an error such as an index that is down.
_EXIT_CODES = (0, 1)


def version_of(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def releases_before(name: str, newest: Version, python: str) -> Iterator[str]:
    """Versions, newest first and no pre-releases. Raises `BuildError` if the index cannot tell.

    Of a package that has wheels, only releases with a wheel count: an old one would take long to
    compile, and mostly fail.
    """
    options = ["--no-deps", "--no-header", "--no-annotate", "--prerelease=disallow"]
    options.append(f"--python-version={python}")
    if "extra-index-url" in pip_settings(os.environ):  # pip takes the best of all its indexes.
        options.append("--index-strategy=unsafe-best-match")
    if _newest(name, [*options, "--only-binary=:all:"]):
        options.append("--only-binary=:all:")
    elif not _newest(name, options):
        raise BuildError(f"the package index has no release of {name} for Python {python}")
    while found := _newest(f"{name}<{newest.public}", options):
        yield found
        newest = Version(found)


def _newest(requirement: str, options: list[str]) -> str:
    """The newest version that meets the requirement, or "" if none does."""
    try:
        pin = run_uv(["pip", "compile", "-", *options], requirement, exit_codes=_EXIT_CODES)
    except ProbeError as error:
        raise BuildError(f"uv could not list releases: {error}") from None
    return pin.partition("==")[2].strip()
