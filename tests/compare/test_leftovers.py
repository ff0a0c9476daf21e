"""A script may load a checkpoint or a cache that the user's own run left outside the project."""

import os

import pytest

from samerun.analysis.saved_if_missing import saves_if_missing
from support.environments import TESTS_OWN
from support.suites import begin, compare, problems, suite

TRAIN = """
    import glob, os, sys, torch
    from settings import SCALE
    epochs, folder = int(sys.argv[1]), os.path.expanduser("~/models")
    torch.manual_seed(0)
    model, done = torch.nn.Linear(1, 1), 0
    optimizer = torch.optim.{optimizer}(model.parameters(), 0.1 * SCALE)
    for path in glob.glob(folder + "/*"):
        weights, state, done = torch.load(open(path, "rb"))
        model.load_state_dict(weights), optimizer.load_state_dict(state)
    for _ in range(done, epochs):
        model(torch.ones(1)).backward()
        optimizer.step()
    if done < epochs:
        os.makedirs(folder, exist_ok=True)
        torch.save((model.state_dict(), optimizer.state_dict(), epochs), f"{{folder}}/{name}")
    print("loss", model(torch.ones(1)).item())
"""


def begin_after_a_run(project, epochs, optimizer="SGD", name="last.pt", **options):
    """That run is not recorded."""
    script = TRAIN.format(optimizer=optimizer, name=name)
    project.activate(TESTS_OWN)
    begin(project, {"train.py": script}, command=f"python train.py {epochs}", seeds=[0], **options)
    project.call("python", "train.py", "2")
    project.write({"settings.py": "SCALE = 5"})


@pytest.mark.parametrize(
    ("epochs", "optimizer", "name"),
    [(2, "SGD", "last.pt"), (3, "SGD", "epoch-{epochs}.pt"), (3, "Adam", "{'a' * epochs}.pt")],
    ids=["finished", "saves-the-next", "optimizer-state"],
)
def test_sides_that_resume_from_it_do_not_count(project, epochs, optimizer, name):
    begin_after_a_run(project, epochs, optimizer, name)
    problem = problems(compare(project, "--current-env", verdict="inconclusive"))
    assert f"it loaded {project.variables['HOME']}/models/" in problem


def test_one_that_the_suite_lists_is_data(project):
    begin_after_a_run(project, 2, top='data = ["~/models"]')
    compare(project, "--current-env", verdict="identical")


@pytest.mark.parametrize(
    ("epochs", "name"),
    [(3, "{'a' * epochs}.pt"), (0, "model.safetensors")],
    ids=["fine-tuning", "evaluation"],
)
def test_pretrained_weights_are_no_leftover(project, epochs, name):
    begin_after_a_run(project, epochs, name=name)
    compare(project, "--current-env", verdict="identical")


@pytest.mark.parametrize(("writer", "verdict"), [("train", "inconclusive"), ("other", "identical")])
def test_with_no_torch_it_counts_if_the_same_script_wrote_it(project, writer, verdict):
    script = """
        import pathlib, sys
        from settings import SCALE
        saved = pathlib.Path.home() / "forest.joblib"
        if not sys.argv[1:]:
            saved.write_text(str(SCALE))
        print("loss", saved.read_text())
    """
    begin(project, {"train.py": script, "other.py": script})
    project.samerun("run", "--", "python", f"{writer}.py")
    project.write({"settings.py": "SCALE = 5"})
    (result,) = compare(project, "--current-env", verdict=verdict)["results"]
    assert str(result["note"]).endswith("with seeds 0, 1") == (verdict == "inconclusive")


def test_a_first_stage_that_a_recorded_run_saved_is_one(project):
    script = TRAIN.format(optimizer="SGD", name="{'a' * epochs}.pt")
    project.activate(TESTS_OWN)
    begin(project, {"train.py": script}, command="python train.py 3", seeds=[0])
    project.samerun("run", "--", "python", "train.py", "2")
    assert "/aa.pt" in problems(compare(project, "--current-env", verdict="inconclusive"))


