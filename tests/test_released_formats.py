"""What a released version wrote opens whole in every later one. These values never change."""

import math

import pytest

from samerun.model.content import Version
from samerun.model.events import (
    EVENTS,
    ConnectionBlocked,
    LargeFiles,
    LeftSandbox,
    LibraryCache,
    LibrarySettings,
    Printing,
    TrackerStore,
    WriteBlocked,
)
from samerun.model.flops import Flops
from samerun.model.gap import Gap
from samerun.model.hf_cache import Revision
from samerun.model.job import Pruned
from samerun.model.rank import RankFailed
from samerun.model.resume import TrainerResumed
from samerun.model.setup import DerivedData
from samerun.store import trial_index
from samerun.store.journal import JOURNAL, read_journal
from samerun.store.store import Store
from samerun.trials import cache
from support.environments import Environment, other_python
from support.fixtures import FIXTURES, unpack_store
from support.project import named, paths
from support.stores import sound_runs

BASELINE = [[0, 8], [1, 4], [2, 2], [3, 1]]


@pytest.fixture(params=["0.1.0", "0.2.0"])
def old(request, folder):
    unpack_store(request.param, folder.store)
    folder.pack = FIXTURES / request.param / "pack.zip"
    return folder


def test_every_run_is_listed_and_opens_with_no_gap(old):
    listed = old.json("ls")
    assert [
        (run["name"], run["status"], run["exit_code"], run["signal"]) for run in listed["runs"]
    ] == [
        ("ranks", "finished", 0, None),
        ("killed", "killed", None, 9),
        ("failed", "failed", 1, None),
        ("edited", "finished", 0, None),
        ("resumed", "finished", 0, None),
        ("baseline", "finished", 0, None),
    ]
    assert [run.to_dict()["gaps"] for run in sound_runs(old.store)] == [[]] * 10


@pytest.mark.parametrize("place", ["store", "pack"])
def test_a_setup_and_its_result(old, place):
    run = old.pack if place == "pack" else "baseline"
    shown = old.show(run)
    assert shown["command"] == ["python", "train.py", "--api-key", "<redacted>"]
    assert (shown["user"], shown["tags"], shown["machine"]["host"]) == (
        "user",
        ["old"],
        "localhost",
    )
    assert (shown["python"]["version"], shown["cwd"]) == ("3.11.7", "/home/user/project")
    assert shown["config"] == {"steps": [0, 4], "api_key": "<redacted>"}
    assert (shown["variables"]["HF_TOKEN"], shown["seeds"]["hash"]["drawn"]) == ("<redacted>", True)
    assert [(s["name"], s["role"], s["branch"], s["dirty"]) for s in shown["sources"]] == [
        ("project", "project", "main", False),
        ("optimlib", "editable", "main", False),
    ]
    assert old.saved(1, run)["src/optimlib.py"] == b"DECAY = 0.5\n"
    package = named(shown["packages"], "optimlib")
    assert (package["version"], package["origin"], package["imported"]) == (
        "0.1.0",
        "editable",
        True,
    )
    assert [(i["path"], i["size"], i["kept"]) for i in shown["inputs"]] == [
        ("data/start.txt", 2, True)
    ]
    assert paths(shown["outputs"]) == ["out/model.txt"]
    assert old.json("metrics", run)["metrics"] == {"loss": BASELINE}
    assert old.samerun("logs", run).stdout.splitlines()[-1] == "step 3 loss 1.0"
    pin = f"optimlib @ git+file:///home/user/optimlib@{shown['sources'][1]['commit']}"
    assert old.samerun("freeze", run).stdout.splitlines()[-1] == pin

    diff = old.json("diff", run, "edited")
    assert [diff["divergence"][key] for key in ("metric", "step", "a", "b")] == ["loss", 1, 4, 2]
    assert old.suspects(run, "edited") == [("file", "optimlib/src/optimlib.py")]
    assert "+DECAY = 0.25" in old.samerun("diff", run, "edited", "--patch").stdout


def test_a_failed_run_of_the_api(old):
    shown = old.show("failed")
    assert shown["error"] == "ValueError: the loss is NaN"
    assert (shown["config"], shown["tags"]) == ({"model": {"layers": 2}, "rate": 0.1}, ["api"])
    assert shown["metrics"]["größe/a"] == {"count": 4, "last": 3, "step": 30, "evidence": "logged"}
    assert repr(old.metric("loss", "failed")) == repr(
        [(0, 0.1), (10, 1 / 3), (20, math.inf), (30, math.nan)]
    )


def test_a_resumed_run(old):
    assert [attempt["command"][-2:] for attempt in old.show("resumed")["attempts"]] == [
        ["0", "3"],
        ["2", "4"],
    ]
    assert old.metric("loss", "resumed") == [(0, 8), (1, 4), (2, 0.5), (3, 0.125)]
    assert old.metric("loss", "resumed", attempt=1) == [(0, 8), (1, 4), (2, 2)]


