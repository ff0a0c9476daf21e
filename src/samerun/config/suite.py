"""A project's suite: the experiments that `compare` runs, and what it judges them by."""

from typing import Any, Literal

from ..model.named_tuple import NamedTuple
from ..model.resources import ExecutorSettings, Resources

Summary = Literal["last", "best", "tail", "mean"]


class Criterion(NamedTuple):
    metric: str
    better: Literal["lower", "higher"]
    #: As a share of the reference's value. A smaller change does not matter.
    tolerance: float = 0.0
    #: `summary` and `warmup` are None until the runs show whether the metric is a measurement.
    #: If it is none, `summary` stays None, which stands for the last value.
    summary: Summary | None = None
    #: How many points `tail` takes from the end, and how many are left out at the start.
    #: Below 1, each is a share of all.
    tail: float = 0.1
    warmup: float | None = None


class Experiment(NamedTuple):
    name: str
    command: tuple[str, ...]
    criteria: tuple[Criterion, ...]
    seeds: tuple[int, ...]
    resources: Resources
    threads: int
    tags: tuple[str, ...] = ()
    cwd: str = "."
    #: None stands for whatever value the variable has now.
    variables: dict[str, str | None] = {}
    data: tuple[str, ...] = ()
    scrape: tuple[str, ...] = ()
    allow_network: bool = False
    #: Whether a run's seed is added to the seeds that the script itself gives.
    vary_seeds: bool = False
    #: If not, `compare` fills in how many there are.
    says_gpus: bool = False


class Suite(NamedTuple):
    experiments: tuple[Experiment, ...]
    #: Arguments for the installer; None leaves them to each side's own files.
    install: tuple[str, ...] | None = None
    python: str | None = None
    #: A command that is run like an experiment, but once per side, and is not judged.
    prepare: Experiment | None = None
    #: Patterns for the files that are no part of a side's content.
    ignore: tuple[str, ...] = ("*.md", "*.markdown")
    executor: ExecutorSettings = ExecutorSettings()
    #: The options for each executor, by its name.
    executor_options: dict[str, dict[str, Any]] = {}
