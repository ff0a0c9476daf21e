"""The searches, on made-up judges."""

import random

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from samerun.git.hunks import revert_edit
from samerun.git.linearize import linearize
from samerun.workflows.bisect.minimize import CauseSearch, SearchHints
from samerun.workflows.search.binary import boundary, halvings, turning_points

#: The two checks that come first, and the two that repeat the confirmation.
CHECKS = 4


class Judge:
    """It counts Trials as the bench runs them: one that was stopped early may be run again."""

    def __init__(self, result, ends):
        self.result, self.whole, self.stopped = result, set(ends), set()
        self._ends = len(self.whole)

    def __call__(self, state, reference):
        self.whole.add(reference)
        if None in (a := self.result(state), b := self.result(reference)):
            self.whole.add(state)
            return None
        if state not in self.whole:
            (self.whole if a == b else self.stopped).add(state)
        return a == b

    @property
    def trials(self):
        return len(self.whole) + len(self.stopped) - self._ends


def search(count, result, suspects=()):
    judge = Judge(result, (frozenset(), frozenset(range(count))))
    found = CauseSearch(count, judge, SearchHints(suspects))
    found.run()
    return found, judge.trials + CHECKS


def named(found):
    return {proof.changes[0] for proof in found.proofs if len(proof.changes) == 1}


WAYS = {
    "add up": lambda causes: lambda mix: sum(2**change for change in mix & causes),
    "only together": lambda causes: lambda mix: causes <= mix,
    "each suffices": lambda causes: lambda mix: bool(causes & mix),
    "the last one wins": lambda causes: lambda mix: max(mix & causes, default=-1),
}


@st.composite
def worlds(draw, most=200):
    count = draw(st.integers(1, most))
    changes = st.integers(0, count - 1)
    causes = draw(st.frozensets(changes, min_size=1, max_size=5))
    return count, causes, draw(st.frozensets(changes)), draw(st.sampled_from(sorted(WAYS)))


@settings(max_examples=400)
@given(worlds())
def test_it_finds_exactly_the_causes_within_the_bound_whatever_is_suspected(world):
    count, causes, suspects, way = world
    found, trials = search(count, WAYS[way](causes), suspects)
    assert (named(found), found.undecided) == (causes, ())
    assert trials <= len(causes) * (halvings(count) + 8)


@settings(max_examples=400)
@given(worlds(most=24), st.data())
def test_with_untestable_mixes_it_never_names_an_innocent_change(world, data):
    count, causes, suspects, way = world
    changes = st.integers(0, count - 1)
    requires = data.draw(st.lists(st.tuples(changes, changes), max_size=8))
    share, seed = data.draw(st.sampled_from([0, 0.2, 0.6])), data.draw(st.integers())

    def result(mix):
        is_broken = any(a in mix and b not in mix for a, b in requires)
        is_unlucky = random.Random(f"{seed} {sorted(mix)}").random() < share
        return (
            None if 0 < len(mix) < count and (is_broken or is_unlucky) else WAYS[way](causes)(mix)
        )

    found, _ = search(count, result, suspects)
    assert found.proofs
    assert named(found) <= causes
    for proof in found.proofs:
        assert causes.intersection(proof.changes) or causes & proof.needs
        assert result(proof.before) != result(proof.after)
    front, back = found.confirmation
    assert (result(front), result(back)) == (result(frozenset(range(count))), result(frozenset()))


@given(st.lists(st.integers(-5, 9), min_size=1, max_size=12))
def test_against_a_threshold_no_cause_can_be_left_out(effects):
    assume(sum(effects) > 0)

    def is_bad(mix):
        return 2 * sum(effects[change] for change in mix) > sum(effects)

    causes, everything = named(search(len(effects), is_bad)[0]), set(range(len(effects)))
    assert is_bad(causes)
    assert not is_bad(everything - causes)
    for fewer in (causes - {cause} for cause in causes):
        assert not is_bad(fewer) or is_bad(everything - fewer)


def test_a_cause_that_cannot_run_alone_is_given_with_what_it_needs():
    found, _ = search(8, lambda mix: None if 2 in mix and 6 not in mix else 2 in mix)
    (proof,) = found.proofs
    assert (proof.changes, proof.before, proof.needs) == ((2,), set(), {6})
    assert found.undecided == ()


def test_changes_that_run_only_together_are_a_range():
    found, _ = search(8, lambda mix: None if (2 in mix) != (5 in mix) else 2 in mix)
    assert [proof.changes for proof in found.proofs] == [(2, 5)]


def test_two_changes_that_cancel_out_are_no_causes():
    effects = {1: 5, 6: -5, 7: 1}
    assert named(search(8, lambda mix: sum(effects.get(change, 0) for change in mix))[0]) == {7}


@given(st.integers(1, 3000), st.data())
def test_each_turn_of_a_line_is_found_within_the_bound(last, data):
    turns = data.draw(st.frozensets(st.integers(1, last), min_size=1, max_size=4))
    judge = Judge(lambda state: sum(turn <= state for turn in turns), (0, last))
    assert turning_points(last, judge) == [(turn - 1, turn) for turn in sorted(turns)]
    assert judge.trials <= len(turns) * (halvings(last) + 1)


@given(st.integers(1, 16), st.data())
def test_broken_states_widen_a_turn_by_no_more_than_themselves(last, data):
    turn = data.draw(st.integers(1, last))
    broken = data.draw(st.frozensets(st.integers(0, last))) - {0, last}
    low, high = boundary(0, last, lambda state: None if state in broken else state < turn)
    assert low < turn <= high
    assert broken >= set(range(low + 1, high))
    assert broken.isdisjoint({low, high})


def test_an_edit_is_undone_in_a_later_content_only_if_all_of_it_is_there():
    assert revert_edit(b"x\nA=1\nB=5\n", b"A=0\nB=0\n", b"A=1\nB=0\n") == b"x\nA=0\nB=5\n"
    assert revert_edit(b"A=2\nB=0\n", b"A=0\nB=0\n", b"A=1\nB=0\n") is None
    assert revert_edit(b"a\nc\nd\n", b"a\nb\nc\n", b"a\nc\n") == b"a\nb\nc\nd\n"
    assert revert_edit(b"a\nb\nc\nd\n", b"a\nb\nc\n", b"a\nc\n") is None


def test_a_turn_that_is_undone_is_left_out():
    results = "aabbbbbaac"
    assert turning_points(9, Judge(results.__getitem__, (0, 9))) == [(8, 9)]


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99)), max_size=20), st.data())
def test_each_step_through_a_history_with_merges_adds_or_undoes_one_commit(edges, data):
    parents = {"0": []}
    for number, pair in enumerate(edges, 1):
        parents[str(number)] = list(dict.fromkeys(str(parent % number) for parent in pair))

    def history(*heads):
        return set(heads).union(*(history(*parents[head]) for head in heads))

    good, bad = (data.draw(st.sampled_from(sorted(parents))) for _ in range(2))
    common = history(good) & history(bad)
    bases = sorted(common.difference(*(parents[commit] for commit in common)))
    state = history(good)
    for step in linearize(good, bad, bases, {c: parents[c] for c in history(good) ^ history(bad)}):
        assert (step.commit in state) == step.undone
        state ^= {step.commit}
        assert history(*step.heads) == state
    assert state == history(bad)