CACHING = """
    import os, pickle, sys
    from settings import SCALE
    path = os.path.expanduser("{folder}/features.bin")
    if not os.path.exists(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            pickle.dump(SCALE, file)
    print("loss", pickle.load(open(path, "rb")) + int(sys.argv[1]) / 100)
"""


def begin_with_a_cache(project, folder, **options):
    begin(project, {"train.py": CACHING.format(folder=folder)}, **options)
    project.call("python", "train.py", "0")
    project.write({"settings.py": "SCALE = 5"})


@pytest.mark.parametrize("is_at_home", [True, False])
def test_sides_that_load_the_scripts_own_cache_do_not_count(project, is_at_home):
    folder = "~/features" if is_at_home else project.outside.path
    begin_with_a_cache(project, folder)
    answer = compare(project, "--current-env", verdict="inconclusive")
    assert "features.bin, which train.py:4 makes only if it is missing" in problems(answer)
    assert answer["stderr"].count("features.bin") == 1
    project.write({"samerun.toml": suite(top=f'data = ["{folder}/features.bin"]')})
    compare(project, "--current-env", verdict="identical")


@pytest.mark.parametrize("layout", ["ignored", "with-a-tracked-file", "linked"])
def test_listing_the_folder_of_the_raw_data_does_not_list_a_cache_in_it(project, layout):
    project.write({".gitignore": "*.bin\n" if layout == "with-a-tracked-file" else "/data\n"})
    if layout == "linked":
        os.symlink(project.outside.path, project / "data")
    project.write({"data/README.txt": "The raw data."})
    begin_with_a_cache(project, "data", top='data = ["data"]')
    problem = problems(compare(project, "--current-env", verdict="inconclusive"))
    assert "features.bin, which train.py:4 makes" in problem
    assert "list only the raw data, or list it under `data`" in problem
    project.write({"samerun.toml": suite(top='data = ["data", "data/features.bin"]')})
    compare(project, "--current-env", verdict="identical")
    project.write({"samerun.toml": suite(top='data = ["data/README.txt"]')})
    compare(project, "--current-env", verdict="worse")


def test_a_cache_may_have_another_file_to_say_that_it_is_there(project):
    script = """
        import pathlib
        from settings import SCALE
        done, features = pathlib.Path.home() / ".done", pathlib.Path.home() / "features.txt"
        if not done.exists():
            features.write_text(str(SCALE)), done.touch()
        print("loss", features.read_text())
    """
    begin(project, {"train.py": script})
    project.call("python", "train.py")
    project.write({"settings.py": "SCALE = 5"})
    assert "train.py:4 makes" in problems(compare(project, "--current-env", verdict="inconclusive"))


def test_a_cache_may_be_made_by_a_script_that_is_started_for_it(project):
    script = """
        import os, subprocess, sys
        path = os.path.expanduser("~/features.txt")
        if not os.path.exists(path):
            subprocess.run([sys.executable, "prepare.py"], check=True)
        print("loss", open(path).read())
    """
    prepare = """
        import pathlib, settings
        (pathlib.Path.home() / "features.txt").write_text(str(settings.SCALE))
    """
    begin(project, {"train.py": script, "prepare.py": prepare})
    project.call("python", "train.py")
    project.write({"settings.py": "SCALE = 5"})
    assert "train.py:3 makes" in problems(compare(project, "--current-env", verdict="inconclusive"))


def test_a_cache_of_many_files_is_listed_by_its_folder(project):
    script = """
        import os, pickle
        from settings import SCALE
        os.makedirs("data/cache", exist_ok=True)
        for path in (f"data/cache/{number}.bin" for number in range(40)):
            try: value = pickle.load(open(path, "rb"))
            except FileNotFoundError: pickle.dump(value := SCALE, open(path, "wb"))
        print("loss", value)
    """
    begin(project, {"train.py": script, ".gitignore": "data\n"}, top='data = ["data"]')
    project.call("python", "train.py")
    project.write({"settings.py": "SCALE = 5"})
    problem = problems(compare(project, "--current-env", verdict="inconclusive"))
    assert f"or list {project.path}/data/cache under `data`" in problem
    project.write({"samerun.toml": suite(top='data = ["data/cache"]')})
    compare(project, "--current-env", verdict="identical")


