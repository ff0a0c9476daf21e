"""A Trial has a private view of the caches: downloads are there, and the rest is made afresh."""

import json
import os

import pytest

from support.environments import TESTS_OWN
from support.project import SAMERUN, Folder, contents, gap_text
from support.suites import misses

SUITE = """
    seeds = [0]
    [experiments.t]
    command = "python train.py"
    metrics.loss = { better = "lower" }
"""
DERIVES = """
    import os
    from prep import scale
    rows = {rows}
    if not os.path.exists(rows):
        os.makedirs(os.path.dirname(rows), exist_ok=True)
        with open(rows, "w") as file:
            file.write(str(scale(3)))
    print("loss", open(rows).read())
"""
DOWNLOADS = """
    import os, urllib.request
    weights = os.path.expanduser("~/.cache/zoo/weights")
    if not os.path.exists(weights):
        os.makedirs(os.path.dirname(weights), exist_ok=True)
        urllib.request.urlretrieve("http://127.0.0.1:{port}/weights", weights)
    print("score", open(weights).read())
"""
IN_HOME = 'os.path.expanduser("~/.cache/rows/scale")'


@pytest.fixture
def home(project):
    return Folder(project.variables["HOME"])


def scaling_by(factor):
    return {"prep.py": f"def scale(x): return x * {factor}\n"}


def losses(project):
    """The reference's and the candidate's."""
    [result] = project.json("compare", "--current-env", code=3)["results"]
    return result["reference"], result["candidate"]


@pytest.mark.parametrize(
    "rows",
    [
        IN_HOME,
        'os.path.expanduser("~/.tool/cache/scale")',
        'os.environ["ROWS_CACHE_DIR"] + "/scale"',
    ],
    ids=["home", "by-name", "variable"],
)
def test_each_side_derives_its_own_whatever_a_plain_run_has_cached(confined, home, rows):
    elsewhere = Folder(confined.outside / "elsewhere")
    confined.variables["ROWS_CACHE_DIR"] = elsewhere.path
    files = {"samerun.toml": SUITE, "train.py": DERIVES.format(rows=rows), **scaling_by(1)}
    confined.commit(files=files)
    confined.call("python", "-B", "train.py")
    before = contents(home.path), contents(elsewhere.path)
    assert losses(confined.write(scaling_by(10))) == (3, 30)
    assert (contents(home.path), contents(elsewhere.path)) == before


@pytest.mark.parametrize("entry", ["rows", "huggingface/hub"])
def test_what_prepare_leaves_in_a_cache_is_there_for_its_own_side(confined, home, entry):
    rows = f'os.path.expanduser("~/.cache/{entry}/scale")'
    prepare = DERIVES.format(rows=rows).replace("not os.path.exists(rows)", "True")
    confined.commit(
        files={
            "samerun.toml": '    prepare = "python prepare.py"' + SUITE,
            "prepare.py": prepare,
            "train.py": f"import os; print('loss', open({rows}).read())",
            **scaling_by(1),
        }
    )
    home.write({f".cache/{entry}/scale": "8"})
    assert losses(confined.write(scaling_by(10))) == (3, 30)
    assert (home / f".cache/{entry}/scale").read_text() == "8"


def test_a_stored_run_outlasts_a_hidden_cache_but_not_a_change_in_the_home_folder(confined, home):
    script = DERIVES.format(rows=IN_HOME).replace("exists(rows)", "exists(os.path.dirname(rows))")
    script += """
    os.path.exists(os.path.expanduser("~/flag")), open(os.path.expanduser("~/data"))
    """
    home.write({"data": "1"})
    confined.commit(files={"samerun.toml": SUITE, "train.py": script, **scaling_by(1)})
    confined.samerun("compare", "--current-env")

    def why_missed():
        return misses(confined.json("compare", "--plan", "--current-env"))

    confined.call("python", "-B", "train.py")
    assert why_missed() == set()
    home.write({"flag": ""})
    assert why_missed() == {f"{home / 'flag'} has appeared, and the run looked at it"}
    (home / "data").unlink()
    assert why_missed() == {f"{home / 'data'} is gone, and the run read it"}


def test_a_crash_in_the_deriving_code_is_not_hidden_by_old_results(confined):
    files = {"samerun.toml": SUITE, "train.py": DERIVES.format(rows=IN_HOME), **scaling_by(1)}
    confined.commit(files=files)
    confined.call("python", "-B", "train.py")
    confined.write(scaling_by("1 / 0"))
    assert confined.json("compare", "--current-env", code=1)["verdict"] == "failed"


