"""Where to look for a run's packages, besides the indexes that the user has set up."""

import functools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from ..model.named_tuple import NamedTuple
from ..model.paths import absolute, is_within, path_and_parents
from ..model.setup import REDACTED, Setup, canonical_name
from ..probes.command import ProbeError
from ..probes.python.distribution import path_of_url
from .index_files import (
    Index,
    ReadFile,
    indexes_for_pip,
    indexes_in_lock,
    indexes_in_settings,
    read_if_present,
)
from .uv import BEST_MATCH, run_uv, uv_variables

_PIP_FILE = re.compile(
    r"[^/]*(requirements|constraints)[^/]*\.(txt|in)|requirements/[^/]*\.(txt|in)"
    r"|environment[^/]*\.ya?ml"
)
_VARIABLE = re.compile(r"\$\{(\w+)\}")
#: The builds that PyTorch publishes, each in an index of that name, and what it publishes there.
PYTORCH_INDEXES = "https://download.pytorch.org/whl"
_PYTORCH_BUILD = re.compile(r"cpu|xpu|cu\d+|rocm\d+(\.\d+)+")
_PYTORCH_PACKAGE = re.compile(
    r"torch(|vision|audio|ao|codec|rec|text|data|tune)|(pytorch-)?triton(-rocm|-xpu)?"
    r"|fbgemm-gpu|xformers"
)
#: PyTorch Geometric's `+pt24cu121` is on a page for torch 2.4.0+cu121.
PYG_PAGES = "https://data.pyg.org/whl"
_PYG_BUILD = re.compile(r"pt(\d)(\d+)(cpu|cu\d+)")
#: uv exits with 1 if no release fits, and with 2 on an error such as an index that is down.
_FOUND_OR_NOT = (0, 1)


class IndexChoice(NamedTuple):
    """Some indexes for uv to ask before the user's own."""

    indexes: tuple[Index, ...] = ()
    #: uv's `--index-strategy`, if it is not to be the user's.
    strategy: str | None = None
    #: Only the flat ones are asked.
    has_no_index: bool = False

    @property
    def options(self) -> tuple[str, ...]:
        strategy = (f"--index-strategy={self.strategy}",) if self.strategy else ()
        return (*strategy, "--no-index") if self.has_no_index else strategy

    def added_to(self, variables: dict[str, str]) -> dict[str, str]:
        """A URL may hold a password, which other users could see among uv's arguments."""
        added = dict(variables)
        for index in reversed(self.indexes):
            named = f"{index.name}={index.url}" if index.name else index.url
            if index.is_flat:
                added["UV_FIND_LINKS"] = f"{index.url},{added.get('UV_FIND_LINKS', '')}".strip(",")
            elif index.is_default:
                added["UV_DEFAULT_INDEX"] = named
            else:
                added["UV_INDEX"] = f"{named} {added.get('UV_INDEX', '')}".strip()
        return added


USERS_INDEXES = IndexChoice()


def only_from(index: Index) -> IndexChoice:
    """It is asked first, and PyPI not at all, where anyone can take a private package's name."""
    both = index._replace(is_default=False), index._replace(is_default=True, name=None)
    return IndexChoice(both[:1] if index.is_flat else both, "first-index", index.is_flat)