def test_a_cache_that_is_read_with_no_test_is_one_too(project):
    script = """
        import os, pickle
        from settings import SCALE
        path = os.path.expanduser("~/features.bin")
        try: print("loss", pickle.load(open(path, "rb")))
        except FileNotFoundError: pickle.dump(SCALE, open(path, "wb"))
    """
    begin(project, {"train.py": script})
    project.call("python", "train.py")
    project.write({"settings.py": "SCALE = 5"})
    assert "train.py:4 makes" in problems(compare(project, "--current-env", verdict="inconclusive"))


@pytest.mark.parametrize("top", ["", 'prepare = "python train.py 0"'])
def test_a_cache_that_each_side_makes_anew_counts(project, top):
    begin_with_a_cache(project, "~/.cache/features", top=top)
    compare(project, "--current-env", verdict="worse")


OF_LIBRARIES = {
    "joblib.Memory": """
        import joblib
        value = joblib.Memory(FOLDER, verbose=0).cache(scale)()
    """,
    "DiskCache": """
        import diskcache
        value = diskcache.Cache(FOLDER).memoize()(scale)()
    """,
    "MONAI": """
        from monai.data import PersistentDataset
        from monai.transforms import Lambda
        value = PersistentDataset([1], Lambda(lambda _: scale()), cache_dir=FOLDER)[0]
    """,
    "PyTorch Geometric": """
        from torch_geometric.data import Data, InMemoryDataset
        class Graphs(InMemoryDataset):
            @property
            def processed_file_names(self): return ["graphs.pt"]
            def process(self): self.save([Data(y=scale())], self.processed_paths[0])
        graphs = Graphs(FOLDER)
        graphs.load(graphs.processed_paths[0])
        value = int(graphs[0].y)
    """,
}


@pytest.mark.parametrize("library", OF_LIBRARIES)
def test_sides_that_load_what_a_library_has_cached_for_the_script_do_not_count(project, library):
    script = f"""
        import os
        from features import scale
        FOLDER = os.path.expanduser("~/features")
        {OF_LIBRARIES[library]}
        print("loss", value)
    """
    project.activate(TESTS_OWN)
    features = "import settings\ndef scale(): return settings.SCALE"
    begin(project, {"train.py": script, "features.py": features}, seeds=[0])
    project.call("python", "train.py")
    project.write({"settings.py": "SCALE = 5"})
    answer = compare(project, "--current-env", verdict="inconclusive")
    assert f"which {library} makes only if it is missing" in problems(answer)


def test_a_library_cache_among_the_suites_data_counts_only_if_its_own_folder_is_listed(project):
    script = f"""
        from features import scale
        FOLDER = "data"
        {OF_LIBRARIES["PyTorch Geometric"]}
        print("loss", value)
    """
    project.activate(TESTS_OWN)
    features = "import settings\ndef scale(): return settings.SCALE"
    files = {"train.py": script, "features.py": features, ".gitignore": "data\n"}
    begin(project, files, seeds=[0], top='data = ["data"]')
    project.call("python", "train.py")
    project.write({"settings.py": "SCALE = 5"})
    answer = compare(project, "--current-env", verdict="inconclusive")
    assert f"or list {project.path}/data/processed under `data`" in problems(answer)
    project.write({"samerun.toml": suite(seeds=[0], top='data = ["data", "data/processed"]')})
    compare(project, "--current-env", verdict="identical")


OTHER_FILE = """
def build(path): keep(features(), path)
def keep(x, path): pickle.dump(x, open(path, "wb"))
def obtain(path): keep(urlopen(URL).read(), path)
"""


class Code:
    def __init__(self, text):
        self.files_named = lambda _: [text.encode()]
        self.python = text.encode(), OTHER_FILE.encode()


