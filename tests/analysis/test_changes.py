"""Finding the Changes between two Setups, and applying them."""

import re
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samerun.analysis.changes import apply_changes, find_changes, kinds
from samerun.analysis.changes.command_line import options_of
from samerun.analysis.changes.pair import SetupPair
from samerun.analysis.changes.relocation import moves_between, relocated
from samerun.analysis.variable_names import at_launch
from samerun.model.cells import Cell
from samerun.model.chance import Entropy, SystemSeed
from samerun.model.content import Version
from samerun.model.job import InheritedState, Job
from samerun.model.listing import Listing, key_of
from samerun.model.manifest import File, content_hash
from samerun.model.setup import (
    GeneratorState,
    Input,
    Machine,
    Package,
    Program,
    Python,
    Seed,
    Setup,
    Source,
)

MANUAL = Path(__file__).parents[2] / "docs"
DIGITS = st.sampled_from("12")


def some_of(names, values=DIGITS):
    return st.dictionaries(st.sampled_from(names), values)


def manifest_of(contents):
    return {name: File(0o100644, 1, content) for name, content in contents.items()}


def listing_of(path, names):
    return Listing(path, "".join(names), "".join(map(key_of, names)))


@st.composite
def cells(draw):
    codes = st.sampled_from(["lr = 1", "lr = 2", "model = Net(lr)", "train(model)", "%time fit()"])
    ran = draw(st.lists(st.tuples(codes, st.sampled_from(["finished", "failed"])), max_size=6))
    first = draw(st.integers(1, len(ran) or 1))
    return tuple(Cell(n, *one, begins_run=n == first) for n, one in enumerate(ran, 1))


@st.composite
def setups(draw):
    """Each part is one of a few, so that two Setups have much in common."""
    home = draw(st.sampled_from(["/ann", "/bob"]))
    root, venv = f"{home}/project", f"{home}/venv"
    values = st.sampled_from(["1", "2", f"{root}/out", f"{venv}/bin"])
    names = st.sampled_from(["--lr", "--tag", "-v", "--layers"])
    options = draw(st.lists(st.tuples(names, st.lists(values, max_size=2)), max_size=5))
    command = ("python", "train.py", *(w for name, own in options for w in (name, *own)))

    roles = {root: "project", "/helpers": "path", "/lib": "editable"}
    roots = [root, *sorted(draw(st.sets(st.sampled_from(["/helpers", "/lib"]))))]
    manifests = {r: manifest_of(draw(some_of(["a.py", "b/c.py", "README.md"]))) for r in roots}
    sources = (Source(r.split("/")[-1], roles[r], r, content_hash(manifests[r])) for r in roots)
    packages = [Package(n, v, "index") for n, v in draw(some_of(["numpy", "lib"])).items()]
    twins = (
        Package("a_b", draw(DIGITS), "conda"),
        Package("a-b", draw(DIGITS), "conda", imported=None),  # It only requires the other.
    )
    packages += twins[: draw(st.integers(0, 2))]
    if "/lib" in roots:
        packages = [p for p in packages if p.name != "lib"]
        packages.append(Package("lib", "1", "editable", url="/lib"))

    in_folder = manifest_of(draw(some_of(["x.csv", "y.csv", "z.csv"])))
    read = {f"/data/{n}": f.hash for n, f in in_folder.items() if draw(st.booleans())}
    read.update(draw(some_of(["/vocab.txt", "ignored.bin"])))
    inputs = [Input(path, 1, content, kept=True) for path, content in read.items()]
    if draw(st.booleans()):  # Its samples are always equal, and its hash may be unknown.
        content = draw(DIGITS)
        version = Version(f"stamp {content}", f"hash {content}")
        if content == "2":
            version = version._replace(hash=None)
        inputs.append(Input("/large.bin", 2**30, "samples", sampled=True, version=version))
    if in_folder and draw(st.booleans()):
        whole = Input("/data", 1, content_hash(in_folder), files=len(in_folder), kept=True)
        inputs.append(whole._replace(saved_files=in_folder))

    variables = draw(some_of(["OMP_NUM_THREADS", "DATA"], values))
    hash_seed = Seed(int(draw(DIGITS)), drawn=draw(st.booleans()))
    entropy = draw(DIGITS)
    system_seeds = tuple(SystemSeed(site, "a.py:1", "numpy", "", draw(DIGITS)) for site in "fg")
    orders = {folder: draw(st.permutations("xyz")) for folder in ("/data", f"{root}/b")}
    return Setup(
        command=command,
        cwd=draw(st.sampled_from([root, f"{root}/b"])),
        stdin=draw(st.sampled_from([None, f"{root}/a.txt", "/b.txt"])),
        python=Python(f"3.1{draw(DIGITS)}.0", prefix=venv, build=draw(DIGITS)),
        machine=Machine(os="Linux", cpu_affinity=int(draw(DIGITS))),
        ranks_per_node=draw(st.sampled_from([(1, 1), (2, 2)])),
        start_number=draw(st.sampled_from([0, 2, 3])),
        cells=draw(cells()),
        job=Job(
            call=int(draw(DIGITS)),
            number=int(draw(DIGITS)),
            generators={
                name: InheritedState(one) for name, one in draw(some_of(["numpy"])).items()
            },
            parameters=draw(some_of(["lr", "layers"], st.sampled_from([None, 1, "1"]))),
            pruned_at=draw(st.sampled_from([None, 1])),
        ),
        packages=tuple(packages),
        sources=tuple(sources),
        manifests=manifests,
        inputs=tuple(inputs),
        folders=tuple(f"{root}/{name}" for name in sorted(draw(some_of(["fast", "logs"])))),
        variables={**variables, "PYTHONHASHSEED": str(hash_seed.value)},
        seeds={"hash": hash_seed, "random": Seed(None, drawn=True)},
        programs=(
            Program(
                command[:2],
                (GeneratorState("random", draw(DIGITS)),),
                entropy=Entropy(entropy),
                system_seeds=system_seeds,
            ),
        ),
        listings={path: listing_of(path, names) for path, names in orders.items()},
    )