class ProjectIndexes:
    """The indexes that a run's saved files name. They are read when they are first needed."""

    def __init__(self, setup: Setup, content_of: Callable[[str], bytes | None]) -> None:
        """`content_of` gives a saved file by its hash."""
        self._setup, self._content_of = setup, content_of

    def own(self, name: str) -> list[Index]:
        """Those to which the project ties the package. Markers or extras choose among several."""
        return [index for index in self._named if name in (index.packages or ())]

    def publishers(self, name: str, version: str) -> list[Index]:
        """Where the makers of a build such as `2.6.0+cu126` publish it."""
        if found := _PYG_BUILD.fullmatch(version.partition("+")[2]):
            page = f"{PYG_PAGES}/torch-{found[1]}.{found[2]}.0+{found[3]}.html"
            return [Index(page, is_flat=True)]
        # The Triton of a nightly build has a commit for its label, and lies beside that torch.
        torch = (p.version for p in self._setup.packages if canonical_name(p.name) == "torch")
        for known in (version, *torch) if "+" in version else ():
            build = known.partition("+")[2]
            if _PYTORCH_PACKAGE.fullmatch(name) and _PYTORCH_BUILD.fullmatch(build):
                return [Index(f"{PYTORCH_INDEXES}/{'nightly/' * ('.dev' in known)}{build}")]
        return []

    def choices(self, strategy: str | None = None) -> list[IndexChoice]:
        """For any package: what the project names, and then less of it, since an index may be out
        of reach from here. The last choice is the user's own settings."""
        shared = tuple(index for index in self._named if index.packages is None)
        if strategy is None and any(index.is_for_pip for index in shared):
            strategy = BEST_MATCH
        as_extras = tuple(index._replace(is_default=False) for index in shared)
        found = [IndexChoice(indexes, strategy) for indexes in (shared, as_extras) if indexes]
        if flat := tuple(index for index in shared if index.is_flat):
            found.append(IndexChoice(flat, strategy, has_no_index=True))
        return [*dict.fromkeys(found), USERS_INDEXES]

    def newest(self, name: str, requirement: str, options: Sequence[str]) -> str:
        """The newest version that meets a package's requirement, or "" if there is none.

        Raises `ProbeError` if the indexes cannot tell.
        """
        arguments = ["-", "--no-deps", "--no-header", "--no-annotate", *options]
        errors, answers = [], []
        for choice in [*map(only_from, self.own(name))] or self.choices():
            try:
                answers.append(_compile(arguments, requirement, choice, _FOUND_OR_NOT))
            except ProbeError as error:
                errors.append(error)
            if any(answers):
                break
        if not answers:
            raise errors[0]
        return answers[-1].partition("==")[2].strip()

    def compile(self, arguments: Sequence[str], stdin: str, versions: Mapping[str, str]) -> str:
        """Runs `uv pip compile` for packages of these versions, with the first choice that can."""
        tied = tuple(i._replace(is_default=False) for name in versions for i in self.own(name))
        published = tuple(i for item in versions.items() for i in self.publishers(*item))
        errors = []
        for added in dict.fromkeys((tied, tied + published)):
            for choice in self.choices():
                if added:  # They have old copies of other packages, which must not hide the rest.
                    indexes = tuple(dict.fromkeys(added + choice.indexes))
                    choice = choice._replace(indexes=indexes, strategy=BEST_MATCH)
                try:
                    return _compile(arguments, stdin, choice)
                except ProbeError as error:
                    errors.append(error)
        raise errors[0]

    @functools.cached_property
    def _named(self) -> list[Index]:
        """Today's files supply the credentials, which may have been redacted or changed.

        Only they lead to the user's variables: a pack's files could send those to any address.
        """
        found = []
        for folder in self._folders():
            declared = list(self._declared(folder, self._saved))
            found += [*declared, *indexes_in_lock(folder, self._saved, declared)]
        today = {i.address: i for f in self._folders() for i in self._declared(f, read_if_present)}
        usable = []
        for index in found:
            if known := today.get(index.address):
                url = _VARIABLE.sub(lambda name: os.environ.get(name[1], name[0]), known.url)
            else:
                url = index.address if REDACTED in index.url or "${" in index.url else index.url
            # uv stops at a folder that is not there, or a variable that is not set.
            if os.path.exists(path_of_url(url) or "/") and "${" not in url:
                usable.append(index._replace(url=url, name=known.name if known else None))
        return list(dict.fromkeys(usable))

    def _folders(self) -> list[str]:
        """Where the run's environment can have been set up. Vendored code has no say."""
        setup, root = self._setup, self._root
        scripts = (absolute(w, setup.cwd or root) for w in setup.command if w.endswith(".py"))
        places = [setup.cwd, *map(os.path.dirname, scripts)]
        places.append(os.path.dirname(setup.python.prefix or "") if setup.python else None)
        parents = (folder for place in places if place for folder in path_and_parents(place))
        return [*dict.fromkeys(f for f in (*parents, root) if setup.project and is_within(f, root))]

    @property
    def _root(self) -> str:
        return self._setup.project.path if self._setup.project else "/"

    def _declared(self, folder: str, read: ReadFile) -> Iterator[Index]:
        yield from indexes_in_settings(folder, read)
        paths = (f"{self._root}/{name}" for name in self._setup.manifests.get(self._root, {}))
        for_pip = [p for p in paths if _PIP_FILE.fullmatch(p.removeprefix(f"{folder}/"))]
        yield from indexes_for_pip(sorted(for_pip), read)

    def _saved(self, path: str) -> bytes | None:
        """A file that held a secret may not have been saved. Today's then stands in."""
        file = self._setup.manifests.get(self._root, {}).get(path.removeprefix(f"{self._root}/"))
        if file is None:
            return None
        is_saved = file.kept and file.kind != "link"
        return self._content_of(file.hash) if is_saved else read_if_present(path)


def _compile(
    arguments: Sequence[str], stdin: str, choice: IndexChoice, exit_codes: tuple[int, ...] = (0,)
) -> str:
    command = ["pip", "compile", *arguments, *choice.options]
    return run_uv(command, stdin, variables=choice.added_to(uv_variables()), exit_codes=exit_codes)
