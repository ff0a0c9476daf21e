import json
import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from samerun.model.setup import Python
from samerun.probes.python.packages import Inventory
from samerun.redaction.redactor import Redactor
from support.environments import Environment, program, pyproject, wheel
from support.project import SAMERUN, Folder, gap_text, named, wait_for


@pytest.fixture
def project(project, environment):
    project.activate(environment)
    return project


@pytest.fixture
def install(environment, tmp_path):
    def install(name, version, files, **options):
        folder = tmp_path / "wheels"
        shutil.rmtree(folder, ignore_errors=True)
        wheel(folder, name, version, files)
        environment.install("--find-links", folder, f"{name}=={version}", **options)

    return install


def imported(shown):
    return [package["name"] for package in shown["packages"] if package["imported"]]


@pytest.mark.parametrize("module", ["src/mylib/__init__.py", "mylib/__init__.py"])
def test_an_editable_install_without_git(project, environment, tmp_path, module):
    library = Folder(tmp_path / "library").write(
        {"pyproject.toml": pyproject("mylib"), module: "x = 1"}
    )
    environment.install("-e", library.path)
    shown = project.record("import mylib")
    assert named(shown["sources"], "mylib")["role"] == "editable"
    assert named(shown["packages"], "mylib")["origin"] == "editable"
    assert imported(shown) == ["mylib"]
    assert named(shown["packages"], "mylib")["shadowed_by"] is None
    assert set(project.saved(1)) == {"pyproject.toml", module}


def test_an_editable_install_from_a_subfolder_of_a_repository(project, environment, tmp_path):
    repository = Folder(tmp_path / "mono repo")
    files = {"libs/a/pyproject.toml": pyproject("a"), "libs/a/a.py": "x = 1", "other.txt": "1"}
    commit = repository.commit(files=files)
    environment.install("-e", repository / "libs/a")
    repository.write({"other.txt": "2"})
    source = named(project.record("import a")["sources"], "a")
    assert (source["commit"], source["subdirectory"], source["dirty"]) == (commit, "libs/a", False)
    repository.write({"libs/a/a.py": "x = 2", "libs/a/new.py": ""})
    assert named(project.record()["sources"], "a")["uncommitted"] == ["a.py", "new.py"]
    assert project.suspects() == [("file", "a/a.py")]


def test_a_project_that_is_installed_editable_is_one_source(project, environment):
    project.commit(files={"pyproject.toml": pyproject("mine"), "src/mine/__init__.py": ""})
    environment.install("-e", project.path)
    assert [source["role"] for source in project.record("import mine")["sources"]] == ["project"]


def test_a_local_tag_is_kept_and_a_digest_tells_builds_apart(project, install):
    install("lib", "2.2.0+cu118", {"lib.py": "x = 1"})
    package = named(project.record("import lib")["packages"], "lib")
    assert (package["version"], package["origin"]) == ("2.2.0+cu118", "index")
    install("lib", "2.2.0+cu118", {"lib.py": "x = 1"}, installer="pip")
    assert named(project.record()["packages"], "lib")["digest"] == package["digest"]
    install("lib", "2.2.0+cu118", {"lib.py": "x = 2"})
    project.record()
    assert project.suspects() == [("package", "lib")]


def test_files_of_a_namespace_map_to_their_own_distribution(project, install):
    install("space-one", "1", {"space/one/__init__.py": ""})
    install("space-two", "1", {"space/two/__init__.py": ""})
    assert imported(project.record("import space.two")) == ["space-two"]


def test_only_a_package_that_could_have_mattered_is_a_suspect(project, install):
    for version in "12":
        install("used", version, {"used.py": ""})
        install("unused", version, {"unused.py": ""})
        install(
            "cublas",
            version,
            {"nvidia/cublas/__init__.py": "", "nvidia/cublas/libcublas.so.12": ""},
        )
        project.record(
            "import importlib, os; importlib.import_module('used'); os.execlp('true', 'true')"
        )
    assert project.suspects() == [("package", "used"), ("package", "cublas")]