def test_a_replay_starts_without_what_the_run_derived_and_with_what_it_found(confined, home):
    confined.write(scaling_by(1))
    cold = confined.record(DERIVES.format(rows=IN_HOME))["id"]
    home.write({".cache/rows/scale": "8"})
    warm = confined.record()["id"]
    for run in (cold, warm):
        assert confined.replay(run)["unrestored"] == []
    assert (home / ".cache/rows/scale").read_text() == "8"


def test_an_unknown_programs_download_is_read_and_its_derived_rows_are_not(
    confined, home, port, objects
):
    objects["/weights"] = b"7"
    script = DOWNLOADS.format(port=port) + DERIVES.format(rows=IN_HOME)
    confined.commit(files={"samerun.toml": SUITE, "train.py": script, **scaling_by(1)})
    confined.record()
    objects.clear()
    before = contents(home.path)
    assert f"the cache {home / '.cache/zoo'}" in gap_text(confined.replay("--current-env"))
    assert len(confined.json("ls", "--trials")["runs"]) == 2
    assert losses(confined.write(scaling_by(10))) == (3, 30)
    assert contents(home.path) == before


def test_data_that_lies_in_a_cache_is_found(confined, home):
    home.write({".cache/mine/data": "4"})
    script = "import os; print('loss', open(os.path.expanduser('~/.cache/mine/data')).read())"
    confined.commit(files={"samerun.toml": SUITE, "train.py": script})
    assert confined.json("compare", "--current-env")["verdict"] == "identical"


@pytest.mark.parametrize(
    "place", ["~/.triton/cache", "~/.cache/torch/hub", "~/.some-tool", "$HF_HOME/mine"]
)
@pytest.mark.parametrize("is_there", [True, False], ids=["there", "not-yet"])
def test_any_write_goes_to_the_view(confined, home, place, is_there):
    hub = confined.variables["HF_HOME"] = confined.outside / "hub"
    real = place.replace("~", str(home.path)).replace("$HF_HOME", str(hub))
    if is_there:
        Folder(real).write(dict.fromkeys(("replaced", "added", "gone", "tree/a/b"), "1"))
    confined.record(f"""
        import os, shutil
        if "GO" in os.environ:
            os.makedirs(at := os.path.expandvars(os.path.expanduser("{place}")), exist_ok=True)
            open(f"{{at}}/new", "w").write("2"), open(f"{{at}}/replaced", "w").write("2")
            open(f"{{at}}/added", "a").write("2")
            if {is_there}:
                os.remove(f"{{at}}/gone"), shutil.rmtree(f"{{at}}/tree")
            assert sorted(os.listdir(at)) == ["added", "new", "replaced"]
            assert open(f"{{at}}/added").read() == "1" * {is_there} + "2"
        print("loss 1")
    """)
    before = contents(home.path), contents(hub)
    confined.replay("--env", "GO=1", "--current-env")
    assert (contents(home.path), contents(hub)) == before
    assert os.path.exists(real) == is_there


def test_the_project_the_store_and_samerun_s_cache_may_all_lie_in_the_home_folder(confined):
    confined.variables.update(HOME=confined.outside.path, SAMERUN_CACHE_DIR=None)
    confined.outside.write({"data/x": "5"})
    script = """
        import os
        open("out", "w").write("x")
        print("loss", open(os.path.expanduser("~/data/x")).read())
    """
    confined.record(script)
    (confined / "out").unlink()
    assert confined.replay()["unrestored"] == []
    assert not (confined / "out").exists()


#: It has no privilege. The second may make no user namespace, as in Docker.
AS_A_USER = ("unshare", "--map-user=1000", "--map-group=1000")
FORBIDDEN = (
    *("unshare", "--map-root-user", "sh", "-ec"),
    'echo 1 > /proc/sys/user/max_user_namespaces; exec "$@"',
    *("-", *AS_A_USER),
)


