"""A run's packages, as lines that an installer takes."""

import re
from collections.abc import Iterator
from urllib.parse import quote

from ..model.errors import SamerunError
from ..model.gap import Gap
from ..model.setup import REDACTED, Package, Setup, Source
from ..text.ansi import printable


def requirements(setup: Setup, gaps: list[Gap]) -> list[str]:
    """One requirement per package. What a line cannot give back exactly is added to `gaps`."""
    lines = []
    for package in setup.packages:
        if package.origin != "conda":
            source = next((source for source in setup.sources if source.path == package.url), None)
            lines.append(printable(requirement(package, source)))
            gaps += (Gap("package", package.name, why) for why in _caveats(package, source))
    if from_conda := sum(package.origin == "conda" for package in setup.packages):
        gaps.append(
            Gap("package", f"{from_conda} conda packages", "left out; `--format conda` lists them")
        )
    return lines


def requirement(package: Package, source: Source | None) -> str:
    if package.origin == "index" or not package.url:
        return f"{package.name}=={package.version}"
    url, commit, subdirectory = package.url, package.commit, package.subdirectory
    if package.origin == "editable" and source and source.commit:
        top = (
            source.path.removesuffix(f"/{source.subdirectory}")
            if source.subdirectory
            else source.path
        )
        url, commit, subdirectory = _as_url(source.remote, top), source.commit, source.subdirectory
    elif package.origin == "editable":
        url = _as_url(None, url)
    url = f"git+{url}@{commit}" if commit else url
    return f"{package.name} @ {url}" + (
        f"#subdirectory={quote(subdirectory)}" if subdirectory else ""
    )


def _as_url(remote: str | None, checkout: str) -> str:
    """Git also takes `host:path` and plain paths for remotes, and installers do not."""
    if remote and "://" in remote:
        return remote
    if remote and (short := re.fullmatch(r"([^/:]+):/?(.*)", remote)):
        return f"ssh://{short[1]}/{short[2]}"
    return "file://" + quote(checkout, errors="surrogateescape")  # It surely has the commit.


def _caveats(package: Package, source: Source | None) -> Iterator[str]:
    if package.origin == "editable" and not (source and source.commit):
        yield "it has no commit, so this names its folder, whatever that holds today"
    elif package.origin == "editable" and source and source.dirty:
        yield "it was dirty, and this commit lacks the uncommitted changes that ran"
    elif package.is_built_from_folder:
        yield "it was built from a folder, whose content at that time is not on record"
    if package.edited:
        yield f"{', '.join(package.edited)} had been edited after it was installed"
    if package.shadowed_by:
        yield f"{package.shadowed_by} was imported in its place"
    if REDACTED in (package.url or ""):
        yield "its address held a secret, which must be filled in again"


def conda_list(setup: Setup, gaps: list[Gap]) -> list[str]:
    """An explicit list, which conda installs without solving."""
    from_conda = [package for package in setup.packages if package.origin == "conda"]
    if not from_conda:
        raise SamerunError("the run was not in a conda environment; use --format requirements")
    gaps += (
        Gap("package", p.name, "left out, since its address is not on record")
        for p in from_conda
        if not p.url
    )
    if others := [package.name for package in setup.packages if package.origin != "conda"]:
        gaps.append(
            Gap("package", ", ".join(others), "not from conda; `--format requirements` lists them")
        )
    return ["@EXPLICIT", *(printable(package.url) for package in from_conda if package.url)]
