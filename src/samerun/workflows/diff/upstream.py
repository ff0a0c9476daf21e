"""Where two runs read different data that recorded runs wrote: what changed between those."""

from collections.abc import Callable, Iterator

from ...model.change import Change
from ...model.content import changed_files
from ...model.named_tuple import NamedTuple
from ...model.paths import program_of
from ...model.run import Attempt
from ...model.setup import Input
from ...runs.lineage import Lineage, Use
from ...store.objects import ObjectStore

#: How many steps of a pipeline are followed back.
_MAX_DEPTH = 5


class Reader(NamedTuple):
    """`objects` is None for the present."""

    attempt: Attempt
    objects: ObjectStore | None
    lineage: Lineage

    def writer_of(self, item: Input) -> Use | None:
        return self.lineage.writer_of(item, self.attempt.started, self.objects)

    def input_named(self, name: str) -> Input | None:
        """A file of the project is named with its source, and any other input by its path."""
        project = self.attempt.setup.project
        paths = (name, name.removeprefix(f"{project.name}/")) if project else (name,)
        inputs = {item.path: item for item in self.attempt.setup.inputs}
        return next((inputs[path] for path in paths if path in inputs), None)


Readers = tuple[Reader, Reader]
#: The Changes between two attempts, which it returns with the files of their folders filled in.
FindChanges = Callable[[Use, Use], tuple[list[Change], tuple[Attempt, Attempt]]]


class UpstreamSearch:
    def __init__(self, find_changes: FindChanges) -> None:
        self._find_changes = find_changes
        self._suspects: dict[tuple[tuple[str, int], ...], tuple[Change, ...]] = {}

    def explain(self, changes: list[Change], readers: Readers, depth: int = 0) -> list[Change]:
        """The Changes, with the writers of each input and the suspects between them."""
        if depth == _MAX_DEPTH:
            return changes
        read_only_by_a = [
            item
            for change in changes
            for one in (change, *change.effects)
            if one.kind == "input" and one.b is None and (item := readers[0].input_named(one.name))
        ]
        explained = []
        for change in changes:
            writers = (
                pair
                for one in (change, *change.effects)
                if one.suspect and one.kind in ("input", "file")
                for pair in _writers(one, readers, read_only_by_a)
            )
            if pair := next(writers, None):
                change = self._with_upstream(change, pair, readers, depth)
            explained.append(change)
        return explained

    def _with_upstream(
        self, change: Change, writers: tuple[Use, Use], readers: Readers, depth: int
    ) -> Change:
        key = tuple((use.stored.folder, use.attempt.number) for use in writers)
        if key not in self._suspects:
            found, attempts = self._find_changes(*writers)
            a, b = (
                Reader(attempt, use.stored.objects, reader.lineage)
                for attempt, use, reader in zip(attempts, writers, readers, strict=True)
            )
            suspects = [one for one in found if one.suspect]
            self._suspects[key] = tuple(self.explain(suspects, (a, b), depth + 1))
        ids = tuple(use.stored.run.info.id for use in writers)
        return change._replace(written_by=ids, upstream=self._suspects[key])


def _writers(
    change: Change, readers: Readers, read_only_by_a: list[Input]
) -> Iterator[tuple[Use, Use]]:
    """Two runs that wrote the two sides. Data under two names must have come from one program."""
    old, new = (reader.input_named(change.name) for reader in readers)
    if new is None:
        return
    if old:
        pairs = [_writers_of_input(old, new, readers)]
    elif b := readers[1].writer_of(new):
        candidates = filter(None, map(readers[0].writer_of, read_only_by_a))
        pairs = [(a, b) for a in candidates if _program(a) == _program(b)]
    else:
        return
    for a, b in pairs:
        if a and b and (a.stored.folder, a.attempt.number) != (b.stored.folder, b.attempt.number):
            yield a, b


def _writers_of_input(old: Input, new: Input, readers: Readers) -> tuple[Use | None, Use | None]:
    """Of a folder, those of its first changed file: others may have come from anywhere."""
    for name, how in changed_files(old.listed_files, new.listed_files).items():
        if how == "changed":
            old, new = (_file_in(folder, name) for folder in (old, new))
            break
    return readers[0].writer_of(old), readers[1].writer_of(new)


def _file_in(folder: Input, name: str) -> Input:
    file = folder.listed_files[name]
    return Input(f"{folder.path}/{name}", file.size, file.hash)


def _program(use: Use) -> str:
    """The script that Python ran, even if the command is `torchrun` or a console script."""
    setup = use.attempt.setup
    return program_of(setup.programs[0].command) if setup.programs else " ".join(setup.command[:2])
