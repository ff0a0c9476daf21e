"""What a run left to chance: seeds from the system, and the order in which folders are listed."""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from samerun.analysis.sorted_listings import is_sorted_at
from samerun.snapshot.listing import read_listing
from support.environments import TESTS_OWN
from support.project import gap_text, kinds_and_names, named
from support.searching import bisect, blamed, record, train
from support.suites import TRAIN, begin

GENERATORS = """
    import copy, multiprocessing, random, gymnasium, numpy as np

    def draw(queue):
        made = np.random.default_rng().random() + random.Random().random()
        queue.put((made, random.random(), np.random.rand()))

    if __name__ == "__main__":
        values = [np.random.RandomState().rand(), gymnasium.spaces.Box(0, 1).sample()[0]]
        copy.deepcopy((np.random.RandomState(0), np.random.default_rng(0), random.Random(0)))
        for method in ("fork", "fork", "spawn", "spawn", "forkserver"):
            context = multiprocessing.get_context(method)
            worker = context.Process(target=draw, args=[queue := context.SimpleQueue()])
            worker.start()
            values += queue.get()
            worker.join()
        assert len(set(values)) == len(values) - 1  # Two forks share NumPy's global generator.
        for step, value in enumerate(values):
            print(f"step {step} loss {value}")
"""


SHARDS = """
    import os, webdataset as wds, torch

    os.makedirs('out', exist_ok=True)
    for shard in range(4):
        with wds.TarWriter(f"out/{shard}.tar") as writer:
            for n in range(10):
                writer.write({"__key__": f"{shard}-{n}", "cls": 10 * shard + n})

    def order(shards, shuffle, workers=0):
        data = wds.DataPipeline(shards, wds.tarfile_to_samples(), shuffle, wds.decode())
        loader = torch.utils.data.DataLoader(data, batch_size=None, num_workers=workers)
        return hash(tuple(sample["cls"] for sample, _ in zip(loader, range(40)))) % 10**9

    urls = "out/{0..3}.tar"
    listed, fixed = wds.SimpleShardList(urls), wds.detshuffle(20)
    print("step 0 in_workers_loss", order(listed, wds.shuffle(20), 2))
    print("step 0 in_main_loss", order(listed, wds.shuffle(20)))
    print("step 0 resampled_loss", order(wds.ResampledShards(urls), wds.detshuffle(20), 2))
    print("step 0 seeded_loss", order(listed, wds.shuffle(20, seed=3)))
    print("step 0 fixed_loss", order(wds.ResampledShards(urls, deterministic=True), fixed))
"""


def events(project, name):
    lines = (
        line for file in project.files("journal.jsonl") for line in file.read_bytes().splitlines()
    )
    return [event for event in map(json.loads, lines) if event["event"] == name]


def test_webdatasets_shuffling_by_the_clock_is_named_and_replayed(project):
    project.activate(TESTS_OWN)
    names = ("in_workers", "in_main", "resampled", "seeded", "fixed")

    def orders(printed):
        return dict(zip(names, re.findall(r"step 0 \w+ (\d+)", printed), strict=True))

    project.record(SHARDS)
    first = orders(project.samerun("logs").stdout)
    project.record()
    second = orders(project.samerun("logs").stdout)
    plain = orders(project.call("python", "train.py").stdout)
    for other in (second, plain):
        assert [name for name in names if first[name] == other[name]] == ["seeded", "fixed"]
    details = {c["detail"] for c in project.json("diff")["changes"] if c["suspect"]}
    assert "a shuffle took its seed from the system, in webdataset" in details
    replayed = project.replay("--current-env")
    assert replayed["points"] == len(names)


