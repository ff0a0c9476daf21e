"""What must hold of a store, whatever has happened to those who wrote it."""

import samerun
from samerun.runs.open import missing_content, read_run
from samerun.store import catalog
from samerun.store.store import Store


def sound_runs(path):
    """A store's runs, newest first. Each must open, have ended, and have all that it refers to."""
    unreadable = []
    listed = catalog.list_runs(Store(str(path)), unreadable, trials=True)
    assert unreadable == []
    runs = [samerun.load(run.folder) for run in listed]
    for run, (folder, *_) in zip(runs, listed, strict=True):
        assert run.to_dict()["status"] != "running"
        stored = read_run(folder)
        last = stored.run.last
        assert {source.path for source in last.setup.sources if source.manifest} <= {
            *last.setup.manifests
        }
        assert list(missing_content(stored)) == []
    return runs