def test_two_ranks_whose_weights_part(old):
    ranks = old.json("ranks", "ranks")["ranks"]
    assert [(r["rank"], r["world_size"], r["ddp"]["backend_name"]) for r in ranks] == [
        (0, 2, "gloo"),
        (1, 2, "gloo"),
    ]
    assert ranks[1]["torch"]["version"].startswith("2.13.0")
    parted = "weight, from optimizer step 1: 561cda7578c01cf6 on rank 0; d508738e5047b281 on rank 1"
    assert parted in " ".join(old.samerun("ranks", "ranks").stdout.split())
    assert old.json("metrics", "ranks", "--rank", 1)["metrics"]["loss"][-1] == [2, 0.1324]
    assert old.json("diff", "ranks", "ranks")["evidence"] == ["printed", "weights"]


def test_the_trials_of_a_comparison_are_found_by_their_entries(old):
    store = Store(str(old.store))
    entries = [entry for key in trial_index.keys(store) for entry in cache.find(store, key)]
    found = [(e.about["key"]["seed"], old.metric("loss", e.outcome.folder)[0][1]) for e in entries]
    assert sorted(found) == [(0, 1), (0, 2), (1, 1.01), (1, 2.01)]


def test_prune_keeps_all_that_the_runs_need(old):
    old.samerun("prune", "--yes", "--spare-hours", 0)
    assert len(sound_runs(old.store)) == 10
    assert len(trial_index.keys(Store(str(old.store)))) == 4


def test_a_run_and_a_pack_replay(old):
    old.activate(Environment(old.outside / "env", other_python("3.11")))
    assert old.replay("resumed")["points"] == 2
    replayed = old.replay(
        old.pack, "--yes", "--secret", "api-key=another-key", env={"HF_TOKEN": "another-token"}
    )
    assert old.json("metrics", replayed["run"])["metrics"] == {"loss": BASELINE}


@pytest.fixture
def features(folder):
    unpack_store("0.2.0", folder.store, "features")
    return folder


def test_the_trials_of_check_trace_and_replay_open_with_their_runs(features):
    assert len(sound_runs(features.store)) == 30
    assert [run["name"] for run in features.json("ls")["runs"]] == [
        *("cells", "study trial 1", "study trial 0", "study", "tanh", "exact", "chance")
    ]


def test_seeds_native_reads_and_labels(features):
    shown = features.show("chance")
    assert (shown["group"], shown["note"], shown["gaps"]) == ("unseeded", "It never repeats.", [])
    assert {(i["path"], i["via"]) for i in shown["inputs"]} == {
        ("data/parts", "listed"),
        ("data/scale.txt", "read"),
    }
    assert (shown["seeds"]["hash"]["value"], shown["seeds"]["random"]["unseeded_use"]) == (
        3449184475,
        True,
    )


def test_the_parts_of_a_step_and_the_hash_of_an_output(features):
    diff = features.json("diff", "exact", "tanh")
    where = [diff["divergence"][key] for key in ("first", "parameter", "optimizer_step")]
    assert (where, diff["final_model"]) == (["gradients", "0.weight", 1], "different")
    (output,) = features.show("exact")["outputs"]
    assert (output["path"], len(output["hash"])) == ("out/model.pt", 64)


def test_the_trials_of_a_study_and_the_cells_of_a_notebook(features):
    trial = features.show("study trial 1")
    assert (trial["config"], trial["tags"], trial["group"]) == ({"width": 4}, ["pruned"], "study")
    assert features.metric("intermediate_value", "study trial 1") == [(0, 0.25)]
    cells = features.show("cells")["cells"]
    assert [cell["code"] for cell in cells[:2]] == ["import samerun", "rate = 0.5"]
    assert [cell["begins_run"] for cell in cells] == [False, False, True]


#: What the lines of `fixtures/0.2.0/rare-events` mean. No recorded store has such an event.
RARE_EVENTS = [
    Pruned(3),
    LargeFiles({"/data/big.bin": Version("stamp", "hash", is_settled=False)}),
    LibrarySettings("JAX", {"x64": True}),
    Flops("simple", 6e9, 2, 312.0, "A100"),
    ConnectionBlocked("example.invalid:443"),
    WriteBlocked("/data/out.pt"),
    LeftSandbox("it ran /project/train.py"),
    RankFailed(41, -9),
    LibraryCache("/cache/imdb", ("/data/train.csv",), Revision("hf://datasets/imdb", "abc")),
    DerivedData("map of train", "samples", reused=True),
    TrainerResumed("out/checkpoint-20", 20, ("train_loss",)),
    Gap("unseen-input", "files read by prepare", "it is statically linked"),
    TrackerStore("/project/.aim"),
    Printing(2.5),
]


def test_rare_events_keep_their_meaning():
    journal = read_journal(str(FIXTURES / "0.2.0/rare-events"))
    assert [(type(e), e) for _, e in journal.entries] == [(type(e), e) for e in RARE_EVENTS]


def test_every_kind_of_event_is_in_a_fixture(tmp_path):
    kinds = set(map(type, RARE_EVENTS))
    for name in ("store", "features"):
        for path in unpack_store("0.2.0", tmp_path / name, name).rglob(JOURNAL):
            kinds.update(type(event) for _, event in read_journal(str(path.parent)).entries)
    assert kinds == set(EVENTS.values())
