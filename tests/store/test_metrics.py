import json
import os
import random
import tempfile
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samerun.record.core.event_writer import EventWriter, make_began
from samerun.record.core.launch_context import LaunchContext
from samerun.record.logs.metrics import MetricLog
from samerun.redaction.redactor import Redactor
from samerun.store import files, metrics
from samerun.store.rows import _parse_uniform

NAMES = st.sampled_from(["loss", "100%s", 'a"b', "é\n"]) | st.text(max_size=5)
ROWS = st.tuples(
    st.dictionaries(NAMES, st.floats() | st.integers(-9, 9), max_size=3),
    st.none() | st.integers(0, 99),
)


def written(folder, rows, close=True):
    writer = EventWriter(LaunchContext(str(folder), "", 0, ""), make_began("process"), Redactor())
    log = MetricLog(writer)
    for values, step in rows:
        log.log(values, step)
    if close:
        assert log.file.close() == 0
    return writer.journal.folder


@given(st.lists(ROWS, max_size=12))
def test_rows_are_strict_json_and_come_back_bit_for_bit(rows):
    with tempfile.TemporaryDirectory() as scratch:
        folder, gaps, expected = written(scratch, rows), [], {}
        for values, step in rows:
            for name, value in values.items():
                points = expected.setdefault(name, [])
                points.append((len(points) if step is None else step, float(value)))
        series = metrics.read_series(folder, gaps)
        assert repr({name: list(points) for name, points in series.items()}) == repr(expected)
        summaries = metrics.read_summaries(folder, gaps)
        assert {n: repr(s) for n, s in summaries.items()} == {
            n: repr(s.summary()) for n, s in series.items()
        }
        assert gaps == []
        if expected:
            for line in files.read_whole(f"{folder}/metrics.jsonl").splitlines():
                json.loads(line, parse_constant=pytest.fail)


@given(ROWS, ROWS, st.integers(0, 1000))
def test_many_rows_alike_are_read_as_each_would_be(usual, odd, place):
    with tempfile.TemporaryDirectory() as scratch:
        folder = written(scratch, [usual] * place + [odd] + [usual] * (1000 - place))
        found = metrics.read_series(folder, [])
        with mock.patch("samerun.store.rows._parse_uniform", return_value=None):
            expected = metrics.read_series(folder, [])
    assert list(found) == list(expected)
    for name, series in found.items():
        assert series.first_step == expected[name].first_step
        assert repr(list(series)) == repr(list(expected[name]))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *((b"0.5", odd) for odd in (b"9007199254740993", b"1e-07", b"0.5.", b"nan", b"1_0", b"")),
        *(
            (b":7,", odd)
            for odd in (b":null,", b":1e999,", b":7e,", b':"7",', b":" + b"9" * 400 + b",")
        ),
        *((b"0.5", odd) for odd in (b"-0", b"-0.0", b"05", b"5.", b".5", b"+5", b"0x5", b"5\0")),
        (b"top1", b"top5"),
        (b'_ms":', b'_ms":-e'),
        (b"}}\n", b""),
    ],
)
def test_one_odd_row_among_many_alike_is_read_as_it_would_be_alone(old, new):
    row = b'{"step":7,"time_ms":1,"values":{"top1":0.5}}\n'
    rows = [row] * 100 + [row.replace(old, new)] + [row] * 1000
    found, expected = {}, {}
    damaged = metrics.add_rows([b"".join(rows)], found, None)
    with mock.patch("samerun.store.rows._parse_uniform", return_value=None):
        assert metrics.add_rows([b"".join(rows)], expected, None) == damaged
    assert repr([list(s) for s in found.values()]) == repr([list(s) for s in expected.values()])


def test_the_compiled_reader_rounds_as_python_does():
    chance = random.Random(0)
    texts = [repr(chance.uniform(-1, 1) * 10 ** chance.randint(-8, 14)) for _ in range(50_000)]
    texts += (
        f"{chance.randrange(10**4)}.{chance.randrange(10**n):0{n}}" for n in [*range(1, 22)] * 2000
    )
    # Each lies halfway between two floats, or just beside that.
    texts += (f"{2**52 + n}.{rest}" for n in range(100) for rest in ("5", "499", "501"))
    rows = "".join(f'{{"step":null,"time_ms":1,"values":{{"x":{text}}}}}\n' for text in texts)
    ((_, (_, values)),) = _parse_uniform(rows.encode(), False)
    assert list(values) == list(map(float, texts))


def test_a_summary_of_an_unfinished_file_reads_only_its_tail(tmp_path):
    folder = written(tmp_path, (({"loss": step / 3}, step) for step in range(80_000)), close=False)
    with open(f"{folder}/metrics.jsonl", "r+b") as file:
        file.write(b"a reader of the whole file would stumble here")
    gaps = []
    summary = metrics.read_summaries(folder, gaps)["loss"]
    assert (summary.count, summary.last, gaps) == (80_000, 79_999 / 3, [])


def test_a_torn_line_is_skipped_and_named(tmp_path):
    folder = written(tmp_path, [({"loss": 1.0}, 0), ({"loss": 2.0}, 1)])
    os.truncate(f"{folder}/metrics.jsonl", os.path.getsize(f"{folder}/metrics.jsonl") - 5)
    gaps = []
    assert list(metrics.read_series(folder, gaps)["loss"]) == [(0, 1.0)]
    assert metrics.read_summaries(folder, gaps)["loss"].count == 1
    assert all(f"{folder}/metrics.jsonl" in gap.why for gap in gaps)
    assert gaps


def test_the_backlog_is_bounded_and_goes_out_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BACKLOG_BYTES", 6)
    errors = []
    appender = files.Appender(str(tmp_path / "later/file"), errors.append)
    for row in (b"a\n", b"b\n", b"c\n", b"d\n"):
        appender.write(row)
    (tmp_path / "later").mkdir()
    appender.close()
    assert (tmp_path / "later/file").read_bytes() == b"a\nb\nc\n"
    assert (appender.unwritten, len(errors)) == (1, 4)


def test_a_row_whose_step_is_not_finite_is_damage(tmp_path):
    rows = (
        f'{{"step":{step},"time_ms":1,"values":{{"a":1}}}}\n'
        for step in (*range(600), "1e999", '"NaN"')
    )
    (tmp_path / "metrics.jsonl").write_text("".join(rows))
    gaps = []
    assert len(metrics.read_series(str(tmp_path), gaps)["a"]) == 600
    assert "line was skipped" in gaps[0].why
