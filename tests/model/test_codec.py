import json
import math
import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from samerun.model.codec import decode, dumps, encode, loads
from samerun.model.errors import FormatError, NewerFormatError
from samerun.model.events import EVENTS, Config, Ended, InstalledPackages, LibrarySettings
from samerun.model.gap import Gap
from samerun.model.job import Job, Suggested
from samerun.model.manifest import File, content_hash, dump_manifest, load_manifest
from samerun.model.metrics import Summary
from samerun.model.rank import Ddp
from samerun.model.setup import Input, Package

# Hypothesis reads a class's signature, which it has only once it has had an instance.
for record in Input.__base__.__subclasses__():
    record(*record._fields)

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
TYPED_EVENTS = [
    kind
    for kind in EVENTS.values()
    if kind not in (Config, Ddp, Input, Job, LibrarySettings, Suggested)
]
UNSTORED = {name: Input._field_defaults[name] for name in Input.transient_fields()}
INPUT = st.from_type(Input).map(lambda item: item._replace(**UNSTORED))
DDP = st.builds(Ddp, bucket_sizes=..., samples=..., raw=st.dictionaries(st.text(), st.text()))
VALUE = st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | st.text()
PARAMETERS = st.dictionaries(st.text(), VALUE, max_size=3)
JOB = st.builds(Job, generators=..., parameters=PARAMETERS) | st.builds(Suggested, value=VALUE)
MANIFESTS = st.dictionaries(st.text(), st.builds(File, mode=st.integers(0, 0o177777)), max_size=5)


@given(st.one_of(DDP, INPUT, JOB, *map(st.from_type, TYPED_EVENTS)), st.booleans())
def test_every_event_round_trips(event, defaults):
    line = dumps(encode(event, defaults=defaults))
    assume(all(int(digits) < 2**64 for digits in re.findall(rb"\d{20,}", line)))
    assert repr(decode(type(event), json.loads(line))) == repr(event)


def test_a_transient_field_is_neither_written_nor_read():
    data = encode(Input("a", 0, saved_files={"b": File(0, 0, "")}))
    assert "saved_files" not in data
    assert decode(Input, {**data, "saved_files": 7}) == Input("a", 0)


@given(st.sampled_from(list(EVENTS.values())), st.data())
def test_any_data_decodes_or_gives_a_format_error(kind, data):
    fields = data.draw(st.dictionaries(st.sampled_from(list(kind._fields)), JSON))
    try:
        outcome = decode(kind, fields)
    except FormatError as error:
        outcome = error.where[0]
    assert isinstance(outcome, kind) or outcome in kind._fields


def test_an_error_names_the_full_path_of_the_bad_field():
    packages = [{"name": "a", "version": "1", "origin": "index"}, {"name": "b", "version": 2}]
    with pytest.raises(FormatError, match=r"^packages\.1\.origin: is missing$"):
        decode(InstalledPackages, {"packages": packages})


@pytest.mark.parametrize(
    ("kind", "text", "problem"),
    [
        (Ended, '{"exit_code": 18446744073709551616}', "exit_code: expected a whole number"),
        (Ended, '{"time": "NaN"}', "time: expected a time"),
        (Config, '{"values": {"a": %s}}' % ("[" * 200 + "]" * 200), "nested more than 100 deep"),
    ],
    ids=["number", "time", "depth"],
)
def test_what_no_recorder_writes_is_refused(kind, text, problem):
    with pytest.raises(FormatError, match=problem):
        decode(kind, loads(text))


@given(st.dictionaries(st.text(), JSON))
def test_free_form_data_comes_out_as_strict_json(values):
    assert json.loads(dumps(decode(Config, {"values": values}).values)) == encode(values)


def test_unknown_keys_are_passed_over():
    data = {"name": "a", "version": "1", "origin": "index", "added later": [1]}
    assert decode(Package, data) == Package("a", "1", "index")


@pytest.mark.parametrize(
    ("value", "text"), [(math.nan, "NaN"), (math.inf, "Infinity"), (-math.inf, "-Infinity")]
)
def test_non_finite_numbers_are_text(value, text):
    assert json.loads(dumps(encode(Summary(1, value))))["last"] == text


def test_a_newer_format_is_refused_by_number():
    with pytest.raises(NewerFormatError, match="format 2"):
        loads('{"format": 2}')


@given(MANIFESTS)
def test_a_manifest_round_trips(manifest):
    assert load_manifest(dump_manifest(manifest)) == manifest


def test_a_content_hash_follows_content_and_the_executable_bit_but_not_the_umask():
    def of(mode, digest="a"):
        return content_hash({"x": File(mode, 1, digest)})

    assert of(0o100644) == of(0o100600)
    assert len({of(0o100644), of(0o100755), of(0o120777), of(0o100644, "b")}) == 4


@pytest.mark.parametrize(
    ("stored", "kind"),
    [
        (
            {"what": "rows of metrics", "why": "the disk refused 3 writes, which are lost"},
            "damaged",
        ),
        ({"what": "files read by h5py", "why": "it opens them unseen"}, "unseen-input"),
        (
            {"what": "input /p/.env", "why": "a credential file is neither kept nor compared"},
            "secret",
        ),
        ({"what": "commit of project", "why": "the repository has no commits yet"}, "history"),
        ({"what": "project/big.bin", "why": "too large to save"}, "source"),
        ({"what": "the moon", "why": "", "kind": "of-a-later-release"}, "other"),
        ({"what": "package x", "why": "", "kind": "trial"}, "trial"),
    ],
)
def test_a_stored_gap_always_has_a_known_kind(stored, kind):
    assert decode(Gap, stored) == Gap(kind, stored["what"], stored["why"])
