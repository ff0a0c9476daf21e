"""The variants of some files of a repository, from GOOD's to BAD's."""

import contextlib
import functools
import stat
from collections.abc import Mapping, Sequence

from ....analysis.changes.pair import differing
from ....git.linearize import HistoryStep
from ....git.scratch_clone import ConflictError, ScratchClone, Tree, TreeEntry
from ....model.change import Edits, SetupPart
from ....model.manifest import File
from ....probes.command import ProbeError
from ...search.binary import boundary
from ...search.space import SearchSpace, Variant
from .commits import commit_entries
from .search import Blame, Narrowing
from .timeline import Timeline, TimelineEntry

_GIT_MODES = {"file": "100644", "executable": "100755", "link": "120000"}
_LFS_POINTER = b"version https://git-lfs"
_UNCOMMITTED = TimelineEntry("uncommitted edits")
LOST = TimelineEntry("without GOOD's uncommitted edit")


class FileTimeline(Timeline):
    """Only these files move. GOOD's uncommitted edits stay until a commit takes their place."""

    noun = "commits"

    def __init__(
        self,
        space: SearchSpace,
        whole: Blame,
        name: str,
        repository: ScratchClone,
        commits: tuple[str, str],
        paths: Mapping[SetupPart, str],
    ) -> None:
        super().__init__(space, name, (whole.before, whole.after), [])
        self._repository, self._files, self.paths = repository, dict[TreeEntry, File](), paths
        #: For each variant, the commits that it is based on.
        self.heads: list[tuple[str, ...]] = [commits[:1]]
        #: By their number, the variants that are not as committed.
        self._trees = {0: self._tree_of(whole.before)}
        #: Edits that came to nothing: the variants that have one, and the trees around it.
        self._dropped: list[tuple[range, Tree, Tree]] = []
        carried = self._follow(repository.steps_between(*commits, list(paths.values())))
        last, committed = self._tree_of(whole.after), self._committed(commits[1:])
        if not self.entries or (committed if carried is None else carried) != last:
            self._add(LOST if last == committed else _UNCOMMITTED, commits[1:], last)
        self._trees[len(self.entries)] = last

    def _add(
        self, timeline_entry: TimelineEntry, heads: tuple[str, ...], tree: Tree | None = None
    ) -> None:
        self.entries.append(timeline_entry)
        self.heads.append(heads)
        self._trees.update({} if tree is None else {len(self.entries): tree})

    def _follow(self, steps: Sequence[HistoryStep]) -> Tree | None:
        """Adds the entries. Returns the last variant, if that still has an edit of GOOD's."""
        own, base = self._trees[0], self._committed(self.heads[0])
        for step, timeline_entry in zip(steps, commit_entries(steps), strict=True):
            tree = None
            with contextlib.suppress(ConflictError):
                if own != base:
                    new = self._committed(step.heads)
                    if (kept := self._kept(own, base, new)) != own:
                        self._add(LOST, self.heads[-1], kept)
                    tree = self._repository.merge(kept, base, new, favour_theirs=True)
                    own, base = tree, new
            self._add(timeline_entry, step.heads, tree)
        return None if own == base else own

    def _kept(self, own: Tree, base: Tree, new: Tree) -> Tree:
        """`own` less the edits for which `new` has no room, and which it has not taken in."""
        kept = dict(own)
        for path, _, _ in differing(own, base):
            a, origin, b = ({path: t[path]} if path in t else {} for t in (own, base, new))
            try:
                self._repository.merge(a, origin, b)
            except ConflictError:
                if self._repository.revert(b, origin, a) is None:
                    kept = {p: entry for p, entry in kept.items() if p != path} | origin
        return kept

    def _committed(self, heads: Sequence[str]) -> Tree:
        return self._repository.read_tree(heads, list(self.paths.values()))

    def tree(self, index: int) -> Tree:
        tree = self._trees[index] if index in self._trees else self._committed(self.heads[index])
        for span, before, after in self._dropped:
            if index in span:
                if (without := self._repository.revert(tree, before, after)) is None:
                    raise ConflictError("an edit that was later taken back cannot be left out")
                tree = without
        return tree

    def drop_if_taken_back(self, narrowing: Narrowing, low: int, high: int) -> bool:
        """Takes that step's edit out of all variants, if a later step ends its effect."""
        repository, before, after = self._repository, self.tree(low), self.tree(high)

        def has_it(index: int) -> bool | None:
            with contextlib.suppress(ConflictError):
                return repository.revert(self.tree(index), before, after) is not None
            return None

        if high == len(self.entries) or has_it(len(self.entries)):
            return False
        last, first_without = boundary(high, len(self.entries), has_it)
        with_it = self.tree(last)
        without = repository.revert(with_it, before, after)
        if without is None or first_without - last > 1:
            return False
        # A file that is no part of the cause ends as in GOOD, whatever became of it in BAD.
        others = (path for part, path in self.paths.items() if part not in self._after.edits)
        is_put_back = repository.revert(self.tree(first_without), with_it, without) is not None
        if not is_put_back or any(before.get(path) != after.get(path) for path in others):
            label = f"{self.variant(last).label}, less {self.entries[low].name[:10]}"
            control = self.labelled_variant(self._edits_for_tree(without), label)
            if not narrowing.same(self.variant(first_without), control):
                return False
        self._dropped.append((range(high, first_without), before, after))
        self.variant = functools.cache(self._variant)
        return True

    def _tree_of(self, variant: Variant) -> Tree:
        tree = {}
        for part, path in self.paths.items():
            if (file := self.value(variant, part)) is not None:
                if (content := self._space.contents.get(file.hash)) is None:
                    raise ProbeError(f"the content of {path} is not in the store")
                tree[path] = self._repository.write_blob(_GIT_MODES[file.kind], content)
                self._files[tree[path]] = file
        return tree

    def _edits(self, index: int) -> Edits:
        return self._edits_for_tree(self.tree(index))

    def _edits_for_tree(self, tree: Tree) -> Edits:
        files = {part: self._file(path, tree.get(path)) for part, path in self.paths.items()}
        return {**self._after.edits, **files}

    def _file(self, path: str, entry: TreeEntry | None) -> File | None:
        if entry and entry not in self._files:
            if (content := self._repository.read_blob(entry)).startswith(_LFS_POINTER):
                raise ProbeError(f"{path} is kept in Git LFS")
            mode = int(entry.mode, 8)
            if stat.S_ISLNK(mode):
                mode |= 0o777
            self._files[entry] = File(mode, len(content), self._space.contents.own.put(content))
        return entry and self._files[entry]
