"""Each side has its own code, packages and data, and nothing of the user's is touched."""

import os
import shutil
import textwrap

import pytest

from support.environments import TESTS_OWN, other_python, wheel
from support.project import Folder, contents, gap_text
from support.suites import TRAIN, begin, branch, compare, problems, runs, suite

#: A build backend that needs nothing from an index. It also generates a module, as real ones do.
BACKEND = """
    import base64, hashlib, os, zipfile
    def digest(text):
        return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
    def build_wheel(folder, *_, files=None, **__):
        files = files or {"NAME.py": open("src/NAME.py").read(), "NAME_built.py": ""}
        files["NAME-1.dist-info/METADATA"] = "Metadata-Version: 2.1\\nName: NAME\\nVersion: 1\\n"
        files["NAME-1.dist-info/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n"
        files["NAME-1.dist-info/RECORD"] = "".join(f"{n},sha256={digest(t)},\\n" for n, t in files.items())
        with zipfile.ZipFile(f"{folder}/NAME-1-py3-none-any.whl", "w") as archive:
            for name, text in files.items():
                archive.writestr(name, text)
        return "NAME-1-py3-none-any.whl"
    def build_editable(folder, *_, **__):
        open("src/NAME_built.py", "w").close()
        return build_wheel(folder, files={"NAME.pth": os.path.abspath("src")})
"""


def package(name, scale):
    return {
        "pyproject.toml": f'[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n[project]\nname = "{name}"\nversion = "1"\n',
        "backend.py": BACKEND.replace("NAME", name),
        f"src/{name}.py": f"import {name}_built\nSCALE = {scale}\n",
        ".gitignore": "*_built.py\n",
    }


def ratio(answer):
    result = answer["results"][0]
    return pytest.approx(result["candidate"] / result["reference"])


def one_seed(project, *arguments, **options):
    """The candidate's loss over the reference's, where one seed is enough to see who ran what."""
    answer = compare(project, *arguments, verdict="inconclusive", **options)
    assert not problems(answer) + problems(answer, "reference")
    return ratio(answer)


def test_the_working_tree_counts_with_its_edits_and_an_old_ref_needs_no_suite(project):
    project.commit("Train", {"train.py": TRAIN, "settings.py": "SCALE = 1"})
    project.git("tag", "--annotate", "v1", "--message", "The first")
    project.write(
        {
            "settings.py": "from untracked import SCALE",
            "untracked.py": "SCALE = 0.5",
            "samerun.toml": suite(),
        }
    )
    answer = compare(project, "--against", "v1", verdict="better")
    assert (ratio(answer), answer["candidate"]["dirty"]) == (0.5, True)
    assert {change["name"] for change in answer["changes"]} == {
        "project/settings.py",
        "project/untracked.py",
    }
    assert project.json("ls")["runs"] == []
    assert "step 2 loss" in project.samerun("logs", runs(answer, "candidate")[0]).stdout
    project.replay(runs(answer, "reference")[0])


@pytest.mark.parametrize("install", ["", 'install = ["."]'])
def test_each_side_installs_its_own_project(project, install):
    files = {**package("own", 1), "settings.py": "from own import SCALE"}
    begin(project, files, seeds=[0], top=install)
    project.write(package("own", 3))
    before = contents(project.path)
    assert one_seed(project) == 3
    assert contents(project.path) == before
    project.write({"samerun.toml": suite(seeds=[0], top="" if install else 'install = ["."]')})
    assert project.json("compare", "--plan")["trials_to_run"] == 2


def test_a_package_beside_the_project_is_built_in_a_copy_and_is_in_the_key(project):
    lib = Folder(project.outside / "lib")
    lib.commit(files=package("lib", 2))
    begin(project, {"requirements.txt": "-e ../lib\n"}, seeds=[0])
    project.write({"settings.py": "from lib import SCALE"})
    assert one_seed(project) == 2
    assert not (lib / "src/lib_built.py").exists()
    lib.write(package("lib", 5))
    assert one_seed(project) == 5


