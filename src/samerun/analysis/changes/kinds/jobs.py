"""Changes between two of Optuna's trials: their parameters, and their places in their studies."""

from collections.abc import Iterator, Mapping
from typing import Any

from ....model.chance import IN_A_JOB
from ....model.change import Change, SetupPart, Suspicion
from ....model.job import Job
from ....model.setup import Setup
from ..pair import SetupPair, change
from ..system_seeds import system_seeds_of
from . import ChangeKind
from .seeds import GENERATORS

RANDOM_STATE = "random state"
_KIND = "parameter"
#: Each of these parts has fields of `Job` as its value. No parameter's name begins so.
_FIELDS = "\0"
_ANOTHER_CALL = "in another call of `optimize` or `ask`"


def find(pair: SetupPair) -> Iterator[Change]:
    a, b = pair.a.job, pair.b.job
    if a and b:
        yield from _of_parameters(a, b)
        yield from _of_the_study(pair, a, b)
    elif (a or b) and not pair.is_now:
        old, new = (f"trial {job.number}" if job else "the whole script" for job in (a, b))
        yield change("study", "what ran", old, new)


def _of_parameters(a: Job, b: Job) -> Iterator[Change]:
    for name in {**a.parameters, **b.parameters}:
        old, new = (job.parameters.get(name) for job in (a, b))
        edits = {SetupPart(_KIND, name): (new,) if name in b.parameters else None}
        if (name in a.parameters) != (name in b.parameters):
            cleared = f"only {'A' if name in a.parameters else 'B'} asked for it"
            yield change(_KIND, name, old, new, cleared, edits=edits)
        elif repr(old) != repr(new):  # Python takes 1, 1.0 and True for equal.
            yield change(_KIND, name, old, new, edits=edits)


def _of_the_study(pair: SetupPair, a: Job, b: Job) -> Iterator[Change]:
    cleared = "the results are identical" if pair.judgement.verdict == "identical" else None

    def found(name: str, old: Any, new: Any, detail: str | None, *fields: str) -> Change:
        edits = {SetupPart(_KIND, _FIELDS + name): {field: getattr(b, field) for field in fields}}
        one = change("study", name, old, new, cleared, detail=detail, edits=edits)
        return one._replace(suspicion=Suspicion.UNKNOWN)

    if a.pruned_at != b.pruned_at:
        yield found("pruning", _pruning(a), _pruning(b), None, "pruned_at")
    if a.generators != b.generators:
        differing = (n for n in GENERATORS if a.generators.get(n) != b.generators.get(n))
        detail = f"of {' and '.join(map(GENERATORS.__getitem__, differing))}"
        yield found(RANDOM_STATE, _left_by(a), _left_by(b), detail, "generators")
    if (a.call, a.number) != (b.call, b.number):
        detail_of_place = _seeds_of_each(pair) if a.call == b.call else _ANOTHER_CALL
        fields = ("call", "number", "directions")
        yield found("trial number", a.number, b.number, detail_of_place, *fields)


def _pruning(job: Job) -> str:
    return f"at check {job.pruned_at}" if job.pruned_at else "never"


def _left_by(job: Job) -> str:
    return f"as trial {job.number} found it" if job.generators else "as the study began"


def _seeds_of_each(pair: SetupPair) -> str | None:
    seeds = (seed for side in pair.sides for seed in system_seeds_of(side).values())
    lines = {seed.location for seed in seeds if seed.site.endswith(IN_A_JOB) and not seed.package}
    return f"and with it the seed from the system at {', '.join(sorted(lines))}" if lines else None


def apply(setup: Setup, values: Mapping[str, Any]) -> Setup:
    assert setup.job is not None
    job, parameters = setup.job, dict(setup.job.parameters)
    for name, value in values.items():
        if name.startswith(_FIELDS):
            job = job._replace(**value)
        elif value is None:
            parameters.pop(name, None)
        else:
            (parameters[name],) = value
    return setup._replace(job=job._replace(parameters=parameters))


KIND = ChangeKind(_KIND, find, apply=apply, position=5)
