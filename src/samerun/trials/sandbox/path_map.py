"""Where each path of a Setup has its place in a Trial, and which of them the command must use.

The copy of `/a/b` is `ROOT/a/b`, so all relative paths lead where they did, and none leads out.
"""

import os
import re
from collections.abc import Iterable
from urllib.parse import unquote

from ...analysis.changes.relocation import environment_prefix
from ...model.paths import absolute, is_within, path_and_parents, relative
from ...model.setup import Input, Setup
from .isolation.caches import CACHE_VARIABLES
from .saved_files import SavedFiles

_PATH_START = re.compile(r"""(?:^|(?<=[=:,;\s'"\[(<>]))/(?!/)|(?<=file://)/|(?<=sqlite:///)/""")
_PATH = re.compile(r"""[^:,;\s'"\])]*""")
_QUOTED_PATH = r"""(?m)(?:^|(?<=['"])|(?<=file://))/[^'"\r\n\0]+"""
_SAYS_OUTPUT = re.compile(r"(?i)out(?![a-z])|output|save|logs?(?![a-z])|logdir|dest|result|^-o$")
_MAX_LINKS = 40


class PathMap:
    def __init__(self, setup: Setup, root: str, contents: SavedFiles, given: Iterable[str]):
        """`given` are inputs that the user has put elsewhere."""
        self.root = root
        self.sources = {absolute(source.path, "/") for source in setup.sources}
        self.prefix = absolute(prefix, "/") if (prefix := environment_prefix(setup)) else None
        #: The target, as it is spelled, of each link in a source.
        self.links = {
            absolute(name, source): os.fsdecode(target)
            for source, manifest in setup.manifests.items()
            for name, file in manifest.items()
            if file.kind == "link" and (target := contents.get(file.hash))
        }
        self.inputs: dict[str, Input] = {
            self.resolved(setup.absolute(item.path)): item for item in setup.inputs
        }
        self.outputs = {self.resolved(setup.absolute(item.path)) for item in setup.outputs}
        self.output_folders = set(map(self.resolved, setup.output_folders))

        copied = {path for path, item in self.inputs.items() if item.kept or item.rewritten}
        #: The paths that are redirected to the Trial's copies, with all beneath them.
        self._redirected = self.sources | self.outputs | copied | set(given)
        self._above = {folder for path in self._redirected for folder in path_and_parents(path)}
        self._above -= set(path_and_parents(setup.variables.get("HOME", "")))
        self._redirected.update([self.prefix] if self.prefix else [])
        #: Folders outside the sources that a setting was moved to.
        self.moved: set[str] = set()

    def copy_of(self, path: str) -> str:
        return (self.root + absolute(path, "/").replace("//", "/")).rstrip("/")

    def is_in_a_source(self, path: str) -> bool:
        return "/" in self.sources or not self.sources.isdisjoint(path_and_parents(path))

    def target_of(self, link: str) -> str:
        return absolute(self.links[link], os.path.dirname(link))

    def resolved(self, path: str) -> str:
        """The path without the links that lead into a source: its own, or such as `~/work`."""
        if not self.is_in_a_source(path):
            real = os.path.realpath(path)
            return real if self.is_in_a_source(real) else path
        for _ in range(_MAX_LINKS):
            link = next(
                (link for link in reversed([*path_and_parents(path)]) if link in self.links), None
            )
            if link is None or not self.is_in_a_source(self.target_of(link)):
                break
            path = absolute(relative(path, link), self.target_of(link))
        return path

    def rewrite_paths(self, name: str, text: str) -> str:
        """An argument or variable, with its absolute paths moved to the copies where they must."""
        for start in reversed([found.start() for found in _PATH_START.finditer(text)]):
            rest = text[start:]
            for spelled in dict.fromkeys((rest, _PATH.match(rest)[0])):  # type: ignore[index]
                path = os.path.normpath(spelled)
                real = path if self.is_in_a_source(path) else self.resolved(path)
                if self._must_redirect(real, name if spelled == rest else ""):
                    self.moved.update([] if self.is_in_a_source(real) else [real])
                    moved = spelled if real == path else real
                    text = text[:start] + self.root + moved + rest[len(spelled) :]
                    break
        return text

    def rewrite_editable_file(self, content: bytes) -> bytes:
        """A file of an editable install, with its paths leading to the sources' copies."""
        if b"\0" in content:
            return content
        return os.fsencode(re.sub(_QUOTED_PATH, self._repointed, os.fsdecode(content)))

    def _repointed(self, found: re.Match[str]) -> str:
        path = unquote(found[0]) if found.string.endswith("file://", 0, found.start()) else found[0]
        if self.is_in_a_source(path):
            return self.root + found[0]
        return self.copy_of(real) if self.is_in_a_source(real := self.resolved(path)) else found[0]

    def _must_redirect(self, path: str, name: str) -> bool:
        if name in CACHE_VARIABLES:
            return self.is_in_a_source(path)
        if path in self._above or not self._redirected.isdisjoint(path_and_parents(path)):
            return True
        if any(is_within(known, path) or is_within(path, known) for known in self.inputs):
            return False
        # `--out /scratch/run` may give `/scratch/run.pt`; or no hook saw what was written there.
        is_stem = any(re.match(r"[._-]", o.removeprefix(path)) for o in self.outputs)
        is_special = path == "/" or path.startswith(("/dev/", "/proc/"))
        return not is_special and (is_stem or _SAYS_OUTPUT.search(name) is not None)