def test_seeds_from_the_system_are_named_and_replayed_in_workers_too(project):
    project.activate(TESTS_OWN)
    for _ in range(2):
        project.record(GENERATORS)
    changes = [c for c in project.json("diff")["changes"] if c["suspect"]]
    lines = sorted(change["name"] for change in changes if change["name"] != "drawn seeds")
    assert lines == ["train.py:4", "train.py:4", "train.py:8", "train.py:8"]
    assert any(change["detail"].endswith("in gymnasium") for change in changes)
    assert "train.py:8" in gap_text(project.json("diff", "now"))
    project.replay("--current-env")


def test_bisect_finds_the_generator_that_matters_though_its_line_has_moved(project):
    script = train("import random", "unused = random.Random()", "random.Random().random()")
    for name, comment in (("good", ""), ("bad", "# Moved.\n")):
        record(project.write({"train.py": comment + script}), name)
    assert blamed(bisect(project, "--current-env")) == [("train.py:4", None)]


def test_seeds_after_start_are_replayed(project):
    project.activate(TESTS_OWN)
    script = """
        import random, samerun
        def draw():
            return random.Random().random()
        draw()
        with samerun.start() as run:
            run.log({"loss": draw()})
    """
    project.write({"train.py": script}).call("python", "train.py")
    project.replay("--current-env")


def test_secrets_and_temporary_names_stay_fresh_and_off_the_record(project):
    script = """
        import os, random, samerun, secrets, tempfile, uuid
        name = os.path.basename(tempfile.mktemp())
        fresh = secrets.token_hex(), uuid.uuid4().hex, os.urandom(16).hex(), name
        random.Random(fresh[0])
        print("backwards:", *(value[::-1] for value in fresh))
        samerun.log({"loss": random.Random().random()})
    """
    project.activate(TESTS_OWN)
    project.record(script)
    project.replay("--current-env")
    lines = re.findall(r"backwards: (.*)", project.log().decode())
    values = [word[::-1] for line in lines for word in line.split()]
    assert len(set(values)) == 8
    secrets, stored = (value for value in values if not value.startswith("tmp")), project.stored()
    assert not any(secret.encode() in stored for secret in secrets)


def test_each_pair_of_a_comparison_gets_seeds_of_its_own(project):
    begin(project, {"train.py": TRAIN.replace("int(sys.argv[1])", "")})
    project.write({"settings.py": "SCALE = 2"}).samerun("compare", code=None)
    assert len({event["entropy"] for event in events(project, "system-seed")}) == 2


def test_a_generator_or_a_seed_for_each_sample_does_not_grow_the_record(project):
    script = """
        import os, random
        def epoch():
            assert len({random.Random().random() for _ in range(500)}) == 500
        for n in range(500):
            random.seed(n)
        for _ in range(5):
            if not os.fork():
                epoch()
                os._exit(0)
            assert os.wait()[1] == 0
    """
    project.record(script)
    assert [event["location"] for event in events(project, "system-seed")] == ["train.py:3"]
    assert [event["value"] for event in events(project, "given-seed")] == ["0"]


def test_a_seed_that_differs_is_shown_with_its_line_and_beneath_its_cause(project):
    script = """
        import os, random, sys
        seed = int(sys.argv[2]) if sys.argv[1:] else os.getpid()
        random.seed(seed)
        print("loss", random.Random(seed).random())
    """
    for seed in ("1767", "1769"):
        project.record(script, "--seed", seed)
    (effect,) = named(project.json("diff")["changes"], "--seed")["effects"]
    assert (effect["name"], effect["detail"]) == ("random.seed", "1767 → 1769, train.py:3")
    for _ in range(2):
        project.record()
    assert project.suspects() == [("seed", "random.seed")]
    assert "samerun bisect" not in project.samerun("diff").stdout
    answer = project.replay("--current-env", verdict="diverged")
    assert kinds_and_names(answer["unrestored"]) == [("seed", "random.seed")]


