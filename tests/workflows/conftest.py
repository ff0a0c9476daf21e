import pytest

from samerun.store.store import Store
from support.fake_runner import FakeRunner


@pytest.fixture
def runner(tmp_path, monkeypatch):
    """A fake runner, for a project in the working directory."""
    (tmp_path / "project").mkdir(exist_ok=True)
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("SAMERUN_DIR", str(tmp_path / "store"))
    return FakeRunner(Store(str(tmp_path / "store"), str(tmp_path / "project")))