def test_each_side_gets_the_packages_that_its_own_files_ask_for(project):
    index = project.use_index(project.outside / "index")
    for version in (1, 2, 3, 4):
        wheel(index, "lib", f"{version}.0", {"lib.py": f"SCALE = {version}"})
    begin(
        project,
        {"requirements.txt": "lib==1.0\n", "settings.py": "from lib import SCALE"},
        seeds=[0],
    )
    pyproject = '[project]\nname = "own"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = ["lib{}"]\n'
    project.write(
        {
            "pyproject.toml": pyproject.format(""),
            "poetry.lock": '[[package]]\nname = "lib"\nversion = "2.0"\n',
        }
    )
    answer = compare(project, verdict="inconclusive")
    assert ratio(answer) == 2
    assert ("lib", "1.0", "2.0") in [(c["name"], c["a"], c["b"]) for c in answer["changes"]]
    project.write({"pyproject.toml": pyproject.format("<4")})
    project.call(TESTS_OWN.bin / "uv", "lock", "--no-index", "--find-links", index)
    project.write({"pyproject.toml": pyproject.format("")})
    assert one_seed(project) == 3
    project.write({"pyproject.toml": pyproject.format("==2.0")})
    assert one_seed(project) == 2


def test_a_side_may_ask_for_another_python(project):
    project.variables["PATH"] += f":{os.path.dirname(other_python('3.10'))}"
    begin(project, {".python-version": "3.10\n"}, seeds=[0])
    (run,) = runs(compare(project, verdict="identical"), "reference")
    assert project.show(run)["python"]["version"].startswith("3.10.")


def test_in_the_current_environment_each_side_imports_its_own_copy(project, environment):
    begin(
        project,
        {**package("own", 1), "src/own.py": "SCALE = 1", "settings.py": "from own import SCALE"},
        seeds=[0],
    )
    environment.install("-e", project.path)
    project.activate(environment)
    branch(project, "double", {"src/own.py": "SCALE = 2"})
    project.write({"src/own.py": "SCALE = 100"})
    assert one_seed(project, "double", "--current-env") == 2

    environment.install(project.path)
    answer = compare(project, "double", "--current-env", verdict="inconclusive")
    assert "it imported an installed copy of own" in problems(answer)


@pytest.mark.parametrize(
    ("place", "is_fresh"), [("own", True), ("src/own", False), ("libs/own/own", False)]
)
def test_an_installed_copy_of_a_package_that_differs_is_seen_whatever_its_name(
    project, environment, place, is_fresh
):
    released = wheel(
        project.outside / "wheels", "released", "1.0", {"own/__init__.py": "SCALE = 1"}
    )
    files = {
        "libs/own/setup.py" if place.startswith("libs") else "setup.py": "",
        f"{place}/__init__.py": "SCALE = 1",
        f"{place}/rows.csv": "1",
        "examples/train.py": f"{TRAIN}    open('{place}/rows.csv').read()",
        "examples/settings.py": "from own import SCALE",
        "requirements.txt": str(released),
    }
    begin(project, files, command="python examples/train.py {seed}")
    environment.install(released)
    project.activate(environment)
    options = () if is_fresh else ("--current-env",)
    project.write({"examples/settings.py": "from own import SCALE\nSCALE *= 2"})
    compare(project, *options, verdict="worse")

    project.write({f"{place}/__init__.py": "SCALE = 5"})
    project.git("restore", "examples")
    (result,) = compare(project, *options, verdict="inconclusive")["results"]
    assert f"differ in {place}/__init__.py, but own was imported from a" in result["note"]


def test_a_package_that_each_side_builds_for_itself_is_no_such_copy(project):
    files = {**package("own", 1), "settings.py": "from own import SCALE"}
    begin(project, files, top='install = ["."]')
    project.write(package("own", 2))
    compare(project, verdict="worse")


