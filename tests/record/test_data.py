import os

import pytest

from samerun.model.manifest import hash_bytes
from support.environments import TESTS_OWN
from support.project import gap_text, paths


@pytest.fixture
def project(project):
    project.commit(files={".gitignore": "data/\n"})
    return project


def test_a_folder_of_code_is_no_input_because_packages_were_looked_for_in_it(project):
    project.commit(files={"src/net/__init__.py": "", "src/net/small.json": "{}"})
    shown = project.record("""
        import importlib.metadata, pkgutil, sys
        sys.path.insert(0, "src")
        list(importlib.metadata.distributions()), list(pkgutil.iter_modules())
        open("src/net/small.json").read()
    """)
    assert paths(shown["inputs"]) == ["src/net/small.json"]


def test_an_input_is_kept_as_it_was_when_first_read(project):
    project.write({"data/state.txt": "before"})
    shown = project.record(
        "open('data/state.txt').read(); open('data/state.txt', 'w').write('after')"
    )
    (found,) = shown["inputs"]
    assert (found["path"], found["size"], found["rewritten"]) == ("data/state.txt", 6, True)
    assert project.stored_run().objects.get(found["fingerprint"]) == b"before"
    assert [(o["path"], o["hash"]) for o in shown["outputs"]] == [
        ("data/state.txt", hash_bytes(b"after"))
    ]


def test_a_file_outside_the_sources_is_kept_only_if_declared(project):
    project.outside.write({"read.csv": "only read", "declared.csv": "was declared"})
    shown = project.record("open('../read.csv').read()", flags=["--input", "../declared.csv"])
    assert [(os.path.basename(i["path"]), i["kept"]) for i in shown["inputs"]] == [
        ("declared.csv", True),
        ("read.csv", False),
    ]
    assert shown["inputs"][1]["fingerprint"] == hash_bytes(b"only read")
    assert b"only read" not in project.stored()


def test_a_huge_input_that_is_not_hashed_in_time_still_has_its_samples(project):
    project.variables["SAMERUN_HASH_TIMEOUT"] = "0"
    project.write({"data/big.bin": b""})
    for tail in (b"a", b"b"):
        with (project / "data/big.bin").open("r+b") as file:
            file.seek(3 * 2**30)
            file.write(tail)
        assert project.record("open('data/big.bin').close()")["inputs"][0]["sampled"] is True
    assert project.suspects() == [("input", "data/big.bin")]
    assert project.json("diff")["changes"][0]["detail"] == "other content"


def test_paths_in_arguments_are_inputs_though_no_hook_sees_them_read(project):
    project.write({"data/a.h5": "1", "data/shards/0.bin": "1"})
    arguments = ("--file=data/a.h5", "shards=data/shards")
    assert paths(project.record("", *arguments)["inputs"]) == ["data/a.h5", "data/shards"]
    project.write({"data/shards/0.bin": "2"}).record(None, *arguments)
    assert project.suspects() == [("input", "data/shards")]


def test_what_one_script_writes_for_the_next_is_an_output(project):
    project.write(
        {"prep.py": "open('made.txt', 'w').write('1')", "train.py": "open('made.txt').read()"}
    )
    project.run("sh", "-c", "python prep.py && python train.py")
    shown = project.show()
    assert (paths(shown["inputs"]), paths(shown["outputs"])) == ([], ["made.txt"])


def test_an_earlier_output_that_is_read_is_an_input(project):
    script = (
        "import os; os.path.exists('c.txt') and open('c.txt').read(); open('c.txt', 'a').write('x')"
    )
    assert paths(project.record(script)["outputs"]) == ["c.txt"]
    assert paths(project.record()["inputs"]) == ["c.txt"]
    assert project.suspects() == [("input", "c.txt")]


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_many_files_read_by_workers_are_one_input(project, start_method):
    project.write({f"data/train/{n % 7}/{n}.png": b"%d" % (n % 10) for n in range(1500)})
    project.write({"data/labels.csv": "1"})
    script = f"""
        import glob, multiprocessing, random
        def load(path):
            return open(path).read()
        if __name__ == "__main__":
            open("data/labels.csv").read()
            files = glob.glob("data/train/*/*")
            for epoch in range(4):
                random.shuffle(files)
                with multiprocessing.get_context("{start_method}").Pool(2) as pool:
                    pool.map(load, files)
    """
    shown = project.record(script)
    assert [(i["path"], i["files"]) for i in shown["inputs"]] == [
        ("data/labels.csv", None),
        ("data/train", 1500),
    ]
    assert len(shown["processes"]) == 1
    assert len(project.files("helper-*")) <= 4
    project.record()
    assert project.suspects() == project.suspects("last", "now") == []
    project.write({"data/train/3/1200.png": b"7"}).record()
    assert project.suspects() == [("input", "data/train")]


def test_many_outputs_are_one_entry_and_no_source_of_the_next_run(project):
    script = "import os; os.makedirs('out/frames', exist_ok=True)\n"
    script += "for n in range(300): open(f'out/frames/{os.urandom(5).hex()}', 'w').write('x')"
    first = project.record(script)
    assert [(o["path"], o["size"], o["folder"]) for o in first["outputs"]] == [
        ("out/frames", 300, True)
    ]
    assert project.record()["sources"] == first["sources"]


def test_a_module_in_a_compile_cache_is_no_source(project):
    script = """
        import os, sys
        os.makedirs(cache := os.path.expanduser("~/.pytensor/compiledir"), exist_ok=True)
        if not os.listdir(cache):
            open(cache + "/compiled.py", "w").close()
        sys.path.append(cache); import compiled
    """
    for shown in (project.record(script), project.record(script)):
        assert (shown["inputs"], shown["outputs"], len(shown["sources"])) == ([], [], 1)