def test_of_two_metadata_folders_the_one_on_disk_is_recorded(
    project, environment, install, tmp_path
):
    install("lib", "2.0", {"lib.py": "x = 2"})
    stale = shutil.copytree(environment.site / "lib-2.0.dist-info", tmp_path / "stale")
    install("lib", "1.0", {"lib.py": "x = 1"})
    shutil.copytree(stale, environment.site / "lib-2.0.dist-info", copy_function=shutil.copy)
    project.write({"train.py": "import lib"})
    assert "installed twice" in project.run().stderr
    assert named(project.show()["packages"], "lib")["version"] == "1.0"


def test_the_copies_that_setuptools_puts_on_the_path_are_no_packages(project, environment, install):
    install("lib", "2.0", {"lib.py": "x = 2"})
    vendor = environment.site / "setuptools/_vendor"
    shutil.copytree(environment.site / "lib-2.0.dist-info", vendor / "lib-2.0.dist-info")
    install("lib", "1.0", {"lib.py": "x = 1"})
    project.write({"train.py": "import lib"})
    assert "installed twice" not in project.run(env={"PYTHONPATH": str(vendor)}).stderr


def test_a_copy_ahead_on_the_path_is_the_one_recorded(project, environment, install, tmp_path):
    install("lib", "1.0", {"lib.py": ""})
    environment.install(
        "--target", tmp_path / "ahead", wheel(tmp_path / "w", "lib", "2.0", {"lib.py": ""})
    )
    shown = project.record("import lib", env={"PYTHONPATH": tmp_path / "ahead"})
    assert named(shown["packages"], "lib")["version"] == "2.0"
    assert imported(shown) == ["lib"]
    assert "hides 1.0" in gap_text(shown)


def test_a_file_edited_inside_site_packages_is_a_change(project, environment, install):
    install("lib", "1.0", {"lib.py": "x = 1"})
    project.record("import lib")
    (environment.site / "lib.py").write_text("x = 22")
    assert project.suspects("last", "now") == [("package", "lib")]
    assert list(named(project.record()["packages"], "lib")["edited"]) == ["lib.py"]
    assert project.suspects() == [("package", "lib")]
    assert project.suspects("last", "now") == []


def test_an_edit_or_an_upgrade_is_seen_in_a_module_beside_one_that_was_imported(
    project, environment, install
):
    files = {"lib/__init__.py": "", "lib/edited.py": "x = 1", "lib/late.py": ""}
    install("lib", "1", files)
    (environment.site / "lib/edited.py").write_text("x = 22")
    script = "import lib.edited; open('../ready', 'w').close(); input(); import lib.late"
    project.write({"train.py": script})
    running = project.start(SAMERUN, "run", "--", "python", "train.py", stdin=subprocess.PIPE)
    wait_for((project.outside / "ready").exists)
    install("lib", "2", files)
    os.utime(environment.site / "lib/late.py", (0, 0))  # As a link into uv's cache may be.
    running.communicate("\n")
    shown = project.show()
    assert list(named(shown["packages"], "lib")["edited"]) == ["lib/edited.py"]
    assert "1 was replaced by 2 during the run" in gap_text(shown)


def test_an_upgrade_during_a_run_leaves_the_record_with_what_ran(project, install):
    install("early", "1", {"early.py": ""})
    install("late", "1", {"late.py": ""})
    project.write({"train.py": "import early; open('../ready', 'w').close(); input(); import late"})
    running = project.start(SAMERUN, "run", "--", "python", "train.py", stdin=subprocess.PIPE)
    wait_for((project.outside / "ready").exists)
    install("early", "2", {"early.py": ""})
    install("late", "2", {"late.py": ""})
    running.communicate("\n")
    shown = project.show()
    assert {p["name"]: p["version"] for p in shown["packages"]} == {"early": "1", "late": "2"}
    assert gap_text(shown) == "package late: 2 was installed during the run, and then imported"