def test_an_editable_install_of_another_clone_is_such_a_copy(project, environment):
    clone = Folder(project.outside / "clone")
    clone.write({**package("own", 1), "src/own.py": "SCALE = 1"})
    environment.install("-e", clone.path)
    project.activate(environment)
    files = {"setup.py": "", "src/own.py": "SCALE = 1", "settings.py": "from own import SCALE"}
    begin(project, files, seeds=[0])
    project.write({"src/own.py": "SCALE = 5"})
    (result,) = compare(project, "--current-env", verdict="inconclusive")["results"]
    assert "own was imported from a copy outside them" in result["note"]


def test_a_changed_file_that_the_runs_take_from_another_checkout_is_named(project):
    other = Folder(project.outside / "worktree")
    other.write({"own/core.py": "SCALE = 1"})
    files = {
        "own/core.py": "SCALE = 1",
        "scripts/train.py": TRAIN,
        "scripts/settings.py": "from own.core import SCALE",
    }
    begin(project, files, command="python scripts/train.py {seed}")
    project.write({"own/core.py": "SCALE = 5"})
    compare(project, "--current-env", env={"PYTHONPATH": project.path}, verdict="worse")
    answer = compare(
        project, "--current-env", env={"PYTHONPATH": other.path}, verdict="inconclusive"
    )
    assert f"used {other.path}/own/core.py in its place" in answer["results"][0]["note"]


def test_a_changed_file_that_is_only_named_like_a_librarys_stops_no_verdict(project):
    other = Folder(project.outside / "library")
    other.write({"evaluate/__init__.py": "", "evaluate/utils.py": "SCALE = 1"})
    unused = {"utils.py": "", "src/evaluate.py": ""}
    files = {
        "setup.py": "",
        "src/__init__.py": "",
        "settings.py": "from evaluate.utils import SCALE",
    }
    begin(project, {**files, **unused}, seeds=[0])
    project.write(dict.fromkeys(unused, "changed = True"))
    compare(project, "--current-env", env={"PYTHONPATH": other.path}, verdict="identical")


def test_each_side_has_its_submodules_at_their_commits(project):
    lib = Folder(project.outside / "lib")
    lib.commit(files={"scale.py": "SCALE = 1"})
    project.git("submodule", "add", "--quiet", "../lib", "lib")
    begin(project, {"settings.py": "from lib.scale import SCALE"}, seeds=[0])
    later = lib.commit(files={"scale.py": "SCALE = 4"})  # The user's submodule lacks this one.
    project.git("switch", "--quiet", "--create", "moved")
    project.git("update-index", "--cacheinfo", f"160000,{later},lib")
    project.git("commit", "--quiet", "--message", "Move the library")
    project.git("switch", "--quiet", "main")
    assert one_seed(project, "moved") == 4
    project.git("clone", "--quiet", ".", project.outside / "without")
    for folder in (project.path, project.outside / "without"):
        plan = project.json("compare", "--plan", cwd=folder)
        assert plan["reference"]["content_hash"] == plan["candidate"]["content_hash"]
        assert plan["gaps"] == []
    shutil.rmtree(lib.path)
    assert "submodule lib: it is left out" in gap_text(project.json("compare", "moved", "--plan"))


