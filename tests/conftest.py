import os
import signal

import pytest
from hypothesis import settings

from support.environments import Environment
from support.gpus import install_fake_driver
from support.project import Folder, Project

pytest_plugins = ["support.skipping"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell ignores these in a background job, and the commands under test would inherit that.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("SAMERUN_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SAMERUN_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def bare(tmp_path_factory):
    """An environment with nothing in it: no pip, and no samerun."""
    return Environment(tmp_path_factory.mktemp("bare") / "env")


@pytest.fixture
def environment(tmp_path):
    """An environment of the test's own, to install into."""
    return Environment(tmp_path / "env")


@pytest.fixture(scope="session")
def key_rules(tmp_path_factory):
    return tmp_path_factory.mktemp("key-rules")


@pytest.fixture(scope="session")
def shared_indexes(tmp_path_factory, key_rules):
    """The parts of samerun's cache that each test would otherwise take seconds to fill."""
    others = {name: tmp_path_factory.mktemp(name) for name in ("bytecode", "packages-2")}
    return {"key-rules": key_rules, **others}


@pytest.fixture
def folder(tmp_path, bare, shared_indexes):
    """A project that is no repository. Its `python` is the bare environment's."""
    with Project(tmp_path, bare) as project:
        for name, place in shared_indexes.items():
            (Folder(tmp_path / "cache/indexes") / name).symlink_to(place)
        yield project


@pytest.fixture
def project(folder):
    """A repository with one commit."""
    folder.write({"README.md": "# A project\n"})
    folder.git("init", "--quiet", "--initial-branch=main")
    folder.commit("Begin")
    return folder


@pytest.fixture(scope="session")
def with_samerun(tmp_path_factory):
    """An environment into which samerun's wheel is installed, without the tool's libraries."""
    environment = Environment(tmp_path_factory.mktemp("with-samerun") / "env")
    environment.install_samerun()
    return environment


@pytest.fixture
def api(project, with_samerun):
    """A repository whose `python` can import samerun."""
    project.activate(with_samerun)
    return project


@pytest.fixture
def with_gpus(project):
    return install_fake_driver(project)
