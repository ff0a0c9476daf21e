"""A job that shares its process with the others of its sweep, as an Optuna trial does."""

from typing import Any

from .named_tuple import NamedTuple

#: A parameter's value: a number, a text, a truth value or None. Another choice is spelled out.
Value = Any


class InheritedState(NamedTuple):
    """A global random generator as earlier jobs left it. `state` is as in `GeneratorState`."""

    state: str
    #: Normal numbers are drawn in pairs, and the second waits for the next call.
    spare_normal: float | None = None


class Job(NamedTuple):
    """A Trial runs the script up to `call`, and there runs this job alone."""

    #: Which of the process's calls of `optimize` and `ask` began it, from 1.
    call: int
    #: The number that its study gave it.
    number: int
    directions: tuple[str, ...] = ()
    #: By the generator's name, each that earlier jobs of the call had drawn from.
    generators: dict[str, InheritedState] = {}
    #: A reader fills in these two, from `Suggested` and `Pruned`.
    parameters: dict[str, Value] = {}
    pruned_at: int | None = None
    #: Other jobs ran at the same time, on other threads.
    is_concurrent: bool = False
    #: Earlier jobs of the call ran before it or beside it. Its Trial leaves those out.
    follows_others: bool = False


class Suggested(NamedTuple):
    name: str
    value: Value


class Pruned(NamedTuple):
    #: How often the job had asked whether to stop when it was first told to.
    check: int


class JobsBegan(NamedTuple):
    """From here on, what the process measures and prints within a job belongs to that job."""

    #: That of the jobs' runs. In a Trial they have none.
    group: str | None = None
