"""A Trial has the recorded code, packages and inputs, whatever has become of the originals."""

import os
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from support.environments import TESTS_OWN, other_python, program, pyproject, wheel
from support.project import (
    SAMERUN,
    Folder,
    contents,
    gap_text,
    is_alive,
    kinds_and_names,
    named,
    wait_for,
)


@pytest.fixture
def index(project, environment, tmp_path):
    """A run whose loss comes from `term`, of which the index has other releases and builds."""
    index = project.use_index(tmp_path / "index")
    for version, value in (("1.0", 1), ("1.0+cpu", 2), ("1.0+cu128", 3)):
        wheel(index, "term", version, {"term.py": f"VALUE = {value}\n"})
    wheel(index, "term", "2.0", {"term.py": "from extra import VALUE\n"}, requires=["extra"])
    wheel(index, "extra", "1.0", {"extra.py": "VALUE = 4\n"})
    wheel(index, "idle", "1.0", {"idle.py": ""})
    project.activate(environment)
    project.write({"train.py": "import term; print('loss', term.VALUE)"})
    return index


def test_the_copy_has_the_same_bytes_modes_and_links(project):
    project.outside.write({"sub/inner.py": "1"})
    Folder(project.outside / "sub").commit()
    project.git("submodule", "add", "../sub", "sub")
    project.commit(files={"gone.txt": "x", "crlf.txt": b"a\r\nb\r\n", "run.sh": "#!/bin/sh\n"})
    project.write({"empty": "", "binary": bytes(range(256)), "sub/inner.py": "2", "sub/new": "3"})
    (project / "gone.txt").unlink()
    (project / "link").symlink_to("crlf.txt")
    project.record("print('loss', len(open('link').read()))")
    before = contents(project.path)
    project.delete_repository()
    project.write({"binary": "other"})
    project.replay("--into", "../copy")
    assert contents(project.outside / "copy/project") == before


@pytest.mark.parametrize("history", ["at-hand", "rewritten"])
def test_a_script_can_ask_git_for_its_commit(project, history):
    script = "import subprocess as s; print(s.check_output('git rev-parse HEAD; git status -s', shell=True, text=True), 'loss 1')"
    commit = project.commit(files={"train.py": script})
    project.write({"README.md": "edited"}).record()
    if history == "rewritten":
        project.delete_repository()
        project.commit("Anew")
    refs = project.git("for-each-ref")
    replayed = project.replay()["run"]
    assert (f"{commit}\n M README.md\n" in project.json("logs", replayed)["log"]) == (
        history == "at-hand"
    )
    assert project.show(replayed)["sources"][0]["commit"] == commit
    assert project.git("for-each-ref") == refs


@pytest.mark.parametrize("flags", [[], ["--current-env"]], ids=["built", "current"])
@pytest.mark.parametrize("layout", ["src/", ""], ids=["path-file", "finder"])
def test_an_editable_install_is_imported_from_its_copy(project, environment, layout, flags):
    settings = pyproject("mylib", "1.5") + '[project.scripts]\n        fit = "mylib:main"\n'
    code = "import importlib.metadata as m\ndef main(): print('loss', {}, 'val loss', m.version('mylib'))"
    project.commit(files={"pyproject.toml": settings, f"{layout}mylib/__init__.py": code.format(1)})
    environment.install("-e", project.path)
    project.activate(environment)
    project.run(
        environment.bin / "fit", cwd=project.outside.path, env={"SAMERUN_DIR": project.store}
    )
    project.write({f"{layout}mylib/__init__.py": code.format(2222)})
    answer = project.replay(*flags)
    assert (answer["points"], answer["unrestored"]) == (2, [])
    assert project.replay(answer["run"], *flags)["unrestored"] == []


def test_a_console_script_is_the_same_however_path_spells_its_folder(project, environment):
    settings = pyproject("mylib") + '[project.scripts]\n        fit = "mylib:main"\n'
    project.commit(files={"pyproject.toml": settings, "mylib.py": "def main(): print('loss 1')"})
    environment.install("-e", project.path)
    project.activate(environment)
    project.run("fit")
    # As after `uv venv ../environment`.
    roundabout = project.path / os.path.relpath(environment.bin, project.path)
    project.activate(SimpleNamespace(bin=roundabout))
    project.run("fit")
    assert "argument" not in [change["kind"] for change in project.json("diff")["changes"]]
    assert project.replay()["unrestored"] == []


