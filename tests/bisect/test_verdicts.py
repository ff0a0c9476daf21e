"""What counts as bad, and when there is no answer."""

import shutil
import signal

import pytest

from support import gpus
from support.project import SAMERUN, gap_text, kinds_and_names, wait_for
from support.searching import bisect, effect_of, record, train

TERMS = "import os\nA, B = (float(os.getenv(name, 0)) for name in 'AB')"


def two_runs(project, script, code=0, **variables):
    project.write({"train.py": script})
    record(project, "good")
    record(project, "bad", env=variables, code=code)


def names(answer):
    return [cause["name"] for cause in answer["causes"]]


def test_equal_results_need_no_trial_and_mistakes_are_named(project):
    two_runs(project, train(TERMS, "1 + A"), A=2)
    assert bisect(project, verdict="same", runs=("good", "good"))["trials"] == 0
    for arguments, message in {
        ("--threshold", "2"): "--threshold needs --metric",
        (
            "--metric",
            "loss",
            "--threshold",
            "5",
        ): "must lie between the values of loss: 1 in GOOD, and 3",
        ("--metric", "lsos"): "has no metric 'lsos'; it has: loss",
        ("--ignore-metric", "loss"): "there is no metric to compare",
        ("--secret", "key=x"): "no command has a secret of that name",
    }.items():
        assert message in project.samerun("bisect", "good", "bad", *arguments, code=2).stderr


def test_packs_are_compared_where_there_is_no_store_yet(project, tmp_path):
    two_runs(project, train(TERMS, "A"), B=1)
    project.write({"train.py": train(TERMS, "A + 0")})
    record(project, "edited")
    packs = [str(tmp_path / f"{name}.zip") for name in ("good", "edited")]
    for name, pack in zip(("good", "edited"), packs, strict=True):
        project.samerun("pack", name, "-o", pack)
    shutil.rmtree(project.store)
    bisect(project, "--yes", verdict="same", runs=packs)


def test_a_script_that_draws_from_the_systems_entropy_is_flaky(project):
    two_runs(project, train(TERMS, "A + int.from_bytes(os.urandom(6), 'big')"), A=1)
    answer = bisect(project, verdict="flaky")
    assert (answer["causes"], answer["trials"]) == ([], 2)


def test_a_result_that_matched_by_luck_is_flaky_too(project, tmp_path):
    """Its first four Trials behave."""
    loss = f"A + (len(os.listdir({str(project.store / 'runs')!r})) > 6)"
    script = f"{TERMS}\nfor step in range(12): print('step', step, 'loss', {loss})"
    two_runs(project, script, A=5)
    assert bisect(project, verdict="flaky")["causes"] == []


def test_a_run_whose_data_has_changed_is_not_reproduced_until_that_is_back(project, tmp_path):
    (data := tmp_path / "data.txt").write_text("1")
    two_runs(project, train(TERMS, f"A + float(open({str(data)!r}).read())"), A=1)
    data.write_text("2")
    answer = bisect(project, verdict="not-reproduced")
    assert answer["problem"].startswith("GOOD does not reproduce")
    assert (answer["causes"], kinds_and_names(answer["unrestored"])) == ([], [("input", str(data))])
    data.write_text("1")
    assert names(bisect(project)) == ["A"]


def test_trials_from_the_store_count_only_while_the_world_is_as_it_was(project, tmp_path):
    stray = tmp_path / "stray"
    two_runs(project, train(TERMS, f"A + os.path.exists({str(stray)!r})"), A=5, B=1)
    bisect(project, "--max-trials", "2", verdict="ambiguous")
    stray.touch()
    assert bisect(project, verdict="not-reproduced")["causes"] == []
    stray.unlink()
    assert names(bisect(project)) == ["A"]


def test_by_a_metric_a_change_that_moves_it_less_is_innocent(project):
    two_runs(project, train(TERMS, "10 - A - B"), A=3, B=1)
    (cause,) = bisect(project, "--metric", "loss")["causes"]
    assert (cause["name"], effect_of(cause)) == ("A", (10, 7))
    assert names(bisect(project, "--metric", "loss", "--threshold", "9.5")) == ["A", "B"]


def test_a_metric_that_turns_nan_is_bad(project):
    two_runs(project, train(TERMS, "A + B"), A=3, B="nan")
    (cause,) = bisect(project, "--metric", "loss")["causes"]
    assert (cause["name"], effect_of(cause)) == ("B", (0, "NaN"))