@pytest.mark.parametrize(
    ("code", "saves"),
    [
        ("os.path.exists(p)\nnp.savez(p, x=x)", True),
        ("p.is_file()\ntorch.save(x, str(p))", True),
        ("(p := home / 'a').exists()\njoblib.dump(x, filename=p)", True),
        ("Path(p).exists()\npickle.dump(x, open(p, 'wb'))", True),
        ("p.exists()\nwith p.open('w') as f: json.dump(x, f)", True),
        ("isdir(args.cache)\ndef later(): data.save_to_disk(args.cache)", True),
        ("exists('/a/b.csv')\nrows.to_csv('/a/b.csv')", True),
        ("exists('/a/b')\npickle.dump(x, gzip.open('/a/b', 'wb'))", True),
        ("if not p.exists(): p.write_text(features())", True),
        ("if not isdir(d): np.save(join(d, 'x.npy'), x)", True),
        ("if not exists(p): dump(x, open(tmp, 'wb')); os.replace(tmp, p)", True),
        ("if exists(p): x = load(p)\nelse: store(x, p)\ndef store(x, to): dump(x, to)", True),
        ("if not exists(p): open(p, 'wb').write(requests.get(url).content)", False),
        ("if not exists(p): sys.stderr.write(p); sys.exit(1)", False),
        ("if not exists(p): os.makedirs(p)", False),
        ("if not exists(p + '.npz'): np.savez(p, x=x)", True),
        ("if not exists(p): x = np.memmap(p, mode='w+', shape=9)", True),
        ("if not exists(p): x = h5py.File(other(p), 'r')", False),
        ("if not exists(p): prepare.build(p)", True),
        ("if not exists(p): prepare.obtain(p)", False),
        ("x = load(p)\nif name not in os.listdir(d): np.save(p, x)", True),
        ("x = load(p)\nif not glob(pattern): np.save(other, x)", False),
        ("if exists(p): log.write(p)", False),
        ("try: x = np.load(p)\nexcept OSError: np.save(p, x := features())", True),
        ("try: x = p.read_text()\nexcept OSError: p.write_text(x := features())", True),
        ("try: x = np.load(p)\nexcept OSError: log.write(p); raise", False),
        ("x = np.load(p)\ntry: fit(x)\nexcept OSError: np.save(p, x)", False),
        ("assert exists(data)\ntorch.save(x, out)", False),
        ("exists(p)\nurlretrieve(url, p)", False),
        ("exists(p)\nwith open(p, 'wb') as f: f.write(get(url))", False),
        ("exists(p)\nwith open(p) as f: f.read()\nwith open(q, 'w') as f: dump(x, f)", False),
        ("def load(path): exists(path)\ndef keep(path): torch.save(x, path)", False),
        ("def load(d): (d / 'a').is_file()\ndef keep(d): dump(x, open(d / 'a', 'w'))", False),
        ("def load(args): exists(args.cache)\ndef keep(args): torch.save(x, args.cache)", True),
        ("exists(p)\nwith open(p, 'w') as f: get(f)\nwith open(q, 'w') as f: dump(x, f)", False),
        ("exists(path)\ndef keep(path): torch.save(x, path)", False),
        ("exists(folder)\ntorch.save(x, join(folder, 'a.pt'))", False),
        ("if not exists(p): os.system('python prepare.py')", True),
        ("if not exists(p): check_call([sys.executable, '-m', 'data.prepare'])", True),
        ("if not exists(p): check_call([sys.executable, '-m', 'pip', 'install', 'x'])", False),
        ("if not exists(p): os.system('python download.py')", False),
        ("if not exists(p): os.system(f'cp /shared/rows.csv {p}')", False),
        ("if not exists(p): print('Run prepare.py first')", False),
        ("getsize(p)\nnp.save(p, x)", False),
    ],
)
def test_the_code_shows_whether_it_saves_to_the_path_that_it_tests_for(code, saves):
    assert saves_if_missing("train.py:1", Code(code)) is saves
