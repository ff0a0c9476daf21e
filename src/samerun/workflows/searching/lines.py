"""The states through which a cause went on its way from GOOD to BAD: releases, or commits."""

import abc
import functools
import itertools
import pathlib
import stat
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...analysis.mixing.slots import Blend, Installed, Slot, essence, values_of
from ...analysis.search.commits import Step
from ...model.change import Commit
from ...model.errors import SamerunError
from ...model.manifest import File
from ...model.setup import Package, canonical_name
from ...probes.child import ProbeError
from ...trials.pinning import replacing_pins
from ...trials.releases import releases_before, version_of
from .repository import Entry, Repository, Tree
from .subject import State, Subject

_GIT_MODES = {"file": "100644", "executable": "100755", "link": "120000"}
_LFS_POINTER = b"version https://git-lfs"


class Stop(NamedTuple):
    """What leads to one state from the state before: a release, a commit, or neither."""

    name: str
    commit: Commit | None = None


UNCOMMITTED = Stop("uncommitted edits")


class Line(abc.ABC):
    """State 0 is `before`, and the last is `after`. `stops[n - 1]` leads to state n."""

    stops: list[Stop]

    def __init__(self, subject: Subject, name: str, before: State, after: State) -> None:
        self._subject, self._name = subject, name
        self._before, self._after = before, after
        self._recorded = values_of(subject.good)
        self.state = functools.cache(self._state)

    def _state(self, index: int) -> State:
        if index in (0, len(self.stops)):
            return self._after if index else self._before
        stop = self.stops[index - 1]
        label = f"{self._name} {f'at {stop.name[:10]}' if stop.commit else stop.name}"
        try:
            return self.labelled(self._blend(index), label)
        except SamerunError as error:
            return State({}, label, self._subject.redactor.text(str(error)))

    @abc.abstractmethod
    def _blend(self, index: int) -> Blend: ...

    def labelled(self, blend: Blend, label: str) -> State:
        """What is as in GOOD is left out, so that one Setup has one Trial."""
        unlike = (s for s in blend if essence(s, blend[s]) != essence(s, self._recorded.get(s)))
        return State({slot: blend[slot] for slot in unlike}, label)

    def value(self, state: State, slot: Slot) -> Any:
        return state.blend.get(slot, self._recorded.get(slot))

    def moved(self, a: State, b: State, kind: str) -> list[Slot]:
        slots = (slot for slot in sorted({*a.blend, *b.blend}) if slot.kind == kind)
        return [s for s in slots if essence(s, self.value(a, s)) != essence(s, self.value(b, s))]


def with_release(subject: Subject, blend: Blend, name: str, version: str) -> dict[Slot, Installed]:
    """That release, and the packages that it requires to move: to BAD's, where those will do."""
    setup = subject.attempt(blend).setup
    assert setup.python is not None
    python, theirs = setup.python.version, values_of(subject.bad)

    def resolved(preferred: Sequence[Package]) -> dict[str, str]:
        pins = replacing_pins([f"{name}=={version}"], preferred, python)
        return {name: pin.line.partition("===")[2] for name, pin in pins.items()}

    moves = resolved(setup.packages)
    others = {canonical_name(p.name): p for p in subject.bad.setup.packages if p.origin == "index"}
    others = {n: p for n, p in others.items() if n in moves and n != canonical_name(name)}
    if others:
        kept = [p for p in setup.packages if canonical_name(p.name) not in others]
        moves = {**{n: p.version for n, p in others.items()}, **resolved([*kept, *others.values()])}
    found = {}
    for moved, release in moves.items():
        known = theirs.get(slot := Slot("package", moved))
        is_known = known and (known.package.origin, known.package.version) == ("index", release)
        package = Package(known.package.name if known else moved, release, "index", imported=True)
        found[slot] = known if known and is_known else Installed(package)
    return found


class Releases(Line):
    def __init__(
        self, subject: Subject, ends: tuple[Package, Package], before: State, after: State
    ) -> None:
        super().__init__(subject, ends[1].name, before, after)
        self.slot = Slot("package", canonical_name(ends[1].name))
        a, b = (version_of(package.version) for package in ends)
        python = subject.attempt(after.blend).setup.python
        assert a is not None
        assert b is not None
        assert python is not None
        listed = releases_before(ends[1].name, max(a, b), python.version)
        between = list(itertools.takewhile(lambda v: (version_of(v) or a) > min(a, b), listed))
        self.stops = [*map(Stop, between[:: -1 if a < b else 1]), Stop(ends[1].version)]

    def _blend(self, index: int) -> Blend:
        needs = {slot: value for slot, value in self._after.blend.items() if slot.kind != "package"}
        base = {**self._before.blend, **needs}
        return {**base, **with_release(self._subject, base, self._name, self.stops[index - 1].name)}