def what_runs(setup):
    """All of a Setup that a Trial is built from, in no particular order."""
    data = {}
    for item in sorted(setup.inputs, key=lambda item: item.files is None):
        files = {f"{item.path}/{name}": file.hash for name, file in item.saved_files.items()}
        data.update(files or {item.path: item.identity})
    return {
        "cells": setup.cells,
        "command": (setup.command, setup.cwd, setup.stdin, setup.start_number, setup.job),
        "nodes": setup.ranks_per_node,
        "environment": (setup.python, setup.machine, sorted(setup.packages), at_launch(setup)),
        "code": (sorted((s.path, s.content_hash) for s in setup.sources), setup.manifests),
        "data": (data, setup.folders),
        "random state": (setup.seeds, setup.programs, setup.listings),
    }


def values_by_option(setup):
    found = {}
    for option in options_of(setup):
        found.setdefault(option.name, []).append(option.values)
    return found


@settings(max_examples=200)
@given(setups(), setups())
def test_all_changes_from_a_to_b_applied_to_a_give_b(a, b):
    applied = apply_changes(a, find_changes(SetupPair(a, b)))
    assert what_runs(applied) == what_runs(relocated(b, moves_between(b, a)))


@given(setups())
def test_a_setup_that_was_only_moved_has_no_suspect_and_nothing_to_apply(setup):
    moved = relocated(setup, {setup.project.path: "/elsewhere/project"})
    changes = find_changes(SetupPair(setup, moved))
    assert [change for change in changes if change.suspect or change.all_edits] == []


@given(cells().filter(bool), cells().filter(bool), st.data())
def test_any_mix_of_cells_has_one_that_begins_the_run(a, b, data):
    pair = SetupPair(Setup(cells=a), Setup(cells=b))
    chosen = [change for change in find_changes(pair) if data.draw(st.booleans())]
    assert sum(cell.begins_run for cell in apply_changes(pair.a, chosen).cells) == 1


@given(setups(), setups(), st.data())
def test_each_option_of_a_mixed_command_is_that_of_one_side(a, b, data):
    chosen = [change for change in find_changes(SetupPair(a, b)) if data.draw(st.booleans())]
    taken = {part.name for c in chosen for part in c.all_edits if part.kind == "argument"}
    theirs = values_by_option(relocated(b, moves_between(b, a)))
    expected = {name: own for name, own in values_by_option(a).items() if name not in taken}
    expected.update({name: own for name, own in theirs.items() if name in taken})
    assert values_by_option(apply_changes(a, chosen)) == expected