#: It differs from each run to the next, but is the same in each test.
NOISE = "(len(os.listdir({!r})) % 3 - 1) * 0.1"


@pytest.mark.parametrize(("effect", "verdict"), [(5, "found"), (0.01, "flaky")])
def test_a_noisy_metric_is_repeated_and_must_stand_clear_of_its_noise(project, effect, verdict):
    noise = NOISE.format(str(project.store / "runs"))
    two_runs(project, train(TERMS, f"A + B + {noise}"), A=effect, B=0.001)
    answer = bisect(project, "--metric", "loss", verdict=verdict)
    assert "loss varies by" in answer["stderr"]
    assert ("within the noise" in (answer["fix"] or "")) == (verdict == "flaky")
    assert names(answer) == ["A"] * (verdict == "found")


def test_if_bad_crashed_only_the_same_crash_is_bad(project):
    crashes = "if A and not B: raise OSError('other')\nif B: raise ValueError(f'at {os.getpid()}')"
    two_runs(project, f"{TERMS}\n{crashes}", code=1, A=1, B=1)
    answer = bisect(project, verdict="found")
    assert names(answer) == ["B"]
    assert "untestable (OSError: other)" in answer["stderr"]
    assert "ValueError: at " in project.samerun("bisect", "good", "bad").stdout


ENDLESS = f"""{TERMS}
import itertools, time
for step in itertools.count():
    print(f"step {{step}} loss {{1 + A}}", flush=True)
    time.sleep(0.01)
    if step == 10 + B and not os.getenv("UV_NO_SYNC"):  # Only a Trial has that.
        os.kill(os.getpid(), 9)
"""


def test_runs_that_were_cut_short_are_compared_as_far_as_both_came(project):
    project.write({"train.py": ENDLESS})
    record(project, "good", code=-9)
    record(project, "bad", env={"A": 1, "B": 5}, code=-9)
    answer = bisect(project)
    assert names(answer) == ["A"]
    assert "what follows step 11: a run was cut short there" in gap_text(answer)
    same = bisect(project, verdict="same", runs=("bad", "bad"))
    assert same["problem"].startswith("but only as far as both came")
    assert same["problem"].endswith("BAD was killed by signal 9")


def test_a_trial_is_stopped_as_soon_as_it_differs(project):
    script = train(TERMS, "A") + "import time\ntime.sleep(600 * (A and B and not os.getenv('C')))"
    two_runs(project, script, A=1, B=1, C=1)
    answer = bisect(project)
    assert names(answer) == ["A"]
    assert "GOOD + A, B: differs, stopped early" in answer["stderr"]


def test_a_mix_that_hangs_is_untestable(project):
    script = train(TERMS, "import time; time.sleep(600 * (A and not B))", "A")
    two_runs(project, script, A=1, B=1)
    answer = bisect(project, "--timeout", "6")
    assert (names(answer), kinds_and_names(answer["causes"][0]["needs"])) == (
        ["A"],
        [("variable", "B")],
    )
    assert "GOOD + A: untestable (it ran past its time limit)" in answer["stderr"]


def test_an_interrupted_search_goes_on(project):
    two_runs(project, train(TERMS, "A"), A=1)
    search = project.start(SAMERUN, "bisect", "good", "bad")
    wait_for(lambda: len(list(project.store.glob("results/bisect-*/*.json"))) >= 2)
    search.send_signal(signal.SIGINT)
    assert "Traceback" not in search.communicate()[1]
    answer = bisect(project)
    assert (names(answer), answer["cached"] >= 2) == (["A"], True)
    assert project.cached("trials") == []


def test_a_result_from_other_hardware_is_never_taken_for_a_cause(project, monkeypatch):
    """Once a Trial has been filed, the others find another driver, and that alters the loss."""
    filed = project.store / "results"
    version = f'access("{filed}", F_OK) ? "550.54" : "560.1"'
    monkeypatch.setattr(gpus, "FAKE_NVML", gpus.FAKE_NVML.replace('getenv("FAKE_DRIVER")', version))
    gpus.install_fake_driver(project)
    two_runs(project, train(TERMS, f"A or int(os.path.exists('{filed}'))"), A=1, B=1)
    answer = bisect(project, verdict="not-reproduced")
    assert (answer["causes"], answer["trials"]) == ([], 4)
    assert "Fake H100, NVLink, driver 560.1, where no trial has given GOOD's result" in gap_text(
        answer
    )
