"""Follows what uv says as it installs: which files it downloads, and which packages it builds."""

import contextlib
import re

from ..model.progress import Progress
from ..probes.following import following_stderr
from ..text.plural import abbreviated_list

#: uv names only the files of over 1 MiB. Older releases say "Downloading" for one that is done too.
_DOWNLOADING = re.compile(r"(?m)^Downloading (\S+) \(([\d.]+)([MG])iB\)$")
_DOWNLOADED = re.compile(r"(?m)^ Download(?:ed|ing) (\S+)$")
_BUILDING = re.compile(r"(?m)^ +Building ([\w.-]+)")
_BUILT = re.compile(r"(?m)^ +Built ([\w.-]+)")
_ERROR = re.compile(r"(?ms)^ *(?:error:|[×x] ).*")


def following_uv(progress: Progress) -> contextlib.AbstractContextManager[int]:
    return following_stderr(lambda said: report(said, progress), _error_in)


def _error_in(said: str) -> str:
    return found[0] if (found := _ERROR.search(said)) else said


def report(said: str, progress: Progress) -> None:
    """Tell what is still under way, by all that uv has said so far."""
    sizes_mib = {
        name: float(size) * (1024 if unit == "G" else 1)
        for name, size, unit in _DOWNLOADING.findall(said)
    }
    downloaded, built = set(_DOWNLOADED.findall(said)), set(_BUILT.findall(said))
    if sizes_mib.keys() - downloaded:
        done_mib = sum(size for name, size in sizes_mib.items() if name in downloaded)
        progress.update("Downloading packages (MiB)", int(done_mib), int(sum(sizes_mib.values())))
    elif building := [name for name in _BUILDING.findall(said) if name not in built]:
        progress.update(f"Building {abbreviated_list(building, 3)}")