def test_damaged_metadata_is_a_gap_and_hides_no_other_package(project, environment, install):
    install("good", "1", {"good.py": ""})
    (environment.site / "bad-1.dist-info").mkdir()
    shown = project.record("")
    assert [package["name"] for package in shown["packages"]] == ["good"]
    assert "bad-1.dist-info" in gap_text(shown)


def test_each_script_of_a_command_has_its_own_environment(project, environment, tmp_path):
    other = Environment(tmp_path / "other")
    project.write({"prep.py": "import lib", "train.py": "print('loss = 1')"})
    for version in "12":
        other.install(wheel(tmp_path / "wheels", "lib", version, {"lib.py": ""}))
        project.run("sh", "-c", f"{other.bin}/python prep.py && python train.py")
    shown = project.show()
    assert [p["python"]["prefix"] for p in shown["processes"]] == [
        str(environment.path),
        str(other.path),
    ]
    assert project.suspects() == [("package", "lib")]


def test_conda_packages_are_recorded_without_their_builders_folder_and_freeze(project, tmp_path):
    prefix = tmp_path / "conda"
    create = [
        program("micromamba"),
        "create",
        "-qyp",
        prefix,
        "-c",
        "conda-forge",
        "python=3.12",
        "six",
    ]
    subprocess.run(create, check=True, capture_output=True)
    project.activate(SimpleNamespace(bin=prefix / "bin"))
    shown = project.record("import six")
    six, python = named(shown["packages"], "six"), named(shown["packages"], "python")
    assert (six["origin"], six["channel"], six["imported"]) == ("conda", "conda-forge", True)
    assert python["version"] == shown["python"]["version"]
    assert python["build"] in next(prefix.glob("conda-meta/python-3*.json")).name
    builder = json.loads(next(prefix.rglob("six-*/direct_url.json")).read_text())["url"]
    assert builder.encode() not in project.stored()

    project.outside.write({"conda.txt": project.samerun("freeze", "--format", "conda").stdout})
    again = [
        program("micromamba"),
        "create",
        "-qyp",
        tmp_path / "again",
        "-f",
        tmp_path / "conda.txt",
    ]
    subprocess.run(again, check=True, capture_output=True)
    project.activate(SimpleNamespace(bin=tmp_path / "again/bin"))
    assert project.record()["packages"] == shown["packages"]


def test_a_query_finds_a_packages_own_version_and_not_that_of_its_conda_alias(project, tmp_path):
    prefix = tmp_path / "conda"
    create = [program("micromamba"), "create", "-qyp", prefix, "-c", "conda-forge"]
    subprocess.run([*create, "python=3.12", "typing-extensions"], check=True, capture_output=True)
    project.activate(SimpleNamespace(bin=prefix / "bin"))
    (alias,) = prefix.glob("conda-meta/typing-extensions-*.json")
    alias.rename(alias.with_name("typing-extensions-1.0-0.json")).write_text(
        json.dumps({"name": "typing-extensions", "version": "1.0", "build": "0", "files": []})
    )
    packages = project.record("import typing_extensions")["packages"]
    assert [p["version"] for p in packages if p["name"] == "typing-extensions"] == ["1.0"]
    assert len(project.json("ls", "--where", "packages.typing-extensions >= 4")["runs"]) == 1


def test_a_file_that_a_twin_package_installed_over_is_no_edit(project, environment, install):
    install("vision", "1", {"cv/__init__.py": "headless = False"})
    install("vision-headless", "1", {"cv/__init__.py": "headless = True"})
    inventory = Inventory(
        Python("3", "python", path=(str(environment.site),)), Redactor(), cache=False
    )

    def edited():
        return [p.name for p in inventory.packages if inventory.edits(p, ["cv/__init__.py"])]

    assert edited() == []
    (environment.site / "cv/__init__.py").write_text("headless = None")
    assert edited() == ["vision", "vision-headless"]