def test_temporary_files_are_neither_inputs_nor_outputs(project):
    script = """
        import os, sys, tempfile
        folder = tempfile.mkdtemp()
        open(folder + "/generated.py", "w").close()
        sys.path.append(folder); import generated
        with tempfile.NamedTemporaryFile() as file:
            open(file.name).read()
        open("model.tmp", "w").write("x")
        os.replace("model.tmp", "model.bin")
    """
    shown = project.record(script)
    assert (shown["inputs"], paths(shown["outputs"]), len(shown["sources"])) == (
        [],
        ["model.bin"],
        1,
    )


def test_writes_of_other_programs_are_found_in_new_and_named_places(project):
    script = "import os; os.mkdir('new'); os.system('echo x > new/a.bin; echo x > named.bin')"
    assert paths(project.record(script, "--to", "named.bin")["outputs"]) == [
        "named.bin",
        "new/a.bin",
    ]


def test_a_database_is_an_input_once_it_exists(project):
    script = "import sqlite3; sqlite3.connect('data.db').execute('create table if not exists t(x)')"
    assert paths(project.record(script)["outputs"]) == ["data.db"]
    assert paths(project.record()["inputs"]) == ["data.db"]


@pytest.mark.parametrize("through", ["samerun run", "samerun.start"])
def test_torch_and_safetensors_files_are_seen_and_training_is_unaltered(project, through):
    project.activate(TESTS_OWN)
    script = """
        import os, sys, torch
        from safetensors.torch import load_file, save_file
        from torch import save
        if "start" in sys.argv:
            import samerun; samerun.start()
        torch.manual_seed(0)
        model = torch.nn.Linear(4, 1)
        if os.path.exists("data/start.safetensors"):
            model.load_state_dict(load_file("data/start.safetensors"))
            torch.load("data/resume.pt")
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for batch in torch.utils.data.DataLoader(torch.randn(8, 4), 4, True, num_workers=1):
            loss = model(batch).square().mean(); loss.backward(); optimizer.step()
            print("loss", loss.item().hex())
        save(model.state_dict(), "data/resume.pt")
        torch.save(model.state_dict(), f="model.pt")
        save_file(model.state_dict(), "model.safetensors")
        torch.jit.save(torch.jit.script(model), "model.ts")
        torch.manual_seed(0); save_file(torch.nn.Linear(4, 1).state_dict(), "data/start.safetensors")
    """
    project.write({"train.py": script, "data/keep": ""})
    unrecorded = project.call("python", "train.py").stdout
    recorded = (
        project.run() if through == "samerun run" else project.call("python", "train.py", "start")
    )
    assert recorded.stdout == unrecorded
    shown = project.show()
    assert [(i["path"], i["rewritten"]) for i in shown["inputs"]] == [
        ("data/resume.pt", True),
        ("data/start.safetensors", True),
    ]
    assert paths(shown["outputs"]) == [
        *paths(shown["inputs"]),
        "model.pt",
        "model.safetensors",
        "model.ts",
    ]
    assert {"torch", "safetensors"} <= {p["name"] for p in shown["packages"] if p["imported"]}


def test_an_atomic_save_hides_no_file_from_later_runs(project):
    script = "import os, tempfile; f = tempfile.NamedTemporaryFile(dir='.', delete=False); os.replace(f.name, 'm.pt')"
    assert paths(project.record(script)["outputs"]) == ["m.pt"]
    project.write({"new.yaml": "a: 1"}).record()
    assert "new.yaml" in project.saved()


def test_a_tracked_file_among_many_outputs_stays_a_source(project):
    script = "for n in range(150): open(f'exp/{n}.png', 'w').close()"
    for setting in "12":
        project.commit(files={"exp/s.cfg": setting, ".gitignore": "*.png"})
        project.record(script)
    assert project.suspects() == [("file", "project/exp/s.cfg")]


def test_a_large_folder_that_changes_during_the_run_is_a_gap_unless_the_run_did_it(project):
    project.write({f"data/{n}.txt": "1" for n in range(150)})
    reads = "import os\nfor n in range(150): open(f'data/{n}.txt').read()\n"
    for _ in range(2):
        shown = project.record(reads + "open(f'data/{os.urandom(4).hex()}.log', 'w').close()")
    assert (shown["gaps"], project.suspects()) == ([], [])
    overwrites = reads + "os.system('echo 2 > data/7.txt')"
    rewritten = [item for item in project.record(overwrites)["inputs"] if item["rewritten"]]
    assert [(item["path"], item["size"]) for item in rewritten] == [("data/7.txt", 1)]
    unseen = project.record(overwrites, env={"SAMERUN_PRELOAD": "off"})
    assert "7.txt changed during the run" in gap_text(unseen)


def test_a_redirect_within_the_command_is_an_output(project):
    project.commit(files={"train.py": "import os; print(os.getpid())"})
    for _ in range(2):
        project.run("sh", "-c", "python train.py > result.txt")
    assert (paths(project.show()["outputs"]), project.suspects()) == (["result.txt"], [])


def test_threads_that_read_at_once_lose_no_input(project):
    project.commit(files={f"{folder}/{n}.txt": str(n) for folder in "abcdefgh" for n in range(60)})
    script = """
        import sys, threading
        sys.setswitchinterval(1e-6)
        def read(folder):
            for n in range(60):
                open(f"{folder}/{n}.txt").close()
        for folder in "abcdefgh":
            threading.Thread(target=read, args=[folder]).start()
    """
    shown = project.record(script)
    assert shown["gaps"] == []
    assert sum(item["files"] or 1 for item in shown["inputs"]) == 480