class Commits(Line):
    """What the lines of a source and of a git dependency share."""

    def __init__(
        self, subject: Subject, name: str, before: State, after: State, repository: Repository
    ) -> None:
        super().__init__(subject, name, before, after)
        self.repository = repository
        self._steps: list[Step] = []

    def _follow(self, commits: tuple[str, str], paths: Sequence[str]) -> None:
        self._steps = self.repository.steps(*commits, paths)
        self.stops = [Stop(s.commit, Commit(s.commit, "", s.undone)) for s in self._steps]

    def commit_of(self, stop: Stop) -> Commit | None:
        """With its subject, which is looked up only now."""
        if stop.commit is None:
            return None
        subject = self._subject.redactor.text(self.repository.subject(stop.name))
        return stop.commit._replace(subject=subject)


class Edits(Commits):
    """Of some files of a source. GOOD's uncommitted edits stay for as long as they apply."""

    def start(self, commits: tuple[str, str], paths: Mapping[Slot, str]) -> None:
        """`paths` says where each file lies in the repository."""
        self._paths, names = paths, list(paths.values())
        self._follow(commits, names)
        self._base = self.repository.tree(commits[:1], names)
        self._files: dict[Entry, File] = {}
        self._own, last = (self._tree_of(state) for state in (self._before, self._after))
        committed = self.repository.tree(commits[1:], names)
        if not self._steps or self._carried(committed) != last:
            self.stops.append(UNCOMMITTED)

    def _tree_of(self, state: State) -> Tree:
        tree = {}
        for slot, path in self._paths.items():
            if (file := self.value(state, slot)) is not None:
                if (content := self._subject.contents.get(file.hash)) is None:
                    raise ProbeError(f"the content of {path} is not in the store")
                tree[path] = self.repository.entry(_GIT_MODES[file.kind], content)
                self._files[tree[path]] = file
        return tree

    def _carried(self, tree: Tree) -> Tree:
        return self.repository.merged(self._own, self._base, tree, favour_theirs=True)

    def _blend(self, index: int) -> Blend:
        heads = self._steps[index - 1].heads
        tree = self._carried(self.repository.tree(heads, list(self._paths.values())))
        return {**self._after.blend, **dict(self._saved(tree))}

    def _saved(self, tree: Tree) -> Iterator[tuple[Slot, File | None]]:
        for slot, path in self._paths.items():
            if (entry := tree.get(path)) and entry not in self._files:
                if (content := self.repository.content(entry)).startswith(_LFS_POINTER):
                    raise ProbeError(f"{path} is kept in Git LFS")
                mode = int(entry.mode, 8)
                mode |= 0o777 * stat.S_ISLNK(mode)
                saved = self._subject.contents.own.put(content)
                self._files[entry] = File(mode, len(content), saved)
            yield slot, entry and self._files[entry]


class Revisions(Commits):
    """Of a package that is installed from git. Each state is built anew."""

    def start(self, commits: tuple[str, str], package: Package) -> None:
        self._package, self._first = package, commits[0]
        self.slot = Slot("package", canonical_name(package.name))
        self._follow(commits, [package.subdirectory] if package.subdirectory else [])
        if not self._steps:
            raise ProbeError("no commit between the two touches it")

    def heads(self, index: int) -> tuple[str, ...]:
        return self._steps[index - 1].heads if index else (self._first,)

    def _blend(self, index: int) -> Blend:
        if len(heads := self.heads(index)) == 1:
            return self._at(heads[0], self._package.url)
        return self.with_tree(self.repository.tree(heads), heads[-1])

    def with_tree(self, tree: Tree, parent: str) -> Blend:
        commit = self.repository.commit(tree, parent)
        return self._at(commit, pathlib.Path(self.repository.folder).as_uri())

    def _at(self, commit: str, url: str | None) -> Blend:
        package = self._package._replace(commit=commit, url=url, digest=None, edited={})
        return {**self._after.blend, self.slot: Installed(package._replace(imported=True))}
