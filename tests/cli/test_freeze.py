"""Each form is installed into a second environment, whose record must equal the first's."""

import sys

import pytest
from packaging.pylock import Pylock

from samerun.analysis.requirement_lines import requirements
from samerun.model.setup import Package, Setup, Source
from support.environments import Environment, pyproject, wheel
from support.project import Folder, named

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


@pytest.fixture
def recorded(project, environment, tmp_path):
    """A run with a package of each origin, and an index that pip's settings name."""
    index = tmp_path / "index"
    for version in ("1.0+cpu", "1.0+cu128", "2.0"):
        wheel(index, "built", version, {"built.py": f"V = {version!r}"})
    local = wheel(tmp_path / "own wheels", "local", "3", {"local.py": ""})
    gitdep, mono = Folder(tmp_path / "gitdep"), Folder(tmp_path / "mono")
    pinned = gitdep.commit(files={"pyproject.toml": pyproject("gitdep"), "gitdep.py": "V = 1"})
    mono.commit(files={"lib/pyproject.toml": pyproject("mylib"), "lib/mylib.py": "V = 1"})
    environment.install(
        "-f",
        index,
        "built==1.0+cpu",
        local,
        f"git+file://{gitdep.path}@{pinned}",
        "-e",
        mono / "lib",
    )
    project.activate(environment)
    mono.write({"lib/mylib.py": "V = 'uncommitted'"})
    project.record("import built, gitdep, mylib; print(built.V, gitdep.V, mylib.V)")
    for repository in (gitdep, mono):
        repository.commit(files={"gitdep.py": "V = 2"})
    Folder(project.variables["HOME"]).write(
        {".config/pip/pip.conf": f"[global]\nno-index = true\nfind-links = {index}\n"}
    )
    project.variables["XDG_CONFIG_DIRS"] = tmp_path
    return project


@pytest.mark.parametrize(
    ("form", "installer"), [("requirements", "pip"), ("requirements", "uv"), ("pylock", "uv")]
)
def test_what_is_frozen_installs_the_same_packages(recorded, tmp_path, form, installer):
    first, frozen = recorded.show(), recorded.samerun("freeze", "--format", form)
    assert (
        frozen.stderr
        == "samerun: warning: mylib: it was dirty, and this commit lacks the uncommitted changes that ran\n"
    )
    file = tmp_path / ("pylock.toml" if form == "pylock" else "requirements.txt")
    file.write_text(frozen.stdout)
    if form == "pylock":
        assert len(Pylock.from_dict(tomllib.loads(frozen.stdout)).packages) == 4

    again = Environment(tmp_path / "again")
    again.install("-f", tmp_path / "index", "-r", file, installer=installer)
    recorded.activate(again)
    assert recorded.run().stdout == "1.0+cpu 1 1\n"
    second = recorded.show()["packages"]
    for name in ("built", "gitdep", "local"):
        before, after = named(first["packages"], name), named(second, name)
        assert [after[key] for key in ("version", "commit", "digest")] == [
            before[key] for key in ("version", "commit", "digest")
        ]
    assert named(second, "mylib")["commit"] == named(first["sources"], "mylib")["commit"]


def test_a_lock_that_cannot_be_made_names_the_package(recorded, tmp_path):
    next((tmp_path / "index").glob("*cpu*")).unlink()
    assert "built==1.0+cpu" in recorded.samerun("freeze", "--format", "pylock", code=2).stderr
    assert (
        "not in a conda environment"
        in recorded.samerun("freeze", "--format", "conda", code=2).stderr
    )
    assert "built==1.0+cpu\n" in recorded.json("freeze")["text"]


@pytest.mark.parametrize(
    ("remote", "commit", "url"),
    [
        ("git@host:team/a.git", "c0", "git+ssh://git@host/team/a.git@c0"),
        ("https://host/a", "c0", "git+https://host/a@c0"),
        ("../other", "c0", "git+file:///my%20code@c0"),
        (None, None, "file:///my%20code"),
    ],
)
def test_an_editable_install_is_named_by_remote_and_commit(remote, commit, url):
    source = Source("a", "editable", "/my code", commit=commit, remote=remote, dirty=False)
    setup, gaps = (
        Setup(sources=(source,), packages=(Package("a", "1", "editable", url="/my code"),)),
        [],
    )
    assert requirements(setup, gaps) == [f"a @ {url}"]
    assert len(gaps) == (commit is None)


def test_a_commit_that_was_not_pushed_is_taken_from_its_folder(project, environment, tmp_path):
    upstream = Folder(tmp_path / "upstream")
    upstream.commit(
        files={"pyproject.toml": pyproject("mylib"), "mylib.py": "", ".gitignore": "*.egg-info"}
    )
    upstream.git("clone", f"file://{upstream.path}", str(tmp_path / "clone"))
    environment.install("-e", tmp_path / "clone")
    project.activate(environment)
    project.record("")
    assert f"git+file://{upstream.path}@" in project.samerun("freeze").stdout
    commit = Folder(tmp_path / "clone").commit()
    project.record()
    frozen = project.samerun("freeze")
    assert f"git+file://{tmp_path}/clone@{commit}" in frozen.stdout
    assert "on no remote" in frozen.stderr