@pytest.fixture
def fill():
    """Fills a folder anew, on a file system that lists files by their age."""
    folder = Path(tempfile.mkdtemp(dir="/dev/shm")) / "data"

    def fill(names):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for name in names:
            (folder / name).write_text(name)
        if "".join(os.listdir(folder)) not in (names, names[::-1]):
            pytest.skip("/dev/shm does not list files by their age")
        return folder

    yield fill
    shutil.rmtree(folder.parent)


def test_the_order_of_a_listing_is_suspected_restored_and_bisected(project, fill):
    script = train(
        "import glob, os, pathlib, shutil, sys",
        "assert shutil.rmtree.avoids_symlink_attacks",
        "names = os.listdir(data := sys.argv[1]) + next(os.walk(data))[2]",
        "names += glob.glob('*', root_dir=data) + [p.name for p in pathlib.Path(data).rglob('*')]",
        "int(''.join(names)) % 999_983",
    )
    project.write({"train.py": script})
    for name, order in (("good", "1234"), ("bad", "3142")):
        record(project, name, "python", "train.py", folder := fill(order))
    suspects = [("listing", str(folder))]
    assert project.suspects("good", "bad") == project.suspects("good", "now") == suspects
    assert project.suspects("bad", "now") == []
    project.replay("good", "--current-env")
    assert blamed(bisect(project, "--current-env")) == [(str(folder), None)]


def test_a_listing_that_is_sorted_at_once_is_no_suspect(project, fill):
    project.record(train("import os, sys", "int(sorted(os.listdir(sys.argv[1]))[0])"), fill("123"))
    folder = fill("213")
    assert "sorts" in named(project.json("diff", "now")["changes"], str(folder))["cleared"]


@pytest.mark.parametrize(
    ("line", "is_sorted"),
    [
        ("sorted(Path(d).glob('*'), reverse=True)", True),
        ("sorted(f for f in os.listdir(d) if f.endswith('.npy'))", True),
        ("sorted(os.listdir(d), key=len)", False),
        ("sorted(os.listdir(d)[:10])", False),
        ("sorted(f for f in os.listdir(d) if random.random() < 0.5)", False),
        ("sorted(os.listdir(d)), os.listdir(d)", False),
        ("sorted(os.walk(d))", False),
    ],
)
def test_only_a_plain_sort_clears_a_listing(line, is_sorted):
    code = SimpleNamespace(files_named=lambda _: [line.encode()])
    assert is_sorted_at("a.py:1", code) == is_sorted
    assert not is_sorted_at("a.py:1 (library)", code)


def test_an_order_that_there_is_no_room_for_is_still_compared(fill):
    a, b = (read_listing(str(fill(order)), room=2) for order in ("123", "213"))
    assert (a.order, a.has_order_of(a), a.has_order_of(b)) == (None, True, False)


@pytest.mark.parametrize("first", ["", "random.random()"])
def test_what_rich_draws_as_it_is_imported_is_not_the_scripts_draw(project, first):
    script = f"import random, sys\n{first}\nimport rich.style\nprint('loss', sys.argv[1])"
    project.activate(TESTS_OWN)
    project.record(script, "1"), project.record(script, "2")
    assert ("`random` was drawn from" in project.samerun("diff").stdout) == bool(first)


@pytest.mark.parametrize(
    ("handler", "lines"), [("rng.seed", []), ("lambda: rng.seed()", ["train.py:3"])]
)
def test_a_generator_that_is_seeded_at_each_fork_does_not_blame_the_line_that_forks(
    project, handler, lines
):
    script = f"""
        import multiprocessing, os, random
        rng = random.Random(0)
        os.register_at_fork(after_in_child={handler})
        def draw(): print("loss", rng.random() + random.Random().random())
        (child := multiprocessing.get_context("fork").Process(target=draw)).start(), child.join()
    """
    project.record(script), project.record(script)
    suspects = [name for _, name in project.suspects() if name.startswith("train.py")]
    assert sorted(suspects) == [*lines, "train.py:4"]
    project.replay("--current-env")
