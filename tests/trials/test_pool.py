"""The pool, with the local executor."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from samerun.model.progress import Progress
from samerun.model.resources import ExecutorSettings, Resources
from samerun.probes.process import liveness
from samerun.runs.open import open_run, read_run
from samerun.trials.pool import Pool
from samerun.workflows.replay import ReplayOptions, plan_replay
from support.clusters import at_work
from support.project import wait_for

SLEEPS = "import os, time\nprint('loss = 1')\ntime.sleep(float(os.environ.get('SLEEP', 0)))"


class Listener(Progress):
    def __init__(self):
        self.warnings = []

    def warn(self, message):
        self.warnings.append(message)


@pytest.fixture
def trial(project, monkeypatch):
    """Gives the Trial of a script that sleeps for so long."""
    project.record(SLEEPS)
    monkeypatch.chdir(project.path)
    planned = plan_replay(open_run("last"), ReplayOptions())
    return lambda seconds, **resources: planned._replace(
        variables={"SLEEP": str(seconds)}, resources=Resources(**resources)
    )


def never(*_):
    return False


def test_tasks_that_do_not_fit_side_by_side_take_turns(trial):
    whole = trial(0.3, cpus=len(os.sched_getaffinity(0)))
    with Pool(ExecutorSettings(), Listener()) as pool:
        outcomes = dict(pool.run_all([whole, whole], never))
    first, second = (read_run(outcomes[index].folder).run.last for index in (0, 1))
    assert first.ending.time < second.started


def test_a_trial_is_stopped_at_its_time_limit_and_not_tried_again(trial):
    with Pool(ExecutorSettings(), listener := Listener()) as pool:
        outcome = pool.run(trial(600, time_limit_s=0.5))
    assert outcome.is_timed_out
    assert read_run(outcome.folder).run.last.ending.status != "running"
    assert listener.warnings == []


@pytest.mark.parametrize("victim", ["samerun-worker", "samerun-launch"])
def test_a_trial_whose_worker_or_launcher_is_killed_is_lost_and_leaves_nothing(
    trial, project, victim
):
    def kill(_):
        if at_work(project, "train.py"):
            for pid in at_work(project, victim):
                os.kill(pid, signal.SIGKILL)

    with Pool(ExecutorSettings(retries=1), listener := Listener()) as pool:
        outcome = pool.run(trial(600), kill)
    assert outcome.problem.startswith("its worker was lost 2 times")
    assert len(listener.warnings) == 1
    wait_for(lambda: not at_work(project))
    assert len(project.files("run.json")) == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_worker_that_is_lost_as_soon_as_it_has_begun_its_run_leaves_none(
    trial, project, monkeypatch, number
):
    monkeypatch.setattr(
        "samerun.trials.worker.main.new_attempt", lambda _: signal.raise_signal(number)
    )
    with Pool(ExecutorSettings(retries=0), Listener()) as pool:
        assert pool.run(trial(0)).problem.startswith("its worker was lost once")
    assert len(project.files("run.json")) == 1


def test_trials_that_nobody_follows_any_more_are_cancelled(trial, project):
    with Pool(ExecutorSettings(), Listener()) as pool:
        next(pool.run_all([trial(0), trial(600, cpus=0)], never))
        assert pool.run(trial(0)).folder
        assert liveness.descendants(os.getpid()).keys().isdisjoint(at_work(project))
    assert len(project.files("run.json")) == 3


def test_an_environment_is_held_only_by_the_trials_under_way(trial):
    with Pool(ExecutorSettings(jobs=1), Listener()) as pool:
        jobs = [trial(0)._replace(runs=False)] * 4
        open_files = [len(os.listdir("/proc/self/fd")) for _ in pool.run_all(jobs, never)]
    assert len(set(open_files)) == 1


def test_a_trial_that_has_finished_outlives_a_cancellation(trial, monkeypatch):
    monkeypatch.setattr("samerun.trials.cache.put", lambda *_: signal.raise_signal(signal.SIGTERM))
    with Pool(ExecutorSettings(retries=0), Listener()) as pool:
        outcome = pool.run(trial(0), never)
    assert outcome.problem is None
    assert read_run(outcome.folder).run.last.ending.status == "finished"


def test_a_trials_processes_have_no_file_of_the_pools_and_no_hidden_variable(trial, project):
    def look(_):
        if not at_work(project, "train.py"):
            return False
        for process in (Path(f"/proc/{pid}") for pid in at_work(project)):
            with contextlib.suppress(FileNotFoundError):
                seen.update(map(os.readlink, (process / "fd").iterdir()))
                seen.update((process / "environ").read_text().split("\0"))
        return True

    path = f"PATH={os.environ['PATH']}"
    with (project / "held").open("w") as held, Pool(ExecutorSettings(), Listener()) as pool:
        seen = set()
        pool.run(trial(600), look)
        assert held.name not in seen
        seen = set()
        pool.run(trial(600)._replace(hidden_variables=("PATH",)), look)
    assert any(name.endswith("worker.log") for name in seen)
    assert path not in seen