@pytest.mark.parametrize(("version", "loss"), [("1.0", 1), ("1.0+cpu", 2)])
def test_the_very_build_is_installed(project, environment, index, version, loss):
    environment.install("-f", index, f"term==={version}")
    assert project.record()["metrics"]["loss"]["last"] == loss
    environment.install("-f", index, "term==2.0")
    assert project.replay()["unrestored"] == []

    stock = project.replay("--current-env", verdict="diverged")["unrestored"]
    assert [(c["name"], c["a"], c["b"]) for c in stock] == [
        ("term", version, "2.0"),
        ("extra", None, "1.0"),
    ]


def test_a_build_that_cannot_be_had_is_named_and_leaves_nothing(project, environment, index):
    environment.install("-f", index, "term==1.0+cpu", "idle")
    project.record()
    next(index.glob("*cpu*")).unlink()
    environment.install("-f", index, "term===1.0")
    answer = project.replay(verdict="unverified")
    assert "term==1.0+cpu" in answer["problem"]
    assert "the +cpu build" in answer["fix"]
    assert answer["run"] is None
    assert project.cached("environments") == project.cached("trials") == []


def test_a_package_that_was_never_imported_may_be_missing(project, environment, index):
    environment.install("-f", index, "term===1.0", "idle")
    project.record()
    next(index.glob("idle*")).unlink()
    (environment.site / "idle-1.0.dist-info").rename(project.outside / "idle")
    (lacking,) = project.replay()["unrestored"]
    assert (lacking["name"], lacking["b"], lacking["suspect"]) == ("idle", None, False)
    (project.outside / "idle").rename(environment.site / "idle-1.0.dist-info")
    project.record("import idle; print('loss 1')")
    shutil.rmtree(environment.path)
    assert "idle" in project.replay(verdict="unverified")["problem"]


def test_only_the_unused_packages_that_are_missing_are_left_out(project, environment, index):
    names = [f"spare{number}" for number in range(7)]
    wheels = {name: wheel(index, name, "1.0", {f"{name}.py": ""}) for name in names}
    environment.install("-f", index, "term===1.0", *names)
    project.record()
    wheels["spare1"].unlink()
    wheels["spare5"].unlink()
    shutil.rmtree(environment.path)
    assert sorted(one["name"] for one in project.replay()["unrestored"]) == ["spare1", "spare5"]


def test_another_build_under_the_same_version_is_unrestored(project, environment, index):
    environment.install("-f", index, "term===1.0")
    project.record()
    wheel(index, "term", "1.0", {"term.py": "VALUE = 9\n"})
    environment.path.rename(project.outside / "away")
    answer = project.replay(verdict="diverged")
    assert kinds_and_names(answer["unrestored"]) == [("package", "term")]
    (project.outside / "away").rename(environment.path)
    assert project.replay("last")["unrestored"] == []


def test_what_if_moves_a_package_and_adds_what_it_needs(project, environment, index):
    environment.install("-f", index, "term===1.0", "idle")
    project.record()
    answer = project.replay("--with", "term>=2", verdict="diverged")
    assert (answer["divergence"]["a"], answer["divergence"]["b"]) == (1, 4)
    assert sorted(kinds_and_names(answer["asked"])) == [("package", "extra"), ("package", "term")]
    assert answer["unrestored"] == []
    assert "term==3" in project.replay("--with", "term==3", verdict="unverified")["problem"]


@pytest.mark.parametrize("origin", ["wheel", "folder", "git"])
def test_a_package_from_no_index_is_restored_after_its_origin_is_gone(project, environment, origin):
    place = Folder(project.outside / "origin")
    place.commit(files={"pyproject.toml": pyproject("term"), "term.py": "VALUE = 5\n"})
    built = wheel(place.path / "dist", "term", "0.1.0", {"term.py": "VALUE = 5\n"})
    environment.install(
        {"wheel": built, "folder": place.path, "git": f"git+file://{place.path}"}[origin]
    )
    project.activate(environment)
    project.use_index(project.outside / "index")
    project.record("import term; print('loss', term.VALUE)")
    for gone in (place, environment):
        shutil.rmtree(gone.path)
    assert project.show()["replayable"]
    assert project.replay()["unrestored"] == []


