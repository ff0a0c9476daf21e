"""`kill -9`, at any moment of any work on the store, loses nothing."""

import collections
import contextlib
import os
import random
import shutil
import signal
import subprocess
import time

import pytest

import samerun
from samerun.store.pack import open_pack
from support.environments import wheel
from support.extent import IS_FULL
from support.project import SAMERUN, is_alive, wait_for
from support.stores import sound_runs
from support.tripwire import Tripwire

#: It tells the test its process id, and then of each `log` call that has returned.
TRAIN = """
    import os, sys, samerun
    told = os.open("../told", os.O_WRONLY | os.O_APPEND)
    os.write(told, b"%d\\n" % os.getpid())
    run = samerun.start()
    for step in range(int(sys.argv[1])):
        run.log({"loss": step / 7}, step)
        os.write(told, b".")
        if step % 100 == 0:
            print("at", step, flush=True)
    open("model.bin", "w").write("weights")
"""


class Training:
    """One go at `TRAIN` in an empty store."""

    def __init__(self, project, command, steps, env=None):
        shutil.rmtree(project.store, ignore_errors=True)
        self._project, self._told = project, project.outside / "told"
        self._told.write_text("")
        self.process = project.write({"train.py": TRAIN}).start(*command, steps, env=env)

    def _script(self):
        return int(self._told.read_text().partition("\n")[0] or 0)

    def kill(self, victim):
        pid = {"script": self._script() or self.process.pid, "group": -self.process.pid}
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid.get(victim, self.process.pid), signal.SIGKILL)

    def checked(self):
        """The run's status and how many calls returned, once all of those are seen to be stored."""
        self.process.communicate(timeout=90)
        wait_for(lambda: not (script := self._script()) or not is_alive(script))
        returned, runs = self._told.read_text().count("."), sound_runs(self._project.store)
        if returned:
            (run,) = runs
            assert run.metric("loss")[:returned] == [(step, step / 7) for step in range(returned)]
        return runs[0].status if runs else "not begun", returned


def summary(outcomes):
    statuses = collections.Counter(status for status, _ in outcomes).most_common()
    calls = sum(returned for _, returned in outcomes)
    return f"All {calls:,} returned `log` calls kept; " + ", ".join(f"{n} {s}" for s, n in statuses)


def test_a_kill_at_a_random_moment_loses_no_returned_log_call(api, train, figure):
    steps, kills = (20_000, 200) if IS_FULL else (5_000, 4)
    rng, outcomes, span_s = random.Random(0), [], None
    while len(outcomes) < kills:
        training = Training(api, train, steps)
        wait_for(api.store.exists)
        began = time.monotonic()
        try:
            training.process.wait(span_s and rng.uniform(0, span_s))
            span_s = time.monotonic() - began
        except subprocess.TimeoutExpired:
            training.kill(rng.choice(["script", "samerun", "group"]))
        outcome = training.checked()
        if training.process.returncode == -signal.SIGKILL:
            outcomes.append(outcome)
        else:
            assert outcome == ("finished", steps)
    figure("A kill at a random moment of recording", kills, summary(outcomes))


def test_a_kill_at_any_step_of_recording_leaves_a_store_that_goes_on(api, train, figure):
    wire, outcomes = Tripwire(api, "kill", api.store), []
    assert Training(api, train, 3, wire.at(0)).checked() == ("finished", 3)
    for step in wire.steps(4):
        (api / "model.bin").unlink(missing_ok=True)
        training = Training(api, train, 3, wire.at(step))
        outcome = training.checked()
        outcomes += [outcome] * (training.process.returncode == -signal.SIGKILL)
        api.call(*train, 1)
        assert sound_runs(api.store)[0].metric("loss") == [(0, 0)]
        assert "samerun" not in api.git("status", "--short")
    assert outcomes
    figure("A kill at each step of recording", len(outcomes), summary(outcomes))


def test_a_command_that_is_told_to_stop_may_take_long_to_save(project, figure):
    script = """
        import signal, sys, time
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        print("ready", flush=True)
        signal.sigwait([signal.SIGTERM])
        time.sleep(float(sys.argv[1]))
        print("saved")
    """
    saving_s = 40 if IS_FULL else 0.5
    running = project.write({"train.py": script}).start(
        SAMERUN, "run", "python", "train.py", saving_s
    )
    running.stdout.readline()
    running.terminate()
    assert (running.communicate()[0], running.returncode) == ("saved\n", 0)
    assert project.show()["status"] == "finished"
    figure("SIGTERM, and the command needs 40 s to save", 1, "It saves, and ends with its own code")


