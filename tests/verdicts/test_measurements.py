"""Which metrics are taken for timings, and on what evidence."""

import textwrap

import pytest

from samerun.analysis.results.clock_flow import ClockFlow
from support.searching import bisect, blamed
from support.suites import compare


@pytest.mark.parametrize(
    ("code", "metric", "is_measured"),
    [
        ('log({"step_time": time.time() - began})', "step_time", True),
        (
            't = perf_counter(); dt = t - t0; print(f"loss {x} time {dt * 1000:.2f}ms")',
            "time",
            True,
        ),
        ('w.add_scalar("charts/SPS", int(step / (time.time() - t0)), step)', "charts/SPS#2", True),
        ("def mfu(n, dt): return n / dt\nx = mfu(1, time.time())\nlog(dict(mfu=x))", "mfu", True),
        (
            'meter.update(time.time() - t)\nlogs[f"{split}/batch_time"] = meter.avg',
            "a/batch_time",
            True,
        ),
        ('def report(s): log({"speed": s})\nreport(n / timer.elapsed())', "speed", True),
        ('log({"mem": torch.cuda.max_memory_allocated()})', "mem", True),
        ('info("%d took %.1f", step, time.monotonic() - t)', "took", True),
        ('t = time.time(); log({"step_time": t, "survival_time": steps})', "survival_time", False),
        ('random.seed(time.time()); log({"eta": random.random()})', "eta", False),
        ('self.log("dt", time.time()); self.log("speed", self.velocity)', "speed", False),
        (
            '"""The duration."""\nadd("--x", help="duration")\nlog(library.stats())',
            "duration",
            None,
        ),
    ],
)
def test_the_code_shows_whether_a_metric_comes_from_a_clock(code, metric, is_measured):
    flow = ClockFlow([textwrap.dedent(f"import random, time\n{code}").encode()])
    assert flow.is_measured(metric) is is_measured


TIMED = """
    import sys, time, samerun
    from settings import SURVIVAL
    began = time.perf_counter()
    for step in range(12):
        seconds = time.perf_counter() - began
        values = {"loss": 1 / (step + 1) + int(sys.argv[1]), "step_time": seconds}
        samerun.log({**values, "survival_time": SURVIVAL(step) + int(sys.argv[1]) / 1000}, step)
"""


def unjudged(answer):
    return [(one["metric"], one["why"]) for one in answer["unjudged"]]


def test_a_timing_is_set_aside_and_a_score_that_is_named_like_one_is_not(api):
    suite = '[experiments.e]\ncommand = "python train.py {seed}"\nseeds = [0, 1]\n'
    suite += 'metrics.survival_time = { better = "higher" }\n'
    api.commit(files={"train.py": TIMED, "settings.py": "SURVIVAL = float", "samerun.toml": suite})
    api.record(None, "0", flags=["--name", "good"])
    api.write({"settings.py": "SURVIVAL = lambda step: float(step)"}).record(None, "0")
    answer = api.json("diff")
    assert (answer["verdict"], unjudged(answer)) == ("identical", [("step_time", "measurement")])
    assert "Differs, and was not judged\n  step_time: " in api.samerun("diff").stdout
    assert api.json("diff", "--judge-metric", "step_*")["divergence"]["metric"] == "step_time"
    assert unjudged(api.replay("good", "--current-env")) == [("step_time", "measurement")]

    api.write({"settings.py": "SURVIVAL = lambda step: 50 if step < 11 else 2"})
    api.record(None, "0", flags=["--name", "bad"])
    assert api.json("diff", "good", "bad")["divergence"]["metric"] == "survival_time"
    assert blamed(bisect(api, "--current-env")) == [("project/settings.py", None)]
    (result,) = compare(api, "--current-env", verdict="worse")["results"]
    assert result["candidate"] == pytest.approx(2.0005)


def test_where_the_code_does_not_tell_a_repeat_does(api):
    api.outside.write({"names": "step_time eta"})
    script = f"""
        import os, sys, samerun
        names = open("{api.outside / "names"}").read().split()
        samerun.log(dict(zip(["loss", *names], [1, os.getpid(), len(sys.argv[1])])))
    """
    for name, word in (("good", "a"), ("harmless", "b"), ("bad", "cc")):
        api.record(script, word, flags=["--name", name])
    answer = api.json("diff", "good", "harmless", "--exit-code", code=1)
    assert (answer["verdict"], unjudged(answer)) == ("unverified", [("step_time", "undecided")])

    assert bisect(api, "--current-env", runs=("good", "harmless"), verdict="same")["trials"] == 2
    assert api.json("diff", "good", "harmless")["verdict"] == "identical"
    answer = api.json("diff", "good", "bad")
    assert (answer["divergence"]["metric"], unjudged(answer)) == (
        "eta",
        [("step_time", "measurement")],
    )
