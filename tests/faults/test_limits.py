"""Past each limit of docs/reference/limits.md comes a refusal or a gap, in bounded memory and time."""

import json
import subprocess
import zipfile

import pytest

from samerun.model.manifest import hash_bytes
from samerun.store import pack
from support.environments import program
from support.project import SAMERUN, gap_text

MIB = 2**20


@pytest.fixture
def capped(api):
    """Each of samerun's processes gets 400 MiB of address space and 20 s of CPU time."""
    cap = (program("prlimit"), f"--as={400 * MIB}", "--cpu=20")
    api.samerun = lambda *arguments, **options: api.call(*cap, SAMERUN, *arguments, **options)
    return api


def grow(path, size_bytes):
    with path.open("ab") as file:
        file.truncate(size_bytes)


def test_files_and_sources_that_are_too_large(capped):
    parts = [f"parts/{number}.bin" for number in range(9)]
    capped.commit(files=dict.fromkeys(["huge.bin", *parts], b"x"))
    for name, size in {"huge.bin": 2**40, "loose.bin": 8 * MIB + 1, "fits.bin": 8 * MIB}.items():
        grow(capped / name, size)
    for name in parts:
        grow(capped / name, 60 * MIB)
    shown = capped.record("open('huge.bin').read(1)")
    assert "project/huge.bin, project/parts/8.bin, project/loose.bin: too large" in gap_text(shown)
    manifest = capped.stored_run().run.last.setup.manifests[str(capped.path)]
    assert all(manifest[name].kept for name in ("train.py", "fits.bin", *parts[:8]))
    assert [(item["size"], item["sampled"]) for item in shown["inputs"]] == [(2**40, True)]


def test_folders_that_are_nested_too_deep(capped):
    capped.call("sh", "-c", 'mkdir -p "$0" && touch "$0/deep.txt"', "a/" * 1000)
    try:
        shown = capped.record("print('loss 1')")
    finally:
        capped.call("rm", "-r", "a")
    assert shown["metrics"]["loss"]["last"] == 1
    assert "nested over 200 deep" in gap_text(shown)
    assert capped.saved()["train.py"] == b"print('loss 1')"


def test_a_config_that_is_too_large_deep_or_endless(capped):
    script = """
        import functools, samerun
        endless = {}
        endless.update(dict.fromkeys("abcdefgh", endless))
        deep = functools.reduce(lambda inner, _: {"in": inner}, range(100_000), 1)
        doubled = functools.reduce(lambda inner, _: [inner, inner], range(30), 1)
        samerun.start(config={"rate": 0.1, "text": "x" * 10**7, "endless": endless, "deep": deep, "many": doubled})
    """
    shown = capped.record(script)
    assert "the config: parts that are too large or too deep read <cut>" in gap_text(shown)
    assert shown["config"]["rate"] == 0.1
    assert shown["config"]["text"] == "x" * 20_000 + "<cut>"
    assert json.dumps(shown["config"]["deep"]).count("{") == 32


def test_metrics_whose_names_are_too_long_deep_or_many(capped):
    script = """
        import samerun
        endless = {}
        endless.update(dict.fromkeys("abcdefgh", endless))
        samerun.log({"n" * 1000: 1, "n" * 1001: 2, "endless": endless})
        samerun.log({f"{number:080}": number for number in range(49_000)})
        for number in range(2000):
            samerun.log({f"step {number}": number, "n" * 1000: number})
    """
    shown = capped.record(script)
    for why in ("its name is over 1,000 long", "nested over 16 deep", "its first 50,000 names"):
        assert why in gap_text(shown)
    assert len(shown["gaps"]) == 3
    assert len(shown["metrics"]) == 50_000
    assert shown["metrics"]["n" * 1000]["count"] == 2001
    assert capped.metric(f"{48_999:080}") == [(0, 48_999)]


@pytest.mark.parametrize(
    ("unit", "size_bytes"),
    [("x", 16 * MIB), ("loss 1 key=://a:@?eyJ-----BEGIN PRIVATE KEY-----\\x1b[", MIB)],
    ids=["plain", "all that is searched for"],
)
def test_a_line_that_never_ends(capped, unit, size_bytes):
    script = f"""
        import os
        block = (b'{unit}' * 2**16)[:2**16]
        for _ in range({size_bytes} // 2**16):
            os.write(1, block)
        print("\\nfinal loss 0.5")
    """
    assert capped.record(script)["metrics"]["final_loss"]["last"] == 0.5
    assert 256 * 1024 <= max(map(len, capped.log().splitlines())) < 512 * 1024


def test_a_line_that_is_redrawn_for_more_bytes_than_there_is_memory(capped):
    script = """
        import os
        for block in range(1000):
            os.write(1, b"%500d\\r" % block * 1000)
        print("done")
    """
    capped.write({"train.py": script}).run(stdout=subprocess.DEVNULL)
    assert capped.samerun("logs").stdout == "done\n"


@pytest.mark.parametrize(
    ("name", "filler", "size_bytes", "problem"),
    [
        ("runs/a/run.json", b" ", 129 * MIB, "run.json is larger than 128 MiB"),
        ("runs/a/attempts/1/process-1/journal.jsonl", b"\n", 64 * MIB, "more than 500,000 events"),
    ],
    ids=["file", "events"],
)
def test_a_small_pack_that_unpacks_to_too_much(capped, name, filler, size_bytes, problem):
    files = {"runs/a/run.json": b"{}", name: filler * size_bytes}
    index = {"run": "a", "files": {name: hash_bytes(content) for name, content in files.items()}}
    with zipfile.ZipFile(capped / "run.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for member, content in {**files, pack.INDEX: json.dumps(index)}.items():
            archive.writestr(member, content)
    assert problem in capped.samerun("show", "run.zip", code=2).stderr
    assert capped.cached("packs") == []


def test_a_pack_that_declares_too_much_is_refused_unread(capped):
    with zipfile.ZipFile(capped / "run.zip", "w") as archive:
        archive.writestr("any", b"")
        archive.getinfo("any").file_size = pack.MAX_BYTES + 1
    assert "up to 4 GiB in 500,000 files" in capped.samerun("show", "run.zip", code=2).stderr


def test_a_report_that_is_too_large(capped):
    grow(capped / "theirs.json", 2**40)
    assert "larger than 32 MiB" in capped.samerun("diff", "theirs.json", "now", code=2).stderr


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("#" * 5 * MIB, "samerun.toml is larger than 4 MiB"),
        ("seeds = " + "[" * MIB, "samerun.toml is not valid TOML"),
        ("a." * 100_000 + "b = 1", "a line with over 1,000 dots"),
        (f"seeds = {list(range(100_000))}", "list from 1 to"),
    ],
    ids=["size", "depth", "dots", "seeds"],
)
def test_a_suite_that_is_too_large_or_deep(capped, text, problem):
    capped.commit(files={"samerun.toml": text})
    assert problem in capped.samerun("compare", "--plan", code=2).stderr