def test_a_package_that_was_not_saved_is_installed_from_its_commit_or_wheel(project, environment):
    place = Folder(project.outside / "origin")
    backend = "import shutil\ndef build_wheel(to, *_, **__): return shutil.copy('gitdep-1-py3-none-any.whl', to).split('/')[-1]\n"
    wheel(place.path, "gitdep", "1", {"gitdep.py": "V = 1"})
    settings = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    commit = place.commit(files={"pyproject.toml": settings, "backend.py": backend})
    environment.install(
        f"git+file://{place.path}", wheel(project.outside / "own", "local", "3", {"local.py": ""})
    )
    project.activate(environment)
    project.use_index(project.outside / "index")
    project.record("print('loss 1')")
    wheel(place.path, "gitdep", "1", {"gitdep.py": "V = 2"})
    place.commit()
    shutil.rmtree(environment.path)
    answer = project.replay()
    packages = project.show(answer["run"])["packages"]
    assert (named(packages, "gitdep")["commit"], named(packages, "local")["origin"]) == (
        commit,
        "local",
    )
    assert answer["unrestored"] == []


def test_an_edit_in_site_packages_is_repeated_and_not_cached(project, environment, index):
    environment.install("-f", index, "term===1.0")
    project.record(flags=["--name", "plain"])
    (environment.site / "term.py").unlink()
    (environment.site / "term.py").write_text("VALUE = 777\n")
    assert project.record()["metrics"]["loss"]["last"] == 777
    assert project.replay()["unrestored"] == []
    project.replay("plain")
    assert len(project.cached("environments")) == 1


def test_a_new_environment_compiles_only_its_own_packages(project, environment, index):
    cache = project.outside / "a cache that no other test has warmed"
    project.variables["SAMERUN_CACHE_DIR"] = cache
    compiled = []
    for version in ("1.0", "1.0+cpu"):
        environment.install("-f", index, f"term==={version}")
        project.record()
        project.replay()
        compiled.append({(path, path.stat().st_mtime_ns) for path in cache.rglob("*.pyc")})
    first, new = compiled[0], compiled[1] - compiled[0]
    assert {"json", "record"} <= {path.parent.name for path, _ in first}
    assert [path.name.split(".")[0] for path, _ in new if path.name[0] != "_"] == ["term"]


def test_an_environment_is_built_once_even_by_two_at_a_time(project, environment, index):
    environment.install("-f", index, "term===1.0")
    project.record()
    both = [project.start(SAMERUN, "replay") for _ in range(2)]
    said = [process.communicate()[1] for process in both]
    assert [process.returncode for process in both] == [0, 0]
    assert sum("Installing" in text for text in said) == 1
    shutil.rmtree(index)
    assert "Installing" not in project.replay()["stderr"]
    assert (len(project.cached("environments")), project.cached("trials")) == (1, [])

    assert project.json("prune", "--yes")["removed"] is False
    assert project.json("prune", "--environments", "--yes")["removed"] is True
    assert project.cached("environments") == []


def test_an_environment_counts_only_once_complete(project, environment, index):
    environment.install("-f", index, "term===1.0")
    project.record()
    project.replay()
    (half,) = project.cached("environments")
    (half / "complete.json").unlink()
    next(half.rglob("term.py")).unlink()
    assert "Installing" in project.replay()["stderr"]
    assert not half.exists()


@pytest.mark.parametrize("version", ["3.9", "3.13"])
def test_the_recorded_python_is_used(project, version):
    prefix = project.outside / "other"
    subprocess.run([other_python(version), "-m", "venv", "--without-pip", prefix], check=True)
    project.write({"train.py": "import sys; print('loss', sys.version_info[1])"})
    project.run(prefix / "bin/python", "train.py")
    shutil.rmtree(prefix)
    assert project.replay()["unrestored"] == []


def test_another_patch_release_stands_in_and_another_minor_does_not(project):
    version = project.record("print('loss 1')")["python"]["version"]
    (journal,) = project.files("process-*/journal.jsonl")
    text, minor = journal.read_text(), version.rpartition(".")[0]
    project.rewrite(journal, text.replace(f'"version":"{version}"', f'"version":"{minor}.99"'))
    assert kinds_and_names(project.replay()["unrestored"]) == [("python", "python")]
    project.rewrite(journal, text.replace(f'"version":"{version}"', '"version":"3.99.0"'))
    assert "Python 3.99.0 is not on this machine" in project.replay(verdict="unverified")["problem"]


