"""A case: a public project, how to run it, and the changes to plant in it."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

CASES = Path(__file__).parent / "cases"


@dataclass(frozen=True)
class Edit:
    """One change to a project, its command or its environment."""

    #: A shell command that is run in the case's `cwd`.
    shell: str = ""
    #: They are added to the command. `--option value` replaces a value that it has.
    arguments: str = ""
    variables: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Cause(Edit):
    #: code, data, package, variable or argument.
    kind: str = ""
    #: A part of the name that `diff` and `bisect` should give it.
    name: str = ""


@dataclass(frozen=True)
class Longer(Edit):
    """Sets the number of steps, epochs or rounds to `{n}`. It can be applied again and again."""

    #: An `n` that takes some seconds.
    start: int = 1

    def to(self, count: int) -> Edit:
        return Edit(*(text.replace("{n}", str(count)) for text in (self.shell, self.arguments)))


@dataclass(frozen=True, kw_only=True)
class Case:
    name: str
    repository: str
    commit: str
    about: str
    #: Git pathspecs, for a repository of which only a part is needed.
    paths: list[str] = field(default_factory=list)
    python: str = "3.11"
    packages: list[str]
    #: Files of the case's own, by their paths in the project.
    files: dict[str, str] = field(default_factory=dict)
    #: A shell command that makes the data, in the project's root. Git does not track `untracked`.
    prepare: str = ""
    untracked: list[str] = field(default_factory=list)

    cwd: str = "."
    command: str
    variables: dict[str, str] = field(default_factory=dict)
    #: Arguments that give `compare`'s `{seed}` to the script, if it takes one.
    seed: str = ""
    #: The suite's key of that name, for a script that takes none.
    vary_seeds: bool = False

    #: The result as the corpus reads it: a pattern for the printed scores, and globs of files.
    printed: str = ""
    checkpoints: list[str] = field(default_factory=list)

    #: What has to be on record: a part of a config key and of an input's path, if there is any.
    config: str = ""
    data: str = ""
    metric: str
    better: str = "lower"

    cause: Cause
    harmless: list[Edit]
    #: An edit of tracked files that makes `metric` worse.
    harmful: Edit
    #: For `benchmarks/corpus_cost.py`.
    longer: Longer


def load_case(path: Path) -> Case:
    keys = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    edits = {
        "cause": Cause(**keys["cause"]),
        "harmless": [Edit(**edit) for edit in keys["harmless"]],
        "harmful": Edit(**keys["harmful"]),
        "longer": Longer(**keys.get("longer", {})),
    }
    return Case(name=path.stem, **keys | edits)
