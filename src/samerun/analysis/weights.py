"""Where the weights of two runs first differ."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..model.change import Divergence, Judgement
from ..model.gap import Gap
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
            gaps=(Gap("weights", "weights", "only one run has fingerprints"),) * is_lopsided
        )
    if len(a) != len(b) and any(one.sharded for side in (a, b) for one in side[ranks[0]]):
        return WeightsComparison(
            gaps=(Gap("weights", "weights", "they are sharded over other numbers of ranks"),)
        )
    pairs = []
    for rank in ranks:
        theirs = {_moment(one): one for one in b[rank]}
        pairs += [(one, theirs[_moment(one)]) for one in a[rank] if _moment(one) in theirs]
    # Two saves at one step may be of different things, where a clock decides what is saved.
    has_steps = any(not one.is_of_a_save for one, _ in pairs)
    pairs = [(x, y) for x, y in pairs if x.names == y.names or not (has_steps and x.is_of_a_save)]
    pairs.sort(key=lambda pair: _moment(pair[0]))
    for ours, other in pairs:
        if name := first_difference(ours, other):
            return WeightsComparison(len(pairs), _parting(name, ours, [one for one, _ in pairs]))
    ends = [
        {(o.stage, o.of): o.step for o in side[ranks[0]] if not o.is_of_a_save} for side in (a, b)
    ]
    if to_the_end and has_steps and ends[0] != ends[1]:
        end = next(one.step for one, _ in reversed(pairs) if not one.is_of_a_save)
        return WeightsComparison(len(pairs), Divergence(last_equal_optimizer_step=end))
    return WeightsComparison(len(pairs))


def _moment(fingerprint: Fingerprint) -> tuple[int, int, str]:
    return fingerprint.stage, fingerprint.step, fingerprint.of


def _parting(name: str, at: Fingerprint, compared: list[Fingerprint]) -> Divergence:
    if at.is_of_a_save:
        return Divergence(parameter=name)
    alike = (one.step for one in compared if (one.stage, one.of) == (at.stage, at.of))
    equal = max((step for step in alike if step < at.step), default=None)
    return Divergence(parameter=name, optimizer_step=at.step, last_equal_optimizer_step=equal)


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