def test_prepare_runs_once_per_side_on_data_that_is_shared_read_only(project):
    prepare = """
        import os
        from factor import FACTOR
        os.makedirs("data/made/empty")
        open("data/made/scale", "w").write(str(FACTOR * int(open("data/raw.txt").read())))
        open("data/made/large", "wb").truncate(9 * 2**20)
    """
    settings = "import os; SCALE = int(open('data/made/scale').read()); os.stat('data/made/large'); open('data/made/empty/x', 'w')"
    files = {
        "data/prepare.py": prepare,
        "data/factor.py": "FACTOR = 1",
        "data/raw.txt": "3",
        ".gitignore": "raw.txt",
        "settings.py": settings,
    }
    begin(project, files, top='prepare = "python data/prepare.py"\ndata = ["data"]')
    branch(project, "double", {"data/factor.py": "FACTOR = 2"})
    answer = compare(project, "double", verdict="worse")
    assert (ratio(answer), answer["results"][0]["reference"] // 1) == (2, 3)
    commands = [run["command"][-1] for run in project.json("ls", "--trials")["runs"]]
    assert commands.count("data/prepare.py") == 2
    assert not (project / "data/made").exists()

    project.write({"settings.py": "open('data/raw.txt', 'w')"})
    answer = compare(project, verdict="failed")
    assert f"kept from writing to {project.path}/data/raw.txt" in problems(answer)
    assert (project / "data/raw.txt").read_text() == "3"


def test_trials_side_by_side_have_their_own_cores_gpus_and_ports(with_gpus, request):
    project = with_gpus
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    # Without namespaces they share the host's ports, and can wait for each other in /dev/shm.
    project.variables["SAMERUN_NAMESPACES"] = "off"
    meeting = f"/dev/shm/samerun-test-{os.urandom(4).hex()}"
    request.addfinalizer(lambda: shutil.rmtree(meeting, ignore_errors=True))
    script = f"""
        import os, socket, sys, time
        listener = socket.create_server(("127.0.0.1", int(os.environ["MASTER_PORT"])))
        assert sys.argv[2] == os.environ["MASTER_PORT"] == os.environ["PET_MASTER_PORT"]
        os.makedirs("{meeting}/" + sys.argv[1])
        while len(os.listdir("{meeting}")) < 2:
            time.sleep(0.01)
        print("loss", sys.argv[1])
    """
    begin(
        project,
        {"train.py": script},
        command="python train.py {seed} {port}",
        own="gpus = 1\ntimeout = 60",
    )
    answer = compare(project, verdict="identical")
    first, second = (project.show(run) for run in runs(answer, "reference"))
    gpus = {run["variables"]["CUDA_VISIBLE_DEVICES"] for run in (first, second)}
    assert gpus == {"0", "1"}
    assert [run["variables"]["PYTHONHASHSEED"] for run in (first, second)] == ["0", "1"]
    assert (first["variables"]["OMP_NUM_THREADS"], first["machine"]["cpu_affinity"]) == ("1", 1)
    assert f"1 × {first['machine']['gpus'][0]['name']}" in answer["trials"][0]["hardware"]
    assert project.json("compare", "--plan")["trials_to_run"] == 0


def test_a_job_under_torchrun_is_one_trial_and_unseen_changes_to_weights_are_named(project):
    project.activate(TESTS_OWN)
    script = """
        import sys, torch
        from settings import SCALE
        torch.distributed.init_process_group("gloo")
        torch.manual_seed(int(sys.argv[1]))
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
        loss = model(torch.ones(2)).square().sum()
        loss.backward()
        torch.optim.SGD(model.parameters(), SCALE).step()
        if torch.distributed.get_rank() == 0:
            print("loss", loss.item())
        torch.distributed.destroy_process_group()
    """
    begin(
        project,
        {"train.py": textwrap.dedent(script)},
        command="torchrun --nproc-per-node 2 train.py {seed}",
        seeds=[0],
    )
    project.write({"settings.py": "SCALE = 2"})
    answer = compare(project, "--current-env", verdict="inconclusive")
    assert len(project.show(runs(answer, "candidate")[0])["ranks"]) == 2
    assert answer["experiments"][0]["final_model"] == "different"
    assert [change["name"] for change in answer["changes"] if change["suspect"]] == [
        "project/settings.py"
    ]


def test_a_side_that_reads_the_users_checkout_is_not_judged(project):
    begin(
        project,
        {"settings.py": f"SCALE = int(open('{project / 'scale'}').read())", "scale": "1"},
        seeds=[0],
    )
    answer = compare(project.write({"scale": "2"}), verdict="inconclusive")
    assert "it read scale from your checkout" in problems(answer, "reference")
    assert (
        compare(project.write({"scale": "1"}), verdict="identical")["results"][0]["reference"] < 2
    )
