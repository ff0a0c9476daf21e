"""Where the weights of two runs first differ, and whether the runs end with the same model."""

from collections.abc import Sequence

from ...model.gap import Gap, of_kind
from ...model.named_tuple import NamedTuple
from ...model.result import Divergence, FinalModel, Result
from ...model.weights import DENSE_STEPS, Fingerprint, is_save_sampled
from .fingerprint_pairs import Pair, final_pairs_of, pairs_of, shared_ranks
from .step_parts import with_first_part


class WeightsComparison(NamedTuple):
    #: How many pairs of fingerprints were compared.
    compared: int = 0
    #: Where the weights first differ. Its fields about a metric are not set.
    divergence: Divergence | None = None
    final_model: FinalModel | None = None
    #: The last optimizer step that was compared, if all the pairs are equal.
    last_equal_step: int | None = None
    #: 0 if run A takes more optimizer steps, and 1 if run B does.
    longer_side: int | None = None
    gaps: tuple[Gap, ...] = ()

    @property
    def are_all_equal(self) -> bool:
        """Whether the runs have equal weights at every fingerprint, the final ones included."""
        return (
            self.final_model == "identical" and self.divergence is None and self.longer_side is None
        )


def last_step(fingerprints: Sequence[Fingerprint]) -> int | None:
    """The last optimizer step that has a fingerprint."""
    return max((one.step for one in fingerprints if one.is_of_an_optimizer), default=None)


def compare_weights(a: Result, b: Result) -> WeightsComparison:
    """Compare the fingerprints that both runs took at the same step, on the same rank."""
    ranks = shared_ranks(a, b)
    if not ranks:
        if any(a.weights.values()) != any(b.weights.values()):
            return _not_compared("only one run has fingerprints")
        return WeightsComparison()
    is_sharded = any(one.sharded for side in (a, b) for one in side.weights[ranks[0]])
    if is_sharded and len(a.weights) != len(b.weights):
        return _not_compared("the runs shard them over different numbers of ranks")
    if any(_are_cut_differently(a.weights[rank], b.weights[rank]) for rank in ranks):
        return _not_compared("the runs shard them in different ways")

    final_pairs = list(final_pairs_of(a, b))
    final_difference = next(filter(None, (pair.difference for pair in final_pairs)), None)
    final_model: FinalModel | None = None
    if final_difference:
        final_model = "different"
    elif _cover_the_whole_model(final_pairs, a, b):
        final_model = "identical"
    if a.is_resumed or b.is_resumed:
        why = "only the final ones are compared, since a resumed run counts its steps from 0 again"
        return WeightsComparison(
            compared=_count(final_pairs),
            divergence=Divergence(parameter=final_difference) if final_difference else None,
            final_model=final_model,
            gaps=(Gap("weights", "weights", why),),
        )

    pairs = pairs_of(a, b)
    if divergence := _first_divergence(pairs):
        return WeightsComparison(_count(pairs), divergence, final_model)
    last_equal_step, longer_side = last_step([pair.a for pair in pairs]), None
    steps_a, steps_b = (_steps_taken(side.weights[ranks[0]]) for side in (a, b))
    if last_equal_step is not None and steps_a != steps_b:
        longer_side = 0 if steps_a > steps_b else 1
    return WeightsComparison(
        compared=_count(pairs),
        final_model=final_model,
        last_equal_step=last_equal_step,
        longer_side=longer_side,
    )


def _not_compared(why: str) -> WeightsComparison:
    return WeightsComparison(gaps=(Gap("weights", "weights", why),))


def _are_cut_differently(a: Sequence[Fingerprint], b: Sequence[Fingerprint]) -> bool:
    """Then equal weights have other checksums. Models of other sizes differ in any case."""
    of_a, of_b = (
        {(one.stage, one.of): one for one in reversed(side) if one.is_of_an_optimizer}
        for side in (a, b)
    )
    for one, other in ((of_a[key], of_b[key]) for key in of_a if key in of_b):
        if one.sharding and other.sharding:
            if one.sharding.sizes == other.sharding.sizes and one.sharding != other.sharding:
                return True
        elif one.sharded != other.sharded:
            return True
    return False


def _steps_taken(fingerprints: Sequence[Fingerprint]) -> int:
    """The number of steps of all optimizers together."""
    last_steps = {(one.stage, one.of): one.step for one in fingerprints if one.is_of_an_optimizer}
    return sum(last_steps.values())


def _cover_the_whole_model(final_pairs: list[Pair], a: Result, b: Result) -> bool:
    """Whether no tensor, optimizer or later save of either run can be missing from the pairs."""
    optimizers = _optimizers(a)
    if not final_pairs or of_kind((*a.gaps, *b.gaps), "weights") or optimizers != _optimizers(b):
        return False
    # Only some saves get a fingerprint. A save is known to be the last if the next would have one.
    sampled = (pair for pair in final_pairs if pair.a.is_of_a_fit or not optimizers)
    numbers = (one.of.rpartition(" ")[2] for pair in sampled for one in (pair.a, pair.b))
    return all(number.isdecimal() and is_save_sampled(int(number) + 1) for number in numbers)


def _optimizers(result: Result) -> set[tuple[int, str]]:
    fingerprints = (one for of_rank in result.weights.values() for one in of_rank)
    return {(one.stage, one.of) for one in fingerprints if one.is_of_an_optimizer}


def _count(pairs: list[Pair]) -> int:
    """The rest of a model counts as one fingerprint with its optimizer's weights."""
    return sum(pair.a.is_of_an_optimizer or pair.a.is_of_a_save for pair in pairs)


def _other_start(first: Pair, pairs: list[Pair]) -> Pair | None:
    """Initial weights that differ, of an optimizer that takes turns with that of `first`.

    A GAN's discriminator has shaped the generator's first step before it takes one itself.
    """
    if first.is_initial:
        return None
    start = min(pair.a.step for pair in pairs if pair.optimizer == first.optimizer)
    own = (n for n, pair in enumerate(pairs) if pair.optimizer == first.optimizer)
    end = max(n for n in own if pairs[n].a.step <= start + DENSE_STEPS)
    trained: set[str] = set()  # Two optimizers may share parameters.
    for pair in (pair for pair in pairs[:end] if pair.a.is_of_an_optimizer):
        sums = dict(pair.a.items())
        if pair.is_initial and pair.difference and sums.get(pair.difference) not in trained:
            return pair
        trained.update(() if pair.is_initial else sums.values())
    return None


def _first_divergence(pairs: list[Pair]) -> Divergence | None:
    of_ranks = {pair.rank: pair for pair in reversed(pairs) if pair.difference}
    if not of_ranks:
        return None
    first = min(of_ranks.values(), key=lambda pair: (pair.a.stage, pair.a.step, pair.rank))
    first = _other_start(first, [pair for pair in pairs if pair.rank == first.rank]) or first
    if first.a.is_of_a_save:
        return Divergence(parameter=first.difference, first="weights")
    steps = (p.a.step for p in pairs if (p.a.stage, p.a.of) == (first.a.stage, first.a.of))
    divergence = Divergence(
        parameter=first.difference,
        optimizer_step=first.a.step,
        last_equal_optimizer_step=max((n for n in steps if n < first.a.step), default=None),
    )
    return with_first_part(divergence, first, pairs)
