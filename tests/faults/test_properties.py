"""Properties of what reads others' input, and of what must give back all that it was given."""

import itertools
import os
import shutil
import string
import types

import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

from samerun.model.setup import REDACTED
from samerun.record.logs.output import OutputLog
from samerun.redaction.redactor import Redactor
from samerun.text.ansi import drop_redraws
from support import project_files, readers
from support.project import contents

#: Each example cleans up after itself.
sharing_fixtures = settings(suppress_health_check=list(HealthCheck))


@st.composite
def altered(draw, whole, pieces):
    """`whole` with a few stretches replaced."""
    for _ in range(draw(st.integers(1, 4))):
        start, length = draw(st.integers(0, len(whole))), draw(st.integers(0, 12))
        piece = draw(pieces)
        whole = whole[:start] + piece + whole[start + draw(st.sampled_from([len(piece), length])) :]
    return whole


TOML_VALUES = [
    "0",
    "-1",
    "1e999",
    "nan",
    "true",
    '""',
    '"\\u0000"',
    '"1e999"',
    '"("',
    '"\'"',
    "[]",
    "[[]]",
    "[{}]",
    "{}",
    "{a={}}",
    "1979-05-27",
]


@settings(max_examples=200)
@given(st.integers(0, readers.SUITE.count(b" = ") - 1), st.sampled_from([*TOML_VALUES, "9" * 400]))
def test_a_suite_with_any_value_is_read_or_refused(which, value):
    before, after = (
        b" = ".join((parts := readers.SUITE.split(b" = "))[: which + 1]),
        b" = ".join(parts[which + 1 :]),
    )
    closing = b" }" * before.rpartition(b"\n")[2].count(b"{")
    readers.read_suite(
        b"%b = %b%b\n%b" % (before, value.encode(), closing, after.partition(b"\n")[2])
    )


@given(altered(readers.SUITE, st.binary(max_size=4)))
def test_a_damaged_suite_is_read_or_refused(content):
    readers.read_suite(content)


@given(st.sampled_from(project_files.SAMPLES).flatmap(lambda s: altered(s, st.binary(max_size=4))))
def test_a_damaged_file_of_a_project_is_read_or_refused(content):
    project_files.read_project_file(content)


def test_the_samples_of_a_native_log_and_a_trace_are_sound():
    assert [access.name for access, _ in readers.read_native_log(readers.NATIVE_LOG)] == [
        "READ",
        "TRUNCATE",
    ]
    assert readers.read_trace(readers.TRACE).operations[0].inputs[0].name == "fc.weight"


@given(altered(readers.NATIVE_LOG, st.binary(max_size=4)))
def test_a_damaged_native_log_is_read_or_refused(content):
    readers.read_native_log(content)


@given(altered(readers.TRACE, st.sampled_from([b"", b"0", b"[]", b"{}", b"null", b'"'])))
def test_a_damaged_trace_is_read_or_refused(content):
    readers.read_trace(content)


@pytest.fixture
def packs(tmp_path):
    return readers.Packs(tmp_path)


@pytest.mark.parametrize(
    "mark", [b"PK\x03\x04", b"PK\x01\x02", b"PK\x05\x06"], ids=["file", "entry", "end"]
)
def test_a_pack_with_any_byte_of_a_header_damaged_is_opened_or_refused(packs, mark):
    start, whole = packs.whole.index(mark), packs.whole
    for place, byte in itertools.product(range(start, start + 46), (b"\x01", b"\xff")):
        packs.read_zip(whole[:place] + byte + whole[place + 1 :])


def test_a_pack_with_odd_values_gets_answers_or_clear_errors(packs):
    assert sum(packs.read_records(b"%d" % seed) for seed in range(16)) > 100


@given(altered(readers.OUTPUT, st.binary(max_size=4) | st.just(b"9" * 400)))
def test_any_output_is_scraped_and_redacted(content):
    readers.read_output(content)


SECRETS = st.text(string.ascii_letters + string.digits, min_size=12, max_size=40).map("q8Z".__add__)


