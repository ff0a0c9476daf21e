"""Pairs of made-up records that pass, with one difference or one damage planted in them."""

import math
import tempfile
from pathlib import Path
from typing import NamedTuple

from hypothesis import given, settings
from hypothesis import strategies as st

from samerun.model.events import Ended
from samerun.model.result import ComparisonRules
from samerun.record.core.event_writer import make_began
from samerun.render.terminal.changes import unjudged_rows
from samerun.runs.open import read_run
from samerun.runs.timings import TimingClassifier
from samerun.store.integrity import write_sizes
from samerun.store.journal import OUTPUT, JournalWriter
from samerun.store.metrics import MetricsWriter
from samerun.store.store import Store, new_attempt
from samerun.store.weights import WeightsWriter
from samerun.trials.monitor import TrialMonitor
from samerun.workflows.diff.diff import diff
from support.results import trained

PRINTED = "test_loss"
NAMES = ("loss", "loss#2", "val_ms_ssim", "f1", "eta", "episode_duration", "Perf/MFU", PRINTED)
VALUES = st.floats(-1e6, 1e6) | st.sampled_from([0.0, 1.0, math.nan, math.inf, 2**70])


class Record(NamedTuple):
    curves: dict
    steps: int
    weights_differ_from: int | None = None
    exit_code: int = 0


@st.composite
def records(draw):
    names = ["loss", *draw(st.sets(st.sampled_from(NAMES[1:]), max_size=4))]
    curves = {}
    for name in sorted(names):
        stride, values = draw(st.integers(1, 5)), draw(st.lists(VALUES, min_size=1, max_size=8))
        curves[name] = [(stride * n, value) for n, value in enumerate(values)]
    return Record(curves, steps=draw(st.sampled_from([0, 3, 20])))


def stored(store, record):
    attempt = new_attempt(store.new_run())
    first = make_began("process", owner=True, command=("python", "train.py"))
    journal = JournalWriter(attempt, first, print)
    journal.open()
    metrics, weights = MetricsWriter(journal), WeightsWriter(journal)
    for name, points in record.curves.items():
        if name == PRINTED:
            lines = (f"step {step} {name} {value!r}\n" for step, value in points)
            Path(journal.folder, OUTPUT).write_text("".join(lines))
        for step, value in points if name != PRINTED else ():
            metrics.write({name: value}, step, "given")
    for fingerprint in trained(record.steps, record.weights_differ_from) if record.steps else ():
        weights.write(fingerprint)
    metrics.close(), weights.close()
    journal.add(Ended(record.exit_code))
    write_sizes(attempt, journal.folder)
    return Path(journal.folder)


def judgements(folders):
    """That of `diff`, and that of `replay` and `bisect`."""
    a, b = (read_run(str(folder.parents[2])) for folder in folders)
    monitor = TrialMonitor(
        a, a.run.last, None, ComparisonRules(), TimingClassifier(ComparisonRules(), ()), ()
    )
    return diff(a.folder, b.folder).judgement, monitor.judge(b)[0]


def with_a_difference(draw, record):
    """The changed record, and the metric that was changed, if one was."""
    name = draw(st.sampled_from(sorted(record.curves)))
    points = list(record.curves[name])
    place = draw(st.integers(0, len(points) - 1))
    step, value = points[place]
    kinds = ["value", "point", "tail", "extra", "metric", "ending"]
    kind = draw(st.sampled_from(kinds + (["weights", "steps"] if record.steps else [])))
    if kind == "ending":
        return record._replace(exit_code=1), None
    if kind == "weights":
        return record._replace(weights_differ_from=draw(st.integers(0, record.steps))), None
    if kind == "steps":
        return record._replace(steps=record.steps + draw(st.integers(1, 9))), None
    if kind == "value":
        other = VALUES.filter(
            lambda new: repr(new) != repr(value) and not math.isclose(new, value, rel_tol=1e-5)
        )
        points[place] = step, draw(other)
    points = {
        "point": points[:place] + points[place + 1 :],
        "tail": points[:place],
        "extra": [*points, (points[-1][0] + draw(st.integers(0, 5)), draw(VALUES))],
        "metric": [],
    }.get(kind, points)
    curves = {n: curve for n, curve in {**record.curves, name: points}.items() if curve}
    return record._replace(curves=curves), name


@settings(max_examples=300)
@given(records(), st.booleans(), st.data())
def test_a_planted_difference_stops_the_pass_or_is_named(record, is_swapped, data):
    changed, metric = with_a_difference(data.draw, record)
    with tempfile.TemporaryDirectory() as folder:
        pair = [stored(Store(folder), one) for one in (record, changed)]
        of_diff, of_replay = judgements(pair[::-1] if is_swapped else pair)
    assert of_diff.verdict == of_replay.verdict
    if of_diff.verdict in ("identical", "close"):
        assert metric in [one.metric for one in of_diff.unjudged]
        assert any(metric in names for names, _ in unjudged_rows(of_diff.unjudged))


DAMAGES = {
    "emptied": lambda content, place: b"",
    "cut": lambda content, place: content[: place % len(content)],
    "cut at a line": lambda content, place: content[
        : content.rfind(b"\n", 0, place % len(content)) + 1
    ],
    "zeroed": lambda content, place: content[: place % len(content)].ljust(len(content), b"\0"),
    "deleted": None,
}


@settings(max_examples=200)
@given(records(), st.sampled_from(sorted(DAMAGES)), st.integers(0, 1), st.integers(0), st.data())
def test_a_pair_passes_until_it_is_damaged_and_then_has_no_verdict(record, how, side, place, data):
    with tempfile.TemporaryDirectory() as folder:
        pair = [stored(Store(folder), record) for _ in range(2)]
        assert [(one.verdict, one.unjudged) for one in judgements(pair)] == [("identical", ())] * 2
        files = sorted(path for path in pair[side].iterdir() if path.suffix in (".jsonl", ".log"))
        file = data.draw(st.sampled_from(files))
        if DAMAGES[how]:
            file.write_bytes(DAMAGES[how](file.read_bytes(), place))
        else:
            file.unlink()
        for judgement in judgements(pair):
            assert judgement.verdict == "unverified"
            assert any(gap.kind == "damaged" and file.name in gap.why for gap in judgement.gaps)
