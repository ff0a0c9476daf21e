"""An edit between the samples of large data is found, or else the data is a suspect."""

import hashlib
import json
import math
import os
import shutil
import time

import pytest

from samerun.model.content import ListedFile, Version, changed_files
from samerun.model.setup import Input
from samerun.runs.current_inputs import is_copy_of
from samerun.snapshot import hasher
from samerun.snapshot.hasher import Deadline, FileStatus, Hasher
from support.project import SAMERUN, gap_text, wait_for

SIZE = 65 * 2**20
NO_TIME = {"SAMERUN_HASH_TIMEOUT": "0"}


def edit(path, byte=b"\0", size=SIZE):
    """Make a large file, or change it between two samples and set its time back."""
    with open(os.open(path, os.O_RDWR | os.O_CREAT), "r+b") as file:
        file.truncate(size)
        os.pwrite(file.fileno(), byte, 2**16 + 1)
    os.utime(path, (1e9, 1e9))
    time.sleep(0.05)  # Longer than a tick of the file system's clock.
    return hashlib.sha256(path.read_bytes()).hexdigest()


def suspects(project, *runs, **options):
    changes = project.json("diff", *runs, **options)["changes"]
    return {change["name"]: change["detail"] for change in changes if change["suspect"]}


def test_an_edit_between_samples_is_found_and_a_mere_touch_is_not(project):
    big = project.outside / "big.bin"
    whole = edit(big)
    (found,) = project.record("open('../big.bin').close(); print('loss 1')")["inputs"]
    assert found["hash"] == whole
    big.touch()
    assert suspects(project, "last", "now") == {}
    item = project.stored_run().run.last.setup.inputs[0]
    assert is_copy_of(item, shutil.copy(big, f"{big}.copy"))

    edit(big, b"x")
    assert not is_copy_of(item, str(big))
    assert suspects(project, "last", "now") == {str(big): "other content"}
    unrestored = project.replay("--current-env")["unrestored"]
    assert [(change["name"], change["detail"]) for change in unrestored] == [(str(big), "changed")]
    project.run()
    assert suspects(project) == {str(big): "other content"}


def test_without_a_hash_a_file_is_a_suspect_once_its_times_move(project):
    edit(big := project.outside / "big.bin")
    big.with_name("link").symlink_to(big)
    os.truncate(big, 2**40)
    time.sleep(0.05)
    assert project.record("open('../link').close()", env=NO_TIME)["inputs"][0]["hash"] is None
    assert suspects(project, "last", "now") == {}
    big.rename(other := big.with_name("other.bin"))
    big.with_name("link").unlink()
    big.with_name("link").symlink_to(other)
    other.touch()
    (detail,) = suspects(project, "last", "now").values()
    assert detail.startswith(f"a link's target moved: {big} → {other}; its times moved")


@pytest.mark.parametrize("through", ["samerun run", "samerun.start"])
def test_hashes_are_made_while_the_run_goes_on(api, through):
    (api.outside / "shards").mkdir()
    whole = edit(api.outside / "big.bin")
    edit(api.outside / "shards/0.bin")
    script = """
        import os, sys, time, samerun
        samerun.start(inputs=["../shards"])
        open("../big.bin").close()
        while not os.path.exists("../done"): time.sleep(0.05)
    """
    api.write({"train.py": script})
    launcher = (SAMERUN, "run", "--") if through == "samerun run" else ()
    run = api.start(*launcher, "python", "train.py", env=NO_TIME)
    wait_for(lambda: sum(p.read_text().count('"hash"') for p in api.files("helper-*/*.jsonl")) == 2)
    (api.outside / "done").touch()
    assert run.wait() == 0
    shown = api.show()
    assert [(item["via"], bool(item["hash"])) for item in shown["inputs"]] == [
        ("read", True),
        ("declared", True),
    ]
    assert (shown["inputs"][0]["hash"], shown["outputs"]) == (whole, [])