@given(
    SECRETS,
    st.sampled_from(["--api-key {}", "--hub_token={}", "wandb.key={}", "https://me:{}@host/a"]),
    st.lists(st.sampled_from(["--lr", "0.1", "train.py", "--name={}", "out/{}.pt", "--", "a=b"])),
    st.data(),
)
def test_a_secret_is_nowhere_in_a_command_once_one_word_gives_it_away(secret, form, words, data):
    place = data.draw(st.integers(0, len(words)))
    command = [word.format(secret) for word in (*words[:place], *form.split(), *words[place:])]
    stored = Redactor().command(command)
    assert secret not in " ".join(stored)
    assert all(new == old or secret in old for old, new in zip(command, stored, strict=True))


@settings(sharing_fixtures)
@given(
    st.lists(st.sampled_from([b"a", b" ", b"\r", b"\n", b"\xff", "é".encode(), b"Zq8-secret"])),
    st.data(),
)
def test_the_log_is_the_same_however_output_is_cut_into_reads(tmp_path, pieces, data):
    redactor, printed = Redactor(), b"".join(pieces) + b"\n"
    redactor.learn("Zq8-secret")
    journal = types.SimpleNamespace(folder=tmp_path, on_error=pytest.fail, open=lambda: None)
    log = OutputLog(types.SimpleNamespace(journal=journal, redactor=redactor))
    cuts = sorted(data.draw(st.sets(st.integers(0, len(printed)))))
    for start, end in zip([0, *cuts], [*cuts, None], strict=True):
        log.feed(1, printed[start:end])
    log.close(is_complete=True)
    saved = (tmp_path / "output.log").read_bytes()
    (tmp_path / "output.log").unlink()
    assert saved == drop_redraws(printed).replace(b"Zq8-secret", REDACTED.encode())


NAMES = st.text("aB -:*?\\\n\t\"'é\udce9~$", min_size=1, max_size=4).map(lambda name: name + "x")
CONTENTS = st.binary(max_size=20) | st.sampled_from([b"a\r\nb\n", b"\xef\xbb\xbfa", b"$Id$"])
FILES = st.tuples(CONTENTS, st.sampled_from([0o644, 0o755, 0o600, 0o444]))
TREES = st.dictionaries(
    NAMES,
    st.recursive(
        FILES | NAMES, lambda inner: st.dictionaries(NAMES, inner, max_size=4), max_leaves=8
    ),
    min_size=6,
    max_size=10,
)


def plant(folder, tree):
    """A pair is a file's content and mode, and text is a link's target. It replaces what is there."""
    for name, node in tree.items():
        path = folder / name
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(True)
        if isinstance(node, dict):
            path.mkdir()
            plant(path, node)
        elif isinstance(node, str):
            os.symlink(node, path)
        else:
            path.write_bytes(node[0])
            path.chmod(node[1])


@settings(sharing_fixtures, max_examples=6, phases=[Phase.explicit, Phase.generate])
@given(committed=TREES, edits=TREES)
@example({"a": {"b": (b"1", 0o644)}, "c": (b"2", 0o644)}, {"a": (b"3", 0o755), "c": {"d": "../a"}})
@example({"a": {"b": (b"1", 0o644)}}, {"a": "c", "c": {"b": (b"2", 0o644)}})
def test_any_tree_is_restored_as_it_was_on_disk(project, committed, edits):
    for folder in (project / "tree", project.outside / "copy"):
        shutil.rmtree(folder, ignore_errors=True)
    project.git("config", "core.safecrlf", "false")
    (project / "tree").mkdir()
    plant(project / "tree", committed)
    project.commit(files={".gitattributes": "* text=auto ident\n", "train.py": "print('loss 1')"})
    plant(project / "tree", edits)
    project.run()
    before = contents(project.path)
    shutil.rmtree(project / "tree")
    project.samerun("replay", "--no-run", "--into", "../copy")
    assert contents(project.outside / "copy/project") == before
