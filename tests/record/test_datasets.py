"""The data behind the cache of the real `datasets` is on record, and the cache itself is not."""

import shutil

import pytest

from samerun.analysis.changes import find_changes
from samerun.analysis.changes.pair import SetupPair
from samerun.model.events import LibraryCache
from samerun.model.hf_cache import Revision
from samerun.model.setup import Input, Output, Setup
from samerun.runs.assemble.caches import behind_caches
from support.environments import TESTS_OWN
from support.project import Folder, contents, gap_text, paths
from support.searching import bisect, blamed, record, train

PIXEL = b"P5 1 1 255 %c"
LOADS_LOCAL_DATA = train(
    "from datasets import load_dataset, load_from_disk",
    "rows = load_dataset('json', data_files='data/rows.jsonl', split='train')",
    "texts = load_dataset('text', data_dir='data/texts', split='train', cache_dir='cache')",
    "images = load_dataset('imagefolder', data_dir='data/images', split='train')",
    "saved = load_from_disk('data/saved').map(lambda row: {'y': 2 * row['x']})",
    "rows = rows.map(lambda row: {'y': 3 * row['x']})",
    "sum(rows['y']) + len(texts) + len(images) + sum(saved['y'])",
)
SAVES = "import datasets; datasets.Dataset.from_dict({{'x': [1]}}).save_to_disk('{}')"


@pytest.fixture
def project(project):
    project.activate(TESTS_OWN)
    project.variables.update(HF_HUB_OFFLINE="1", PYTHONDONTWRITEBYTECODE="1")
    project.commit(files={".gitignore": "data\ncache\n"})
    return project


def test_cold_and_warm_runs_have_the_same_inputs_and_an_edit_of_them_is_found(project):
    sources = {
        "data/images/a.ppm": PIXEL % 1,
        "data/images/b.ppm": PIXEL % 2,
        "data/rows.jsonl": '{"x": 1}\n{"x": 2}\n',
        "data/texts/train.txt": "a\n",
    }
    project.write({"train.py": LOADS_LOCAL_DATA, **sources})
    project.call("python", "-c", SAVES.format("data/saved"))
    saved = {f"data/saved/{name}" for name in contents(project / "data/saved")}
    record(project, "cold")
    record(project, "good")

    cold, warm = project.show("cold"), project.show("good")
    assert cold["inputs"] == warm["inputs"]
    assert {i["path"] for i in warm["inputs"] if i["files"] is None} == {*sources, *saved}
    assert [output for output in cold["outputs"] if not output["folder"]] == warm["outputs"] == []
    assert cold["gaps"] == warm["gaps"] == []
    assert project.suspects("cold", "good") == []

    project.write({"data/rows.jsonl": '{"x": 1}\n{"x": 5}\n'})
    assert project.suspects("good", "now") == [("input", "data/rows.jsonl")]
    record(project, "bad")
    assert blamed(bisect(project, "--current-env")) == [("data/rows.jsonl", None)]


def test_a_stale_result_of_map_is_a_suspect_and_no_trial_takes_it(project):
    """`datasets` keys it by the name of the imported function, and leaves it beside the data."""
    saved = project.outside / "saved"
    project.call("python", "-c", SAVES.format(saved))
    script = train(
        "import datasets, prep",
        f"datasets.load_from_disk('{saved}').map(prep.scale)[0]['y']",
    )
    project.write({"train.py": script, "prep.py": "def scale(row): return {'y': row['x']}"})
    project.call("python", "train.py")
    project.write({"prep.py": "def scale(row): return {'y': 10 * row['x']}"})
    record(project, "stale")
    [result] = saved.glob("cache-*.arrow")

    before = contents(saved)
    replayed = project.replay("stale", "--current-env", verdict="diverged")
    assert [change["name"] for change in replayed["unrestored"]] == [result.name]
    assert contents(saved) == before

    result.unlink()
    record(project, "fresh")
    assert project.suspects("stale", "fresh") == [("input", result.name)]
    unproved = bisect(project, "--current-env", runs=("stale", "fresh"), verdict="not-reproduced")
    assert "`datasets` had in its cache" in gap_text(unproved)