def test_a_conda_environment_is_rebuilt_with_what_pip_added(project, tmp_path):
    prefix = tmp_path / "conda"
    create = [program("micromamba"), "create", "-qyp", prefix, "-c", "conda-forge"]
    subprocess.run([*create, "python=3.12", "six"], check=True, capture_output=True)
    wheel(tmp_path / "index", "term", "1.0", {"term.py": "VALUE = 1\n"})
    install = ["uv", "pip", "install", "--python", prefix, "--no-index", "-f", tmp_path / "index"]
    subprocess.run([sys.executable, "-m", *install, "term"], check=True, capture_output=True)
    project.use_real_indexes()
    project.use_index(tmp_path / "index")
    project.activate(SimpleNamespace(bin=prefix / "bin"))
    project.variables["MAMBA_ROOT_PREFIX"] = tmp_path / "mamba"
    project.record("import six, term, zlib; print('loss', term.VALUE + len(six.__version__))")
    shutil.rmtree(prefix)
    assert (
        "no conda client"
        in project.replay(env={"PATH": "/nowhere"}, verdict="unverified")["problem"]
    )
    answer = project.replay()
    assert answer["unrestored"] == []
    assert named(project.show(answer["run"])["packages"], "six")["origin"] == "conda"


def test_a_run_replays_after_numpy_moved_on_and_diverges_with_the_new_one(project, tmp_path):
    project.use_real_indexes()
    prefix, uv = tmp_path / "env", [sys.executable, "-m", "uv"]
    project.call(*uv, "venv", "--python", other_python("3.11", "3.12", "3.10"), prefix)
    project.activate(SimpleNamespace(bin=prefix / "bin"))
    if project.call(*uv, "pip", "install", "-p", prefix, "numpy==1.26.4", code=None).returncode:
        pytest.skip("needs a package index")
    project.record("""
        import numpy as np
        weights, rate = np.random.rand(8).astype("float32"), np.float64(0.1)
        for step in range(5):
            weights = weights - rate * weights
            print(f"step={step} loss={float((weights**2).sum())!r}")
    """)
    project.call(*uv, "pip", "install", "-p", prefix, "numpy==2.0.0")
    assert project.replay()["unrestored"] == []
    answer = project.replay("--with", "numpy==2.0.0", "--rtol", "0", verdict="diverged")
    assert answer["divergence"]["step"] == 0
    assert [(c["name"], c["a"], c["b"]) for c in answer["asked"]] == [("numpy", "1.26.4", "2.0.0")]
    project.replay("--with", "numpy==2.0.0", "--rtol", "1e-5", verdict="close")


@pytest.mark.parametrize(
    "command",
    [
        ("{env}/bin/python", "{project}/sub/train.py"),
        ("../../env/bin/python", "-m", "train"),
        ("sh", "-c", "cd {project}/sub && . ../../env/bin/activate && python train.py"),
        ("./launch.sh",),
        ("./train.py",),
        ("uv", "run", "--active", "--no-project", "python", "train.py"),
        ("conda", "run", "-n", "python", "python", "train.py"),
    ],
    ids=["absolute", "relative", "shell", "script", "shebang", "uv", "picker"],
)
def test_the_command_is_moved_to_the_copies(project, environment, index, command):
    environment.install("-f", index, "term===1.0")
    script = f"#!{environment.bin}/python\nimport os, term; print('loss', term.VALUE + len(os.listdir()))"
    project.write(
        {
            "sub/train.py": script,
            "sub/launch.sh": "#!/bin/sh\nexport PYTHONPATH=.:$PYTHONPATH\npython train.py",
        }
    )
    tools = project.outside.write({"tools/conda": '#!/bin/sh\nshift 3; exec "$@"'}) / "tools"
    (tools / "uv").symlink_to(TESTS_OWN.bin / "uv")
    project.variables.update(
        PATH=f"{project.variables['PATH']}:{tools}",
        VIRTUAL_ENV=environment.path,
        PYTHONDONTWRITEBYTECODE=1,
    )
    words = [word.format(env=environment.path, project=project.path) for word in command]
    project.run(*words, cwd=project / "sub")
    project.write({"sub/train.py": "raise SystemExit('the live script')"})
    environment.install("-f", index, "term==2.0")
    (tools / "conda").unlink()
    assert project.replay()["unrestored"] == []


def test_uv_run_leaves_the_projects_environment_alone(project, index):
    settings = '[project]\nname = "p"\nversion = "1"\ndependencies = ["term===1.0"]\n'
    project.write(
        {"pyproject.toml": settings + f'[tool.uv]\nno-index = true\nfind-links = ["{index}"]'}
    )
    project.run(TESTS_OWN.bin / "uv", "run", "train.py")
    before = contents(project / ".venv")
    assert project.replay()["unrestored"] == []
    assert contents(project / ".venv") == before


