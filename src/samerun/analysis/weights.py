"""Where the weights of two runs first differ."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..model.change import Divergence, Judgement
from ..model.setup import Gap
from ..model.weights import Fingerprint

#: By rank.
Weights = Mapping[int, Sequence[Fingerprint]]


class WeightsComparison(NamedTuple):
    compared: int = 0
    #: Only its three fields on weights are set.
    divergence: Divergence | None = None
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


def compare_weights(a: Weights, b: Weights, *, to_the_end: bool) -> WeightsComparison:
    """`to_the_end` says that both runs are whole, so that one with fewer steps has diverged."""
    ranks = [rank for rank in a if a[rank] and b.get(rank)]
    if not ranks:
        is_lopsided = any(a.values()) != any(b.values())
        return WeightsComparison(
            gaps=(Gap("weights", "only one run has fingerprints"),) * is_lopsided
        )
    if len(a) != len(b) and any(one.sharded for side in (a, b) for one in side[ranks[0]]):
        return WeightsComparison(
            gaps=(Gap("weights", "they are sharded over other numbers of ranks"),)
        )
    pairs = []
    for rank in ranks:
        theirs = {(one.of, one.step): one for one in b[rank]}
        pairs += [(one, theirs[key]) for one in a[rank] if (key := (one.of, one.step)) in theirs]
    # What is saved at a step may be more than weights, such as the time that it took.
    has_steps = any(not one.is_of_a_save for one, _ in pairs)
    pairs = [pair for pair in pairs if not (has_steps and pair[0].is_of_a_save)]
    pairs.sort(key=lambda pair: pair[0].step)
    for ours, other in pairs:
        if name := first_difference(ours, other):
            earlier = [one.step for one, _ in pairs if one.step < ours.step and one.of == ours.of]
            found = Divergence(
                parameter=name,
                optimizer_step=None if ours.is_of_a_save else ours.step,
                last_equal_optimizer_step=max(earlier, default=None),
            )
            return WeightsComparison(len(pairs), found)
    ends = {last_step(side[ranks[0]]) for side in (a, b)}
    if to_the_end and has_steps and len(ends) == 2:
        end = max(one.step for one, _ in pairs)
        return WeightsComparison(len(pairs), Divergence(last_equal_optimizer_step=end))
    return WeightsComparison(len(pairs))


def with_weights(
    judgement: Judgement, weights: WeightsComparison, *, is_running: bool
) -> Judgement:
    """Weights that differ make metrics that agree `close`, and with no metric they decide alone."""
    if not weights.compared:
        return judgement._replace(gaps=(*judgement.gaps, *weights.gaps))
    verdict, divergence, found = judgement.verdict, judgement.divergence, weights.divergence
    is_longer = found is not None and found.parameter is None
    if is_longer and judgement.evidence:  # A last fingerprint can be lost; the metrics tell.
        found = None
    if found:
        verdict = (
            "close" if judgement.evidence and verdict in ("identical", "close") else "diverged"
        )
        divergence = Divergence(*(divergence or found)[:4], *found[4:])
    elif verdict == "unverified" and not is_running:
        verdict = "identical"
    answered = ("precision",) * (found is None) + ("the results",) * (not is_running)
    return judgement._replace(
        verdict=verdict,
        evidence=(*judgement.evidence, "weights"),
        divergence=divergence,
        fingerprints=weights.compared,
        gaps=tuple(gap for gap in judgement.gaps if gap.what not in answered),
    )