@given(*[st.lists(st.sampled_from("abcdef"), unique=True)] * 2)
def test_two_orders_that_agree_are_no_change_and_merge_into_one_that_fits_both(ours, theirs):
    a, b = listing_of("/data", ours), listing_of("/data", theirs)
    agree = [name for name in ours if name in theirs] == [name for name in theirs if name in ours]
    pair = SetupPair(Setup(listings={"/data": a}), Setup(listings={"/data": b}))
    assert bool(find_changes(pair)) != agree
    merged = a.with_names_of(b).keys
    assert [key for key in merged if key in a.keys] == a.keys
    assert ([key for key in merged if key in b.keys] == b.keys) == agree


def test_an_option_that_is_given_once_more_is_a_suspect():
    a, b = Setup(("train", "-v")), Setup(("train", "-v", "-v"))
    (change,) = find_changes(SetupPair(a, b))
    assert (change.name, change.a, change.b, change.suspect) == ("-v", "-v", "-v -v", True)


def test_an_option_that_the_config_shows_to_be_a_switch_takes_no_positional_argument():
    command = ("python", "train.py", "--dry-run", "data", "--amp", "False")
    found = values_by_option(Setup(command, config={"dry_run": True, "amp": False}))
    assert found["--dry-run"] == [[]]
    assert (found["argument 2"], found["--amp"]) == ([["data"]], [["False"]])


def test_only_whole_folders_are_relocated_and_the_innermost_decides():
    moves = {"/work/b": "/work/a", "/work/b/lib": "/lib"}
    texts = ("--data=/work/b/x:/work/b/lib/y", "/work/b", "/work/b2", "/old/work/b", "/work/b.zip")
    assert relocated(texts, moves) == ("--data=/work/a/x:/lib/y", "/work/a", *texts[2:])


@pytest.fixture
def kind_of_the_manual(tmp_path, monkeypatch):
    """Adds the file that the manual gives as its example of a new kind."""
    page = (MANUAL / "contributing/extending.md").read_text()
    code = next(b for b in re.findall(r"(?s)```python\n(.*?)```", page) if "ChangeKind(" in b)
    (tmp_path / "example.py").write_text(code)
    monkeypatch.setattr(kinds, "__path__", [*kinds.__path__, str(tmp_path)])
    kinds.all_kinds.cache_clear()
    yield
    kinds.all_kinds.cache_clear()
    del sys.modules[f"{kinds.__name__}.example"]


@pytest.mark.usefixtures("kind_of_the_manual")
def test_a_new_kind_of_change_is_one_new_file():
    a, b = Setup(fingerprint_every=1), Setup(fingerprint_every=50)
    (change,) = find_changes(SetupPair(a, b))
    assert (change.kind, change.a, change.b) == ("fingerprints", 1, 50)
    assert apply_changes(a, [change]) == b


def test_undoing_the_edit_of_a_cell_that_was_run_again_runs_its_old_code_again():
    """Without that cell, the second training would go on from the first, and get the blame."""
    codes = ["import torch", "net = Net(width=8)", "fit(net)", "net = Net(width=9)", "fit(net)"]
    a, b = (
        Setup(cells=tuple(Cell(n, c, begins_run=n == last) for n, c in enumerate(codes[:last], 1)))
        for last in (3, 5)
    )
    edit, *others = find_changes(SetupPair(a, b))
    assert (edit.name, edit.detail) == ("cell 4", "edited from A's cell 2, +1 −1")
    assert [cell.code for cell in apply_changes(a, [edit]).cells] == [codes[0], *codes[3:]]
    assert [cell.code for cell in apply_changes(a, others).cells] == [*codes[:3], *codes[1:3]]


@pytest.mark.parametrize("order", [1, -1])
def test_conda_packages_whose_names_are_one_to_python_both_stay_in_a_mixed_setup(order):
    def setup(version, numpy):
        twins = [
            Package("typing_extensions", version, "conda", imported=True),
            Package("typing-extensions", "1", "conda", imported=None),
        ]
        packages = (*twins[::order], Package("numpy", numpy, "conda"))
        return Setup(python=Python("3.12.0"), packages=packages)

    a, b = setup("1", "1"), setup("2", "2")
    changes = {change.name: change for change in find_changes(SetupPair(a, b))}
    assert set(changes) == {"numpy", "typing_extensions"}
    mixed = apply_changes(a, [changes["numpy"]])
    assert sorted(mixed.packages) == sorted(setup("1", "2").packages)