def test_a_folder_that_the_script_puts_on_the_path_is_the_copy(project):
    library = Folder(project.outside / "lib").write({"shared.py": "V = 1"})
    project.record(
        f"import sys; sys.path.insert(0, '{library.path}'); import shared; print('loss', shared.V)"
    )
    library.write({"shared.py": "V = 22"})
    project.replay()


def test_inputs_come_from_the_store_or_are_checked_before_the_run(project):
    data = Folder(project.outside / "data").write({"a.txt": "1", "b.txt": "2", "c.txt": "3"})
    project.write({".gitignore": "kept.txt", "kept.txt": "4"})
    script = (
        "import sys; print('loss', sum(int(open(p).read()) for p in ['kept.txt', *sys.argv[1:]]))"
    )
    project.record(script, data / "a.txt", "../data/b.txt", data / "c.txt")
    project.write({"kept.txt": "9"})
    assert project.replay()["unrestored"] == []

    data.write({"b.txt": "7"})
    answer = project.replay(verdict="diverged")
    assert kinds_and_names(answer["unrestored"]) == [("input", str(data / "b.txt"))]
    assert answer["stderr"].index("b.txt: changed") < answer["stderr"].index("Running")

    data.write({"b.txt": "2"})
    (data / "c.txt").rename(project.outside / "moved.txt")
    answer = project.replay(verdict="failed")
    assert f"--input {data / 'c.txt'}=PLACE" in answer["fix"]
    assert project.replay("--input", f"{data / 'c.txt'}=../moved.txt")["unrestored"] == []


@pytest.mark.parametrize("place", ["project/data", "data"])
def test_a_folder_of_many_inputs_is_put_in_place(project, place):
    data = Folder(project.outside / place).write({f"{n}.txt": str(n) for n in range(150)})
    project.write({".gitignore": "data"})
    script = (
        f"import glob; print('loss', sum(int(open(p).read()) for p in glob.glob('../{place}/*')))"
    )
    project.record(script)
    assert project.replay()["unrestored"] == []
    data.write({"7.txt": "0", "new.txt": "1"})
    is_kept = place != "data"
    answer = project.replay(verdict="identical" if is_kept else "diverged")
    assert len(answer["unrestored"]) == (not is_kept)


def test_an_input_that_the_script_reaches_by_its_own_absolute_path_is_checked(project):
    project.write({"settings.txt": "1"})
    project.record(f"print('loss', open('{project / 'settings.txt'}').read())")
    project.write({"settings.txt": "2"})
    assert kinds_and_names(project.replay(verdict="diverged")["unrestored"]) == [
        ("input", "settings.txt")
    ]


def test_data_that_no_hook_saw_is_named_with_the_option_that_adds_it(project):
    project.write({".gitignore": "data", "data/x": "1"})
    project.record(
        "import subprocess as s; print('loss', int(s.check_output(['cat', './data/x'])))",
        env={"LC_ALL": "C", "SAMERUN_PRELOAD": "off"},
    )
    assert f"--input {project / 'data/x'} puts" in project.replay(verdict="failed")["fix"]
    project.replay("--input", "data")


def test_standard_input_and_a_credential_file_are_found_again(project):
    project.write({".env": "TOKEN=s3cr3t-v4lue", "numbers.txt": "5"})
    with open(project / "numbers.txt") as numbers:
        project.record("print('loss', int(input()) + len(open('.env').read()))", stdin=numbers)
    project.write({"numbers.txt": "6"})
    assert "credential" in gap_text(project.replay())
    assert b"s3cr3t" not in project.stored()


def test_code_that_is_missing_from_the_store_is_taken_from_an_equal_file_only(project):
    project.write({"unused.py": "1"}).record("print('loss 1')")
    saved = project.stored_run().run.last.setup.manifests[str(project.path)]
    for name in ("train.py", "unused.py"):
        (project.store / "objects" / saved[name].hash[:2] / saved[name].hash[2:]).unlink()
    (project / "unused.py").unlink()
    (lacking,) = project.replay()["unrestored"]
    assert (lacking["name"], lacking["suspect"]) == ("project/unused.py", False)
    (project.store / "objects" / saved["train.py"].hash[:2] / saved["train.py"].hash[2:]).unlink()
    project.write({"train.py": "print('loss 1')  # Another."})
    assert "train.py, which ran, is missing" in project.replay(verdict="unverified")["problem"]


