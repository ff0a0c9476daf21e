"""Whether what is installed meets the requirements of what is installed."""

from collections.abc import Iterator, Mapping, Sequence

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from ...model.setup import Python, canonical_name


def unmet_requirements(
    versions: Mapping[str, str], requirements: Mapping[str, Sequence[str]], python: Python
) -> Iterator[str]:
    """A sentence for each requirement that the installed versions do not meet.

    Both mappings are by canonical name. Extras are left out: nothing says which were asked for.
    """
    markers = {**python.marker_values, "extra": ""}
    for name, lines in sorted(requirements.items()):
        for line in lines:
            if "extra ==" in line and " or " not in line:  # Most are; parsing is the slow part.
                continue
            try:
                wanted = Requirement(line)
                if wanted.marker and not wanted.marker.evaluate(markers):
                    continue
                installed = versions.get(canonical_name(wanted.name))
                if installed and wanted.specifier.contains(Version(installed), prereleases=True):
                    continue
            except (InvalidRequirement, InvalidVersion):
                continue  # Old metadata that no installer could judge either.
            found = f"{installed} is installed" if installed else "it is not installed"
            yield f"{name} {versions[name]} requires {wanted.name}{wanted.specifier}, but {found}"
