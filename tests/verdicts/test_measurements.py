"""Which metrics are taken for timings, and on what evidence."""

import textwrap

import pytest

from samerun.analysis.results.timings.data_flow import ClockFlow
from support.environments import TESTS_OWN
from support.project import unjudged
from support.searching import bisect, blamed
from support.suites import compare

METER = """
class Other:
    def __init__(self, began): self.began = began
class Meter:
    def __init__(self): self.began, self.count = time.time(), 3
    def report(self, writer, prefix):
        t = self.took()
        writer.add_scalar(prefix + "/fwd", self.words / t)
    def took(self): return """
TWO = "def run():\n    t = time.time()\n    "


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
        ('from time import perf_counter as pc\nlog({"dt": n / (pc() - t)})', "dt", True),
        ('tick = time.monotonic\nlog({"dt": n / tick()})', "dt", True),
        (f"{TWO}return 9, t\nspeed, took = run()\nlog(dict(speed=speed))", "speed", False),
        (f"{TWO}return 9, t\nspeed, took = run()\nlog(dict(took=took))", "took", True),
        (f"{TWO}return dict(a=9, b=t)\nr = run()\nlog(dict(dt=r['a']))", "dt", False),
        (f"{TWO}return dict(a=9, b=t)\nr = run()\nlog(dict(dt=r.get('b')))", "dt", True),
        (f"{TWO}return dict(a=9, b=t)\nr = run()\nlog(dict(dt=r[key]))", "dt", True),
        ('r["t"] = time.time(); r["n"] = 9; log({"speed": r["n"]})', "speed", False),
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
    assert flow.has_a_clock_in(metric) is bool(is_measured)


@pytest.mark.parametrize(
    ("code", "is_plain"),
    [
        ('t = time.time(); d = time.time() - t; log({"fwd": round(1000 * d)})', True),
        ('from time import monotonic as m\ns = 0\ns += m() - m()\nlog({"fwd": 1 / s})', True),
        ('log({"fwd": reward - 0.01 * time.time()})', False),
        ('log({"fwd": 0.9 + time.time()})', False),
        ('n = 3; log({"fwd": n / time.time()})', True),
        ('d = time.time() - time.time(); r = n / (d + 1e-5); log({"fwd": int(r)})', True),
        ('d = time.time(); log({"fwd": hits / (d + misses)})', False),
        ('d = time.time(); log({"fwd": 1 - hits / d})', False),
        ('def a(): t = time.time()\ndef b(): t = len(x); log({"fwd": hits / t})', False),
        ('def a(): t = len(x)\ndef b(): t = time.time(); log({"fwd": hits / t})', True),
        ('def a(): global t; t = n\ndef b(): global t; t = time.time(); log({"fwd": t})', False),
        (f"{METER}time.time() - self.began", True),
        (f"{METER}self.count", False),
        (f"{METER}self.took()", False),
        ('d = time.time()\ndef f(d): log({"fwd": d})', False),
        ('d = time.time(); d = score(); log({"fwd": d})', False),
        ('d = 0; d = 2 * d; log({"fwd": d})', False),
        ('log({"fwd": simulation.time()})', False),
        ('print("fwd", time.time()); log({"fwd": score})', False),
        ('print("fwd took", time.time()); log(scores)', False),
    ],
)
def test_only_a_bare_reading_or_a_rate_is_a_timing_whatever_its_name(code, is_plain):
    flow = ClockFlow([f"import time\n{code}".encode()])
    assert flow.is_plainly_measured("fwd") is flow.is_plainly_measured("train/fwd") is is_plain


@pytest.mark.parametrize(("start", "has_one"), [("time.time()", True), ("len(data)", False)])
def test_a_clock_is_followed_through_any_chain_or_cycle_of_assignments(start, has_one):
    chain = [f"v{n + 1} = v{n} + v{n + 2}" for n in reversed(range(50))]
    lines = ["import time; t = time.time()", *chain, f"v0 = {start}", "log({'pace': v50})"]
    assert ClockFlow(["\n".join(lines).encode()]).has_a_clock_in("pace") == has_one


METERS = """
class Meter:
    def update(self, value): self.avg = value
waits, hits = Meter(), Meter()
waits.update(time.time()), hits.update(score)
"""
BOTH = "def run():\n    start = time.time()\n    return "


@pytest.mark.parametrize(
    ("code", "is_measured"),
    [
        (f"{METERS}print('x', waits.avg)", True),
        (f"{METERS}print('x', hits.avg)", False),
        (f"{BOTH}start\ndef rank():\n    start = 0\n    return start\nprint('x', rank())", False),
        (f"{BOTH}9, start\na, b = run()\nprint('x', b)", True),
        (f"{BOTH}dict(a=9, b=start)\nprint('x', run().get('b'))", True),
        ("r = {}; r['b'] = time.time(); print('x', np.mean([r['b']]))", True),
        ("model = Model(folder=str(time.time()))\nprint('x', model.score(data))", False),
        ("class T:\n    def stop(self): self.v = time.time()\nprint('x', t.v)", True),
        ("out = datetime.now().strftime('%d')\nprint('x', scores[out])", False),
        ("batch = data.pin_memory()\nprint('x', batch.mean())", False),
        ("def show(n, v): print('x', v)\nshow(1, time.time())", True),
        ("def show(v, t): print('x', v)\nshow(1, time.time())\nv = time.time()", False),
        ("class L:\n    def show(self, v): print('x', v)\nlog.show(v=time.time())", True),
        ("class M:\n    def per(self, v): return 9 / v\nprint('x', m.per(time.time()))", True),
        ("print(f'x_{k}', score, 't', time.time())", False),
        ("print(library.stats())", None),
    ],
)
def test_a_plain_name_needs_a_clock_that_goes_straight_into_it(code, is_measured):
    flow = ClockFlow([f"import time\n{code}".encode()])
    assert flow.is_likely_measured("x_3" if "{k}" in code else "x") is is_measured