def test_a_folder_is_left_to_debug_in(project, environment, index):
    environment.install("-f", index, "term===1.0")
    project.variables["HF_TOKEN"] = "hf_" + "Hub7ok" * 6
    project.record(env={"RATE": "a 'b' $c"})
    done = project.samerun("replay", "--into", "../debug", "--no-run")
    assert done.stdout.startswith("Rebuilt, and not run\n")
    assert len(project.json("ls", "--trials")["runs"]) == 1
    steps = done.stdout.partition("To work in the rebuilt folder\n")[2]
    assert project.call("sh", "-ec", f'{steps}\necho "$RATE"').stdout == "loss 1\na 'b' $c\n"
    assert "Hub7ok" not in (project.outside / "debug/activate").read_text()
    assert "new or empty" in project.samerun("replay", "--into", "../debug", code=2).stderr


def test_folders_that_were_there_are_there_and_those_that_the_shell_makes_are_not(project):
    script = "import os; open('out/model', 'w'); print('loss', len(os.listdir('data') + os.listdir('empty')))"
    steps = "#!/bin/sh -e\nmkdir out\npython train.py | tee logs/train.log\ntest -s logs/train.log"
    project.write({".gitignore": "logs\ndata", "train.py": script, "go.sh": steps})
    for folder in ("logs", "empty", "data/cats", "data/dogs"):
        (project / folder).mkdir(parents=True)
    project.run("./go.sh")
    project.replay()


def test_an_argument_that_a_shell_worked_out_anew_is_unrestored(project):
    project.write(
        {".gitignore": "best", "best": "5", "train.py": "import sys; print('loss', sys.argv[2])"}
    )
    project.run("sh", "-c", "python train.py --lr $(test -f best && echo 5 || echo 1)")
    assert kinds_and_names(project.replay(verdict="diverged")["unrestored"]) == [
        ("argument", "--lr")
    ]
    project.replay("--input", "best")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_build_leaves_no_entry_that_counts(project, environment, number):
    place, flag = Folder(project.outside / "origin"), project.outside / "building"
    built = wheel(place.path, "slow", "1", {"slow.py": ""})
    backend = f"""
        import os, shutil, time
        def build_wheel(to, *_, **__):
            if "SLOW" in os.environ:
                open("{flag}", "w").write(str(os.getpid()))
                while os.path.exists("{flag}"):
                    time.sleep(0.05)
            return os.path.basename(shutil.copy("{built.name}", to))
    """
    settings = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    place.commit(files={"pyproject.toml": settings, "backend.py": backend})
    environment.install(f"git+file://{place.path}")
    project.activate(environment)
    project.use_index(project.outside / "index")
    project.record("print('loss 1')")
    shutil.rmtree(environment.path)
    replay = project.start(SAMERUN, "replay", env={"SLOW": 1})
    wait_for(lambda: flag.exists() and flag.read_text())
    replay.send_signal(number)
    assert replay.wait() == -number
    if number == signal.SIGINT:
        wait_for(lambda: not is_alive(flag.read_text()))
        assert project.cached("environments") == project.cached("trials") == []
    flag.unlink()
    assert project.replay()["unrestored"] == []
    assert [(folder / "complete.json").exists() for folder in project.cached("environments")] == [
        True
    ]


def test_trials_compile_a_package_once_and_again_after_an_edit(project, environment):
    module = environment.site / "quirky.py"
    project.activate(environment)
    project.variables["PYTHONDONTWRITEBYTECODE"] = "1"
    module.write_text("LOSS = 1")
    project.record("""
        import sys
        sys.addaudithook(lambda event, of: event == "compile" and print("compiled", of[1]))
        import quirky
        print("loss", quirky.LOSS)
    """)

    def is_compiled(verdict):
        run = project.replay("--current-env", "--repeat", "0", verdict=verdict)["run"]
        return "quirky.py" in project.samerun("logs", run).stdout

    assert [is_compiled("identical"), is_compiled("identical")] == [True, False]
    written = module.stat()
    module.write_text("LOSS = 2")
    os.utime(module, ns=(written.st_atime_ns, written.st_mtime_ns))
    assert is_compiled("diverged")
    assert not (environment.site / "__pycache__").exists()