@pytest.fixture
def history(project):
    """Three runs, each with a file of its own. It gives their ids."""
    for number in range(3):
        project.write({"own.txt": f"of run {number}", "train.py": "print('loss', 1)"}).run()
    return [run.id for run in sound_runs(project.store)]


def after_each_kill(project, place, *arguments):
    """Kill a command at each step of its work on `place`, from the same state each time."""
    wire, saved = Tripwire(project, "kill", place), shutil.copytree(place, f"{place}.saved")
    project.samerun(*arguments, env=wire.at(0))
    for step in wire.steps(3):
        shutil.rmtree(place)
        shutil.copytree(saved, place)
        project.samerun(*arguments, env=wire.at(step), code=-signal.SIGKILL)
        yield


def pruned(project):
    """The names of the store's files, after all that no run needs is gone."""
    project.samerun("prune", "--yes", "--spare-hours", 0)
    return {
        str(path.relative_to(project.store)) for path in project.store.rglob("*") if path.is_file()
    }


def test_a_killed_rm_removes_each_run_whole_or_not_at_all(project, history, figure):
    before, kills = {run.id: run.to_dict() for run in sound_runs(project.store)}, 0
    for _ in after_each_kill(project, project.store, "rm", "--yes", *history[1:]):
        left = {run.id: run.to_dict() for run in sound_runs(project.store)}
        assert history[0] in left
        assert left == {run: before[run] for run in left}
        assert {name.split("/")[1] for name in pruned(project) if "runs/" in name} == {*left}
        kills += 1
    figure("A kill at each step of `rm`", kills, "Each run whole or gone; `prune` clears the rest")


def test_a_killed_prune_removes_nothing_that_is_needed(project, history, figure):
    project.samerun("rm", "--yes", *history[1:])
    before, finished = [run.to_dict() for run in sound_runs(project.store)], []
    for _ in after_each_kill(project, project.store, "prune", "--yes", "--spare-hours", 0):
        assert [run.to_dict() for run in sound_runs(project.store)] == before
        finished.append(pruned(project))
    assert all(files == finished[0] for files in finished)
    assert not any(name.endswith(".removed") for name in finished[0])
    figure(
        "A kill at each step of `prune`", len(finished), "Every run whole; the next one finishes"
    )


def test_a_killed_pack_leaves_the_earlier_pack_or_the_new_one(project, history, figure):
    path, kills = project.outside.write({"packs/.keep": ""}) / "packs/run.zip", 0
    project.samerun("pack", history[1], "-o", path)
    for _ in after_each_kill(project, path.parent, "pack", history[0], "-o", path):
        assert samerun.load(path).id in history[:2]
        assert samerun.load(path).metric("loss") == [(0, 1)]
        kills += 1
    figure("A kill at each step of `pack`", kills, "The file holds the earlier pack or the new one")


def test_a_pack_whose_opening_was_killed_opens_whole(project, history, figure):
    project.samerun("pack", "-o", path := project.outside / "run.zip")
    (shelf := project.outside / "cache/packs").mkdir()
    kills = 0
    for _ in after_each_kill(project, shelf, "show", path):
        (run,) = sound_runs(os.path.dirname(os.path.dirname(open_pack(str(path)))))
        assert (run.id, run.metric("loss")) == (history[0], [(0, 1)])
        kills += 1
    figure("A kill at each step of opening a pack", kills, "It opens whole the next time")


def test_a_replay_after_one_that_was_killed_is_identical(project, environment, figure):
    index = project.use_index(project.outside / "index")
    parts = {f"term/part{number}.py": f"VALUE = {number}\n" for number in range(200)}
    wheel(index, "term", "1", {**parts, "term/__init__.py": ""})
    environment.install("-f", index, "term")
    project.activate(environment)
    run = project.record(
        "print('loss', sum(__import__(f'term.part{n}', fromlist=['']).VALUE for n in range(200)))"
    )["id"]
    rng, kills, half_built = random.Random(0), 30 if IS_FULL else 1, 0
    for _ in range(kills):
        shutil.rmtree(project.outside / "cache")
        replay = project.start(SAMERUN, "replay", run)
        wait_for(lambda: project.cached("environments"))
        time.sleep(rng.uniform(0, 0.3))
        os.killpg(replay.pid, signal.SIGKILL)
        replay.communicate()
        half_built += not (project.cached("environments")[0] / "complete.json").exists()
        assert project.replay(run)["unrestored"] == []
        assert sound_runs(project.store)[-1].metric("loss") == [(0, 19_900)]
    seen = f"The next replay is identical; {half_built} left an environment half built"
    figure("A kill early in a replay", kills, seen)
