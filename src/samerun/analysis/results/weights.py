"""Where the weights of two runs first differ, and whether they end as the same model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...model.gap import Gap, of_kind
from ...model.result import Divergence, FinalModel, Result, Weights
from ...model.weights import Fingerprint, is_sampled


class WeightsComparison(NamedTuple):
    compared: int = 0
    #: Only its three fields on weights are set.
    divergence: Divergence | None = None
    final_model: FinalModel | None = None
    #: The last optimizer step at which all are equal, and the side that takes more steps.
    last_equal_step: int | None = None
    longer: int | None = None
    gaps: tuple[Gap, ...] = ()


def first_difference(a: Fingerprint, b: Fingerprint) -> str | None:
    """The first tensor whose bits differ. Names count only to pair them up: one may be renamed."""
    if a.sums == b.sums:
        return None
    ours, theirs = dict(a.items()), dict(b.items())
    changed = (name for name in ours if theirs.get(name, ours[name]) != ours[name])
    return next(changed, None) or next(
        (n for n in {**ours, **theirs} if ours.get(n) != theirs.get(n)), None
    )


def last_step(fingerprints: Sequence[Fingerprint]) -> int | None:
    return max((one.step for one in fingerprints if not one.is_of_a_save), default=None)


def compare_weights(a: Result, b: Result) -> WeightsComparison:
    ranks = [rank for rank, own in a.weights.items() if own and b.weights.get(rank)]
    if not ranks:
        is_lopsided = any(a.weights.values()) != any(b.weights.values())
        return (
            _not_compared("only one run has fingerprints") if is_lopsided else WeightsComparison()
        )
    is_sharded = any(one.sharded for side in (a, b) for one in side.weights[ranks[0]])
    if is_sharded and len(a.weights) != len(b.weights):
        return _not_compared("they are sharded over other numbers of ranks")
    final_pairs = list(_final_pairs(a, b, ranks))
    final_name = next(filter(None, (first_difference(*pair) for pair in final_pairs)), None)
    final_model = _final_model(a, b, final_pairs, differs=final_name is not None)
    if a.is_resumed or b.is_resumed:
        why = "only the final ones are compared, since steps count from each attempt's start"
        found = Divergence(parameter=final_name) if final_name else None
        gaps = (Gap("weights", "weights", why),)
        return WeightsComparison(len(final_pairs), found, final_model, gaps=gaps)

    pairs = _pairs(a.weights, b.weights, ranks)
    for ours, theirs in pairs:
        if name := first_difference(ours, theirs):
            found = _parting(name, ours, [one for one, _ in pairs])
            return WeightsComparison(len(pairs), found, final_model)
    end = last_step([one for one, _ in pairs])
    steps = [_steps_taken(side.weights[ranks[0]]) for side in (a, b)]
    longer = None if end is None or steps[0] == steps[1] else int(steps[1] > steps[0])
    return WeightsComparison(len(pairs), None, final_model, end, longer)


def _not_compared(why: str) -> WeightsComparison:
    return WeightsComparison(gaps=(Gap("weights", "weights", why),))


def _pairs(a: Weights, b: Weights, ranks: list[int]) -> list[tuple[Fingerprint, Fingerprint]]:
    """Those that were taken at the same moment, the earliest first."""
    pairs = []
    for rank in ranks:
        theirs = {_moment(one): one for one in b[rank]}
        pairs += [(one, theirs[_moment(one)]) for one in a[rank] if _moment(one) in theirs]
    # Two saves at one step may be of different things, where a clock decides what is saved.
    has_steps = any(not one.is_of_a_save for one, _ in pairs)
    pairs = [(x, y) for x, y in pairs if x.names == y.names or not (has_steps and x.is_of_a_save)]
    return sorted(pairs, key=lambda pair: _moment(pair[0]))


def _steps_taken(fingerprints: Sequence[Fingerprint]) -> int:
    return sum({(o.stage, o.of): o.step for o in fingerprints if not o.is_of_a_save}.values())


def _final_pairs(
    a: Result, b: Result, ranks: list[int]
) -> Iterator[tuple[Fingerprint, Fingerprint]]:
    for rank in ranks if a.has_final_weights and b.has_final_weights else ():
        ours, theirs = _finals(a.weights[rank]), _finals(b.weights[rank])
        yield from ((ours[key], theirs[key]) for key in ours if key in theirs)


def _finals(fingerprints: Sequence[Fingerprint]) -> dict[object, Fingerprint]:
    """Each optimizer's last, and the last of each thing that was saved after the last step."""
    ends = {one.stage: one.step for one in fingerprints if not one.is_of_a_save}
    finals: dict[object, Fingerprint] = {}
    for one in fingerprints:
        if not one.is_of_a_save:
            finals[one.stage, one.of] = one
        elif one.step >= ends.get(one.stage, 0):
            finals[one.stage, one.names] = one
    return finals


def _final_model(
    a: Result, b: Result, pairs: list[tuple[Fingerprint, Fingerprint]], *, differs: bool
) -> FinalModel | None:
    """It is `identical` only if no tensor, optimizer or later save may have gone unseen."""
    if differs:
        return "different"
    optimizers = [
        {
            (one.stage, one.of)
            for own in side.weights.values()
            for one in own
            if not one.is_of_a_save
        }
        for side in (a, b)
    ]
    saves = (one.of.removeprefix("save ") for pair in pairs for one in pair if one.is_of_a_save)
    is_last_save_seen = bool(optimizers[0]) or all(
        number.isdecimal() and is_sampled(int(number) + 1, None) for number in saves
    )
    is_whole = not of_kind((*a.gaps, *b.gaps), "weights") and optimizers[0] == optimizers[1]
    return "identical" if pairs and is_whole and is_last_save_seen else None


def _moment(fingerprint: Fingerprint) -> tuple[int, int, str]:
    return fingerprint.stage, fingerprint.step, fingerprint.of


def _parting(name: str, at: Fingerprint, compared: list[Fingerprint]) -> Divergence:
    if at.is_of_a_save:
        return Divergence(parameter=name)
    alike = (one.step for one in compared if (one.stage, one.of) == (at.stage, at.of))
    equal = max((step for step in alike if step < at.step), default=None)
    return Divergence(parameter=name, optimizer_step=at.step, last_equal_optimizer_step=equal)