TIMED = """
    import sys, time, samerun
    from settings import SURVIVAL
    began = time.perf_counter()
    for step in range(12):
        seconds = time.perf_counter() - began
        values = {"loss": 1 / (step + 1) + int(sys.argv[1]), "step_time": seconds}
        samerun.log({**values, "survival_time": SURVIVAL(step) + int(sys.argv[1]) / 1000}, step)
"""


def test_a_timing_is_set_aside_and_a_score_that_is_named_like_one_is_not(api):
    suite = '[experiments.e]\ncommand = "python train.py {seed}"\nseeds = [0, 1]\n'
    suite += 'metrics.survival_time = { better = "higher" }\n'
    api.commit(files={"train.py": TIMED, "settings.py": "SURVIVAL = float", "samerun.toml": suite})
    api.record(None, "0", flags=["--name", "good"])
    api.write({"settings.py": "SURVIVAL = lambda step: float(step)"}).record(None, "0")
    answer = api.json("diff")
    assert (answer["verdict"], unjudged(answer)) == ("identical", [("step_time", "measurement")])
    assert "Differs, and was not judged\n  step_time (" in api.samerun("diff").stdout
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


def test_a_plain_name_is_set_aside_on_direct_evidence_and_else_gets_advice(api):
    script = """
        import time, samerun
        n, began = 32, time.perf_counter()
        samerun.log({"loss": 1, "data_wait": time.perf_counter(), "pace": n - began})
    """
    api.record(script), api.record(script)
    answer = api.json("diff")
    assert (answer["divergence"]["metric"], unjudged(answer)) == (
        "pace",
        [("data_wait", "measurement")],
    )
    assert any(gap["why"].endswith("--ignore-metric pace") for gap in answer["gaps"])


@pytest.mark.parametrize(
    ("more", "verdict", "why"),
    [("", "unverified", "undecided"), ("value += 0 * time.time()", "identical", "measurement")],
    ids=["a variable's name alone", "a clock"],
)
def test_an_exact_repeat_overrules_a_guess_from_the_code(api, more, verdict, why):
    script = f"""
        import sys, time, samerun
        def wait(): value = time.time()
        def play():
            value = float(sys.argv[1])
            {more}
            samerun.log({{"loss": 1, "survival_time": value}})
        play()
    """
    api.record(script, "200", flags=["--name", "good"])
    api.record(script, "20", flags=["--name", "bad"])
    answer = api.json("diff")
    assert (answer["verdict"], unjudged(answer)) == (verdict, [("survival_time", why)])
    api.record(script, "200")
    assert api.json("diff", "good", "bad")["divergence"]["metric"] == "survival_time"


def test_a_printed_setting_is_no_metric(project):
    script = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--loss-alpha", type=float)
        parser.add_argument("--aux-loss", type=float, default=0.4)
        print(parser.parse_args())
    """
    project.record(script, "--loss-alpha=0.5")
    assert project.record(script, "--loss-alpha=0.5")["metrics"] == {}
    assert project.json("diff")["verdict"] == "unverified"
    assert project.json("diff", "--scrape", "loss_alpha")["verdict"] == "identical"
    script += "    print('step 1 aux_loss 0.4')"
    project.record(script, "--loss-alpha=0.5")
    assert list(project.record(script, "--loss-alpha=0.7")["metrics"]) == ["aux_loss"]
    assert project.json("diff")["verdict"] == "identical"


def test_a_result_that_is_also_one_of_the_scripts_constants_is_a_metric(project):
    shown = project.record("test_acc = 0.0\ntest_acc = float('0.9')\nprint(f'{test_acc=}')")
    assert list(shown["metrics"]) == ["test_acc"]


def test_what_profilers_print_does_not_make_equal_runs_differ(project):
    script = """
        import time, torch
        torch.manual_seed(0)
        model = torch.nn.Linear(3, 3)
        with torch.profiler.profile() as profile:
            loss = torch.nn.functional.cross_entropy(model(torch.ones(1, 3)), torch.tensor([0]))
        print(profile.key_averages().table())
        print("Profile:")
        for name in ["losses"]: print(f"{name}: {time.time() % 100:.6f}")
        print(f"step 1 loss {loss.item()}")
    """
    project.activate(TESTS_OWN)
    project.record(script)
    assert set(project.record(script)["metrics"]) == {"loss", "profile/losses"}
    answer = project.json("diff")
    assert answer["verdict"] == "identical"
    assert unjudged(answer) == [("profile/losses", "measurement")]


def test_scores_that_workers_print_are_equal_in_any_order_and_those_of_a_loop_are_not(project):
    start = """
        import multiprocessing, sys
        def fold(accuracy): print("accuracy", accuracy, flush=True)
    """
    in_workers = (
        "    with multiprocessing.get_context('fork').Pool(1) as pool: pool.map(fold, sys.argv[1:])"
    )
    for script, scores, verdict in (
        (start + in_workers, ("0.6", "0.5"), "identical"),
        (start + in_workers, ("0.6", "0.6"), "diverged"),
        (start + "    list(map(fold, sys.argv[1:]))", ("0.6", "0.5"), "diverged"),
    ):
        project.record(script, "0.5", "0.6"), project.record(script, *scores)
        assert project.json("diff")["verdict"] == verdict
