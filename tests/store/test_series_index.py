import pytest

from samerun.analysis.metrics.scrape import scrape
from samerun.store import journal, metrics
from samerun.store.cache import series as series_index

ROW = b'{"step":%d,"time_ms":0,"values":{"loss":%d.5,"other":"NaN"}}\n'


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(series_index, "INDEXED_BYTES", 0)
    path = tmp_path / metrics.METRICS
    path.write_bytes(b"".join(ROW % (step, step) for step in (5, 6)))
    return path


def read(file, names=None):
    gaps = []
    found = series_index.cached_series(str(file.parent), gaps, names)
    return repr({name: (s.first_step, list(s)) for name, s in found.items()}), len(gaps)


def test_a_second_reading_comes_from_the_cache(file, monkeypatch):
    assert read(file, ["loss"]) == ("{'loss': (5.0, [(5, 5.5), (6, 6.5)])}", 0)
    whole = read(file)
    assert "'other': (5.0, [(5, nan), (6, nan)])" in whole[0]
    monkeypatch.setattr(series_index, "add_rows", lambda blocks, *_: len(list(blocks)))
    assert read(file) == whole
    assert read(file, ["none"]) == ("{}", 0)


@pytest.mark.parametrize("steps", [[3], [9, 6, 3], [0, 10, 21], [0, 0, 0], [0.5, 1.5], [1, 2, 2.5]])
def test_any_steps_come_back_from_the_cache_as_they_were(file, steps):
    file.write_text("".join(f'{{"step":{step},"values":{{"a":1}}}}\n' for step in steps))
    assert str([(step, 1.0) for step in steps]) in read(file)[0]
    assert str([(step, 1.0) for step in steps]) in read(file)[0]
    assert list(series_index.cached_series(str(file.parent), [])["a"].steps) == steps


def test_new_rows_and_damage_are_never_hidden_by_the_cache(file):
    read(file)
    file.write_bytes(file.read_bytes() + ROW % (7, 7))
    assert "(7, 7.5)" in read(file)[0]
    file.write_bytes(file.read_bytes() + b'{"torn')
    assert [read(file)[1], read(file)[1]] == [1, 1]


def test_a_damaged_cache_is_passed_over(file, tmp_path):
    before, entries = read(file), list(tmp_path.glob("cache/indexes/series-*/*"))
    assert len(entries) == 2
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:-9])
    assert read(file) == before


def test_a_growing_log_is_read_on_from_its_last_whole_line(file):
    def printed(more):
        parsed = []

        def parse(blocks, series, context):
            parsed.extend(blocks := list(blocks))
            scrape(blocks, (), series, context)
            return 0

        with open(file.with_name("log"), "ab") as log:
            log.write(more)
        found = series_index.cached_printed(log.name, (), parse)
        return list(found["loss"]), b"".join(parsed)

    assert printed(b"loss 1\nloss 2\nloss 3")[0] == [(0, 1), (1, 2), (2, 3)]
    assert printed(b"4\n") == ([(0, 1), (1, 2), (2, 34)], b"loss 34\n")
    assert printed(b"") == ([(0, 1), (1, 2), (2, 34)], b"")
    printed(b"step  loss\n7  5\n")
    assert printed(b"8  6\n") == ([(0, 1), (1, 2), (2, 34), (7, 5), (8, 6)], b"8  6\n")


def test_a_file_that_was_replaced_is_read_anew(file):
    read(file)
    file.write_bytes(b"".join(ROW % (step, step) for step in (1, 2, 3)))
    assert "[(1, 1.5), (2, 2.5), (3, 3.5)]" in read(file)[0]


@pytest.mark.parametrize("lines", [0, 1, 2, 3, 9])
def test_a_logs_tail_is_found_from_its_end(file, monkeypatch, lines):
    monkeypatch.setattr(journal, "_TAIL_BYTES", 3)
    file.write_bytes(content := b"first line\n\nthird\nunfinished")
    tail = content[journal.tail_offset(str(file), lines) :]
    whole = content.split(b"\n")
    assert tail.split(b"\n") in (whole[-lines - 1 :], whole[-lines - 2 :])