def test_diff_names_the_files_of_a_folder_and_a_large_file_of_a_source(project):
    project.outside.write({f"data/{n}.txt": "0" for n in range(120)})
    edit(project / "unread.bin", size=9 * 2**20)
    project.record("for n in range(110): open(f'../data/{n}.txt').close()")
    project.outside.write({"data/7.txt": "1", "data/new.txt": "1"})
    (project.outside / "data/115.txt").unlink()
    edit(project / "unread.bin", b"x", size=9 * 2**20)
    expected = {
        str(project.outside / "data"): (
            "1 file changed: 7.txt; 1 file added: new.txt; 1 file removed: 115.txt"
        ),
        "project/unread.bin": "edited",
    }
    assert suspects(project, "last", "now") == expected
    project.run()
    assert suspects(project) == expected


def test_a_run_that_has_only_samples_compares_by_them(project):
    edit(big := project.outside / "big.bin")
    project.record("open('../big.bin').close()")
    for journal in project.files("journal.jsonl"):
        events = map(json.loads, journal.read_text().splitlines())
        old = [
            {**event, "version": None} if event["event"] == "input" else event for event in events
        ]
        lines = (json.dumps(e, separators=(",", ":")) + "\n" for e in old if e["event"] != "large")
        journal.write_text("".join(lines))
    for sizes in project.files("sizes.json"):
        sizes.unlink()
    big.touch()
    project.run()
    for other in ("last", "now"):
        answer = project.json("diff", "last~1", other)
        assert not any(change["suspect"] for change in answer["changes"])
        assert "only samples" in gap_text(answer)
    os.truncate(big, SIZE + 1)
    assert list(suspects(project, "last~1", "now")) == [str(big)]


class Blocks(Deadline):
    """Allows a number of blocks, and counts the bytes that were read."""

    def __init__(self, count=math.inf):
        super().__init__(math.inf)
        self.left, self.read_bytes = count, 0

    def note_progress(self, size_bytes, duration_s):
        self.left, self.read_bytes = self.left - 1, self.read_bytes + size_bytes

    def allows(self, remaining_bytes=0):
        return self.left > 0


def test_a_file_is_read_once_even_if_that_is_interrupted(tmp_path):
    whole = edit(path := tmp_path / "big.bin", size=10 * 2**20)
    status, first, rest = FileStatus.of(path.stat()), Hasher(), Blocks()
    assert first.hash_file(str(path), status, Blocks(6)) is None
    assert first.hash_file(str(path), status, rest) == whole
    assert rest.read_bytes < 5 * 2**20
    assert Hasher().hash_file(str(path), status, Blocks(0)) == whole
    edit(path, b"x", size=10 * 2**20)
    assert Hasher().hash_file(str(path), FileStatus.of(path.stat()), Blocks(0)) is None


def test_a_file_that_could_still_change_within_the_same_tick_is_not_remembered(
    tmp_path, monkeypatch
):
    whole = edit(path := tmp_path / "big.bin", size=10 * 2**20)
    status = FileStatus.of(path.stat())
    monkeypatch.setattr(hasher.time, "time_ns", lambda: status.changed_ns + 1)
    assert Hasher().hash_file(str(path), status, Blocks()) == whole
    assert Hasher().known_hash(status) is None
    version = status.version(status.changed_ns + 1)
    assert version.match(version) == "unproved"


def test_a_sample_is_never_taken_for_another_hash():
    whole = Input("a", 2**25, "whole", version=Version("then", "whole"))
    sampled = Input("a", 2**25, "samples", sampled=True, version=Version("then"))
    assert whole.match(sampled) == "same"
    assert whole.match(sampled._replace(version=Version("later"))) == "unproved"
    assert whole._replace(version=None).match(sampled._replace(version=whole.version)) == "same"


def test_files_without_a_hash_are_told_by_their_times():
    a = {"same": ListedFile(1, 1, 1, None), "touched": ListedFile(1, 1, 1, "h")}
    b = {"same": ListedFile(1, 1, 1, "h"), "touched": ListedFile(1, 1, 2, None)}
    assert changed_files(a, b) == {"touched": "unproved"}
