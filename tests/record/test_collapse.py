from hypothesis import given, settings
from hypothesis import strategies as st

from samerun.model.paths import path_and_parents
from samerun.record.files.collapse import PathCollapser, collapse_paths


def is_too_wide(folder):
    return folder == "/project"


def recorded(files, workers=1):
    """The folders that stand for the files, after some workers have shared the reading of them."""
    entries, folders = set(), set()
    for worker in range(workers):
        collapser = PathCollapser(is_too_wide)
        entries.update(
            collapser.add(path) for path in files[worker::workers] if path not in collapser
        )
        folders |= collapser.folders
    return entries, collapse_paths(entries - folders, folders, is_too_wide)


@settings(max_examples=25)
@given(
    st.sampled_from([(2, 300), (3, 120), (10, 150), (150, 2), (1, 101)]),
    st.randoms(use_true_random=True),
    st.integers(1, 3),
)
def test_the_order_of_reading_does_not_change_the_folders(shape, random, workers):
    files = [f"/project/data/train/{c}/{n}" for c in range(shape[0]) for n in range(shape[1])]
    in_order = recorded(["/project/data/labels.csv", *files])[1]
    random.shuffle(files)
    assert recorded(["/project/data/labels.csv", *files], workers)[1] == in_order
    assert all(not in_order.isdisjoint(path_and_parents(path)) for path in files)
    assert "/project/data" not in in_order


def test_a_deep_tree_of_small_folders_stays_a_short_list():
    files = [f"/project/d/{a}/{b}/{c}" for a in range(50) for b in range(50) for c in range(40)]
    entries, folders = recorded(files)
    assert folders == {"/project/d"}
    assert len(entries) < len(files) / 20