def test_a_generator_that_the_cache_kept_from_running_is_a_gap(project):
    script = train(
        "import datasets",
        "def rows(): yield {'x': float(open('data/x').read())}",
        "datasets.Dataset.from_generator(rows)[0]['x']",
    )
    cold = project.write({"data/x": "1"}).record(script)
    assert (paths(cold["inputs"]), cold["gaps"]) == (["data/x"], [])
    assert "files read by the code that made generator/" in gap_text(project.record())


@pytest.mark.parametrize("namespaces", ["on", "off"])
def test_a_hub_data_set_has_its_revision_and_a_trial_loads_that_one(project, namespaces):
    project.variables["SAMERUN_NAMESPACES"] = namespaces
    cache = Folder(project.variables["HOME"]) / ".cache/huggingface/datasets"
    prepares = """
import datasets, sys
for commit, x in ((40 * "a", 1), (40 * "b", 2)):
    open("data/x.jsonl", "w").write('{"x": %d}' % x)
    builder = datasets.load_dataset_builder("json", data_files="data/x.jsonl")
    builder.dataset_name = builder.info.dataset_name = "my_rows"
    builder.download_and_prepare(f"data/{commit}")
"""
    project.write({"data/x.jsonl": ""}).call("python", "-c", prepares)
    script = train("import datasets", "datasets.load_dataset('lab/MyRows')['train'][0]['x']")
    project.write({"train.py": script})
    for name, commit in (("good", 40 * "a"), ("bad", 40 * "b")):
        shutil.copytree(project / f"data/{commit}", cache / f"lab___my_rows/default/0.0.0/{commit}")
        record(project, name)
        revision = {"repository": "hf://datasets/lab/MyRows", "commit": commit}
        assert [item["revision"] for item in project.show()["inputs"]] == [revision] * 2

    assert project.suspects("good", "bad") == [("input", "hf://datasets/lab/MyRows")]
    assert project.replay("good", "--current-env")["unrestored"] == []


def test_the_files_that_a_cold_run_downloaded_give_way_to_the_prepared_ones():
    revision, cache = Revision("hf://datasets/lab/rows", 40 * "a"), "/hf/datasets/lab___rows"
    prepared = f"{cache}/default/0.0.0/{revision.commit}/rows-train.arrow"
    downloaded = f"/hf/hub/datasets--lab--rows/snapshots/{revision.commit}/train.parquet"
    model = f"/hf/hub/models--lab--rows/snapshots/{revision.commit}/config.json"
    read = [Input(path, 1, "1") for path in (downloaded, prepared, model)]
    events = [LibraryCache(cache, (prepared,), revision)]

    inputs, outputs = behind_caches(read, [Output(prepared)], events)
    assert [(item.path, item.revision) for item in inputs] == [(prepared, revision), (model, None)]
    assert outputs == []


def test_what_an_older_record_could_not_see_behind_the_cache_is_no_change():
    info = Input("/hf/datasets/json/default-1/0.0.0/0123456789abcdef/dataset_info.json", 1, "1")
    source = Input("/data/rows.jsonl", 1, "2", is_behind_cache=True)
    old, new = Setup(inputs=(info,)), Setup(inputs=(source,))
    assert find_changes(SetupPair(old, new)) == find_changes(SetupPair(new, old)) == []
    assert [change.name for change in find_changes(SetupPair(Setup(), new))] == [source.path]


def test_the_locks_that_a_reader_leaves_in_a_folder_of_data_are_no_part_of_it(project):
    project.write({"data/data.mdb": "1", "data/lock.mdb": "0"})
    script = "import os; open('data/data.mdb'); open('data/lock.mdb', 'r+b').write(os.urandom(99))"
    first, second = project.record(script, "data"), project.record(script, "data")
    assert paths(first["inputs"]) == ["data", "data/data.mdb"]
    assert (second["inputs"], second["outputs"], second["gaps"]) == (first["inputs"], [], [])
