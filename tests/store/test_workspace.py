import fcntl
import os
from pathlib import Path

import pytest

from samerun.store.cache import workspace
from support.project import wait_for


def test_another_hosts_folder_is_swept_only_once_its_marker_is_stale(monkeypatch):
    with workspace.new_workspace("trials") as folder:
        # This is how it looks from a host that does not see the lock.
        monkeypatch.setattr(fcntl, "flock", lambda *_: None)
        monkeypatch.setattr(workspace, "_host", lambda: "elsewhere")
        with workspace.new_workspace("trials"):
            assert os.path.isdir(folder)
        for path in Path(folder).iterdir():
            os.utime(path, (0, 0))
        with workspace.new_workspace("trials"):
            assert not os.path.isdir(folder)


def test_a_holder_keeps_its_marker_fresh(monkeypatch):
    monkeypatch.setattr(workspace, "_REFRESH_S", 0.01)
    with workspace.new_workspace("trials") as folder:
        (marker,) = Path(folder).glob(".held.*")
        os.utime(marker, (0, 0))
        wait_for(lambda: marker.stat().st_mtime > 0)


def test_a_cancellation_during_its_removal_leaves_no_folder(monkeypatch):
    def cancelled(*_, **__):
        monkeypatch.undo()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), workspace.new_workspace("trials") as folder:
        monkeypatch.setattr("shutil.rmtree", cancelled)
    assert not os.path.exists(folder)
