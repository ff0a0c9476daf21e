"""Setups between two recorded ones."""

from hypothesis import given
from hypothesis import strategies as st

from samerun.analysis.changes import find_changes
from samerun.analysis.changes.kinds.arguments import parts_of
from samerun.analysis.changes.relocation import relocated
from samerun.analysis.mixing.attempts import mixed
from samerun.analysis.mixing.slots import differences
from samerun.model.run import FINISHED, Attempt
from samerun.model.setup import Python, Seed, Setup

OPTIONS = st.lists(
    st.tuples(
        st.sampled_from(["--lr", "--tag", "-v", "--layers"]),
        st.lists(st.sampled_from("12"), max_size=2),
    ),
    max_size=5,
)


def attempt(options):
    command = (
        "python",
        "train.py",
        *(word for name, values in options for word in (name, *values)),
    )
    setup = Setup(command, "/p", python=Python("3.11.7"), seeds={"hash": Seed(1, drawn=True)})
    return Attempt(1, 0.0, FINISHED, setup)


def values(one):
    found = {}
    for part in parts_of(one.setup):
        found.setdefault(part.name, []).append(part.values)
    return found


@given(OPTIONS, OPTIONS, st.data())
def test_each_option_of_a_mixed_command_is_that_of_one_side(ours, theirs, data):
    good, bad = attempt(ours), attempt(theirs)
    found = differences(good, bad, find_changes(good, bad))
    everything = {slot: value for one in found for slot, value in one.blend.items()}
    assert mixed(good, bad, everything).setup.command == bad.setup.command

    blend = {slot: value for slot, value in everything.items() if data.draw(st.booleans())}
    taken = {slot.name for slot in blend}
    expected = {name: own for name, own in values(good).items() if name not in taken}
    expected.update({name: own for name, own in values(bad).items() if name in taken})
    assert values(mixed(good, bad, blend)) == expected


def test_an_option_that_the_config_shows_to_be_a_switch_takes_no_positional_argument():
    one = attempt([("--dry-run", ["data"]), ("--amp", ["False"])])
    one = one._replace(setup=one.setup._replace(config={"dry_run": True, "amp": False}))
    found = values(one)
    assert (found["--dry-run"], found["argument 2"], found["--amp"]) == (
        [[]],
        [["data"]],
        [["False"]],
    )


def test_only_whole_folders_are_relocated_and_the_innermost_decides():
    moves = {"/work/b": "/work/a", "/work/b/lib": "/lib"}
    texts = ("--data=/work/b/x:/work/b/lib/y", "/work/b", "/work/b2", "/old/work/b", "/work/b.zip")
    assert relocated(texts, moves) == ("--data=/work/a/x:/lib/y", "/work/a", *texts[2:])