@pytest.mark.parametrize("wrapper", [AS_A_USER, FORBIDDEN], ids=["allowed", "forbidden"])
def test_it_needs_no_root_and_finds_out_what_the_kernel_allows(project, home, wrapper):
    script = DERIVES.format(rows=IN_HOME) + "    print('user', os.getuid(), os.environ['HOME'])"
    project.write({"train.py": script, **scaling_by(1)}).run(flags=["--name", "cold"])
    home.write({".cache/rows/scale": "8"})
    answer = json.loads(project.call(*wrapper, SAMERUN, "replay", "cold", "--json").stdout)
    assert answer["verdict"] == "identical"
    assert ("user namespaces are not" in gap_text(answer)) == (wrapper is FORBIDDEN)
    said = project.samerun("logs", answer["run"]).stdout
    assert "user 1000" in said
    assert (f"user 1000 {home.path}" in said) == (wrapper is AS_A_USER)
    assert (home / ".cache/rows/scale").read_text() == "8"


def test_the_runs_own_outputs_in_the_home_folder_are_not_resumed_from(confined):
    confined.variables["HOME"] = confined.outside.path
    script = """
        import os, sys
        for place in (sys.argv[1], "../beside/run"):
            os.makedirs(place)
            open(f"{place}/last.ckpt", "w").write("x")
        print("loss 1")
    """
    confined.record(script, confined.outside / "results/run")
    confined.replay()


def test_a_file_in_shared_memory_never_makes_two_sides_identical(confined):
    shared = f"/dev/shm/samerun-test-{os.urandom(4).hex()}"
    # As with a library's cache, the code does not show that the file is one.
    script = DERIVES.format(rows=repr(shared)).replace("os.path.exists(rows)", "os.access(rows, 0)")
    files = {"samerun.toml": SUITE, "train.py": script, **scaling_by(1)}
    confined.commit(files=files)
    confined.write(scaling_by(10))
    try:
        said = confined.samerun("compare", "--current-env", "--jobs", "1", code=3).stdout
        assert os.path.exists(shared) != confined.has_namespaces
        assert ("+900%" if confined.has_namespaces else f"one side read {shared}") in said
    finally:
        if os.path.exists(shared):
            os.unlink(shared)


def test_replay_bisect_and_compare_change_nothing_of_the_users(confined, home, port, objects):
    """With the real `datasets`, which keys a `map` by the name of an imported function."""
    confined.activate(TESTS_OWN)
    confined.variables["HF_HUB_OFFLINE"] = "1"
    data = Folder(confined.outside / "data").write({"train.jsonl": '{"x": 1}\n{"x": 2}\n'})
    script = f"""
        import contextlib, os, urllib.request
        from datasets import load_dataset
        from prep import scale
        rows = load_dataset("json", data_files="{data / "train.jsonl"}")["train"]
        loss = str(sum(rows.map(lambda row: {{"y": scale(row["x"])}})["y"]))
        print("loss", loss)
        for path in ("model.ckpt", os.path.expanduser("~/.cache/model.ckpt")):
            with open(path, "w") as file:
                file.write(loss)
        upload = urllib.request.Request("http://127.0.0.1:{port}/m", loss.encode(), method="PUT")
        with contextlib.suppress(OSError):
            urllib.request.urlopen(upload)
    """
    files = {"samerun.toml": SUITE, ".gitignore": "*.ckpt\n*.pyc\n", "train.py": script}
    confined.commit(files={**files, **scaling_by(1)})
    confined.run(flags=["--name", "good"])
    for mapped in home.path.rglob("cache-*.arrow"):
        mapped.unlink()
    confined.write(scaling_by(10)).run(flags=["--name", "bad"])

    def state():
        own = {k: v for k, v in contents(confined.path).items() if "samerun/" not in f"{k}/"}
        return own, contents(home.path), contents(data.path), dict(objects)

    before = state()
    assert objects == {"/m": b"30"}
    assert f"connecting to 127.0.0.1:{port}" in gap_text(confined.replay("good", "--current-env"))
    assert "prep.py" in confined.samerun("bisect", "good", "bad", "--current-env").stdout
    assert losses(confined) == (3, 30)
    assert state() == before


def test_a_data_set_that_was_only_loaded_can_be_locked_and_mapped(confined, home):
    confined.activate(TESTS_OWN)
    confined.variables["HF_HUB_OFFLINE"] = "1"
    data = Folder(confined.outside / "data").write({"train.jsonl": '{"x": 1}\n'})
    confined.record(f"""
        import os
        from datasets import load_dataset
        rows = load_dataset("json", data_files="{data / "train.jsonl"}")["train"]
        print("loss", (rows.map(lambda row: {{"y": 1}}) if "GO" in os.environ else rows)[0]["x"])
    """)
    before = contents(home.path)
    confined.replay("--current-env", "--env", "GO=1")
    assert contents(home.path) == before
