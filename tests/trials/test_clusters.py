"""Trials on a real Ray and a real Slurm."""

import json
import os
import signal
import subprocess
import sys

import pytest

from samerun.probes.process import liveness
from support import searching, suites
from support.clusters import at_work, held_by_a_debugger, start_samerun
from support.environments import wheel
from support.project import SAMERUN, wait_for

#: It stops halfway for as long as the file `hold` lies beside the project.
TRAIN = """
    import os, random, sys, time
    for step in range(4):
        print(f"step={step} loss={random.random()}")
        while step == 1 and os.path.exists(os.environ["HOLD"]):
            time.sleep(0.05)
    sys.exit(os.path.exists(os.environ["HOLD"] + "-fail") and "out of luck")
"""


@pytest.fixture
def recorded(project):
    project.variables.update(HOLD=project.outside / "hold", OMP_NUM_THREADS="1")
    project.write({"train.py": TRAIN}).run(flags=("--name", "baseline"))
    return project


@pytest.fixture(params=["ray", "slurm"])
def either(request, recorded, clusters):
    return clusters(request.param).join(recorded)


@pytest.fixture
def ray(recorded, clusters):
    return clusters("ray").join(recorded)


@pytest.fixture
def slurm(recorded, clusters):
    return clusters("slurm").join(recorded)


def trials(project):
    return [run for run in project.json("ls", "--trials")["runs"] if run["parent"]]


def queue(project):
    return project.call("squeue", "--noheader", "--array", "--format=%i").stdout.split()


def halfway(project, *options, **more):
    """Start a replay, and return once its script is being held."""
    (project.outside / "hold").touch()
    started = start_samerun(project, "replay", "--json", *options, **more)
    wait_for(lambda: project.log().count(b"step=1") == 2)
    return started


def finish(project, process, code=0):
    (project.outside / "hold").unlink()
    stdout, stderr = process.communicate(timeout=90)
    assert process.returncode == code, stdout + stderr
    return json.loads(stdout or "{}"), stderr


def refusal(project, *options, **more):
    done = project.samerun("replay", *project.executor, *options, code=2, **more)
    assert "Traceback" not in done.stderr
    return done.stderr


def worker_of(project):
    """Its launcher is a fork of it, and so has the same command."""
    (worker,) = {*at_work(project, "trials.worker.main")} - {*at_work(project, "samerun-launch")}
    return worker


def kill_the_engines_process(project):
    worker = worker_of(project)
    os.kill(liveness.parent_of(worker), signal.SIGKILL)
    wait_for(lambda: worker not in at_work(project))  # Or its Trial might yet finish.


def test_a_replay_runs_on_a_node_and_is_identical(either):
    variables = {"CUDA_VISIBLE_DEVICES": "7", "SLURM_JOB_ID": "4711", "SBATCH_EXPORT": "NONE"}
    run = either.show(either.replay(*either.executor, env=variables)["run"])
    assert run["machine"]["host"] in ("a", "b", "node")
    assert run["variables"]["OMP_NUM_THREADS"] == "1"
    assert "CUDA_VISIBLE_DEVICES" not in run["variables"]
    assert either.cached("trials") == at_work(either) == []


def test_a_trial_gets_the_gpu_that_it_was_allotted(either):
    option = "num_gpus=1" if "ray" in either.executor else "gres=gpu:1"
    replay = either.replay(
        *either.executor, "--executor-option", option, env={"CUDA_VISIBLE_DEVICES": "7"}
    )
    assert either.show(replay["run"])["variables"]["CUDA_VISIBLE_DEVICES"] == "0"


def test_a_secret_reaches_the_trial_and_no_file(either):
    key, token = "sk-0f9e8d7c6b5a43210f9e", "hf_aBcDeFgHiJkLmNoPqRsTuVwXyZ012345"
    script = "import os, sys\nprint('length =', len(sys.argv[2] + os.environ['HF_TOKEN']))\n"
    either.variables["HF_TOKEN"] = token
    for folder in either.files("output.log"):
        folder.unlink()
    either.record(script + TRAIN.replace("\n    ", "\n"), "--api-key", key)
    process, _ = halfway(either, "--secret", f"api-key={key}")
    stored = either.stored()
    assert finish(either, process)[0]["verdict"] == "identical"
    assert either.log().count(f"length = {len(key + token)}".encode()) == 2
    assert key.encode() not in stored
    assert token.encode() not in stored


def test_a_lost_worker_is_tried_again_and_leaves_no_run(either):
    process, _ = halfway(either)
    (script,) = at_work(either, "train.py")
    kill_the_engines_process(either)
    wait_for(lambda: script not in at_work(either))
    answer, stderr = finish(either, process)
    assert answer["verdict"] == "identical"
    assert "replay baseline lost its worker" in stderr
    assert "retry 1 of 2" in stderr
    assert [run["id"] for run in trials(either)] == [answer["run"]]


def test_retries_run_out(ray):
    process, _ = halfway(ray, "--retries", "0")
    kill_the_engines_process(ray)
    process.wait(60)
    answer, _ = finish(ray, process, code=3)
    assert answer["problem"].startswith("its worker was lost once")
    assert trials(ray) == []
    wait_for(lambda: not at_work(ray))


def test_a_script_that_fails_is_not_tried_again(either):
    (either.outside / "hold-fail").touch()
    assert "out of luck" in either.replay(*either.executor, verdict="failed")["log"]
    assert [run["status"] for run in trials(either)] == ["failed"]


def test_steps_stop_a_trial_on_its_node(either):
    (either.outside / "hold").touch()
    assert either.replay(*either.executor, "--steps", "1")["stopped"]


def test_ctrl_c_leaves_no_process_no_run_and_no_folder(either):
    process, pid = halfway(either)
    worker = worker_of(either)
    with held_by_a_debugger(worker):  # However long it takes to clean up, it is waited for.
        os.kill(pid, signal.SIGINT)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(3)
    assert process.wait(60) == -signal.SIGINT
    assert at_work(either) == trials(either) == either.cached("trials") == []


@pytest.mark.parametrize("engine", ["slurm", "old-slurm"])
def test_the_next_command_cancels_the_jobs_of_a_killed_samerun_and_no_other(
    recorded, clusters, engine
):
    slurm = clusters(engine).join(recorded)
    later = ("replay", "--executor-option", "begin=now+1hour")
    alive, alives_pid = start_samerun(slurm, *later)
    wait_for(lambda: queue(slurm))
    (waiting,) = queue(slurm)
    killed, pid = halfway(slurm)
    (left,) = set(queue(slurm)) - {waiting}
    os.kill(pid, signal.SIGKILL)
    killed.wait()
    said = slurm.samerun("replay", "baseline", "--steps", "1", *slurm.executor).stderr
    assert f"cancelling Slurm job {left}, which a killed samerun left" in said
    wait_for(lambda: queue(slurm) == [waiting] and not at_work(slurm, "train.py"))
    os.kill(alives_pid, signal.SIGINT)
    alive.wait(60)
    assert queue(slurm) == []


def test_ray_ends_the_trials_of_a_samerun_that_was_killed(ray):
    _, pid = halfway(ray)
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not at_work(ray))


@pytest.mark.parametrize(
    ("engine", "what"),
    [("ray", "cache"), ("ray", "store"), ("slurm", "store"), ("old-slurm", "cache")],
)
def test_a_node_that_cannot_see_a_folder_says_so_at_once(recorded, clusters, engine, what):
    either = clusters(engine).join(recorded)
    folder = f"{either.variables['UNSHARED']}/{either.outside.path.name}"
    variable = {"cache": "SAMERUN_CACHE_DIR", "store": "SAMERUN_DIR"}[what]
    said = refusal(either, either.show()["folder"], env={variable: folder})
    assert f"cannot see the {what} at {folder}" in said
    assert "retry" not in said


def test_data_that_a_node_cannot_see_is_not_held_against_the_script(slurm):
    slurm.call("touch", data := f"{slurm.variables['UNSHARED']}/data.csv")
    answer = slurm.replay(*slurm.executor, "--input", f"data.csv={data}", verdict="unverified")
    assert answer["problem"] == f"node node cannot see {data}"


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("num_gpus=2", "it needs 2 GPUs, which no node"),
        ('label_selector={"name": "!in(a,b)"}', "it needs the label name=!in(a,b)"),
        ("max_retries=3", "Ray has no executor option max_retries"),
    ],
)
def test_ray_refuses_what_no_node_has(ray, option, said):
    assert said in refusal(ray, "--executor-option", option)


def test_ray_waits_for_a_node_only_for_as_long_as_it_is_told(ray):
    options = ("--executor-option", "num_gpus=2", "--executor-option", "wait_for_nodes=1")
    assert "has waited for 1 s: it needs 2 GPUs" in refusal(ray, *options)


def test_ray_options_choose_the_node(ray):
    for name in "ab":
        ray.write({"samerun.toml": f"[executor.ray]\nlabel_selector.name = '{name}'"})
        assert ray.show(ray.replay(*ray.executor)["run"])["machine"]["host"] == name


def test_a_ray_cluster_that_cannot_be_used_is_an_error(ray):
    said = refusal(ray, env={"RAY_AUTH_TOKEN": "wrong"})
    assert "cannot use the Ray cluster at 10.9.0.1:6379" in said
    assert "token is missing or incorrect" in said


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (("--partition", "nowhere"), "Invalid partition name"),
        (("--executor-option", "gres=gpu:3"), "Requested node configuration is not available"),
        (("--executor-option", "cpus_per_task=99"), "CPU count per node can not be satisfied"),
        (
            ("--partition", "short", "--executor-option", "time=30"),
            "--time=30 --partition=short: Partition",
        ),
        (("--executor-option", "bogus=1"), "unrecognized option '--bogus=1'"),
        (("--executor-option", "nodes=2"), "the executor option nodes is not for a trial"),
    ],
)
def test_slurm_refuses_what_it_can_never_run(slurm, options, said):
    assert said in refusal(slurm, *options)
    assert slurm.call("squeue", "--noheader").stdout == ""


def test_a_records_time_is_cut_to_what_the_partition_allows(slurm):
    process, _ = halfway(slurm, "--partition", "short", env={"SBATCH_PARTITION": "all"})
    queue = slurm.call("squeue", "--noheader", "--format=%j %P %l %c").stdout
    assert queue == "samerun-replay-baseline short 20:00 1\n"
    assert finish(slurm, process)[0]["verdict"] == "identical"


def test_a_job_that_is_preempted_is_tried_again(slurm):
    process, _ = halfway(slurm)
    slurm.call("srun", "--partition=urgent", "--cpus-per-task=4", "true")
    answer, stderr = finish(slurm, process)
    assert answer["verdict"] == "identical"
    assert "ended as PREEMPTED); retry 1 of 2" in stderr
    assert len(trials(slurm)) == 1


@pytest.mark.parametrize("is_running", [False, True])
def test_a_job_that_is_cancelled_from_outside_is_an_error(slurm, is_running):
    if is_running:
        process, _ = halfway(slurm)
    else:
        process, _ = start_samerun(slurm, "replay", "--executor-option", "begin=now+1hour")
        wait_for(lambda: slurm.call("squeue", "--noheader").stdout)
    slurm.call("scancel", "--name=samerun-replay-baseline")
    assert "was cancelled from outside" in process.communicate(timeout=60)[1]
    assert process.returncode == 2
    assert at_work(slurm) == trials(slurm) == []


def test_a_cancelled_job_lasts_until_its_worker_has_cleaned_up(slurm):
    process, _ = halfway(slurm)
    worker = worker_of(slurm)
    # Slurm wakes a stopped process, but not one that a debugger holds.
    with held_by_a_debugger(worker):
        slurm.call("scancel", "--name=samerun-replay-baseline")
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(2)
    assert process.wait(60) == 2
    assert at_work(slurm) == trials(slurm) == slurm.cached("trials") == []


def test_without_ray_it_gives_the_install_command(recorded):
    code = f"import runpy, sys; sys.modules['ray'] = None; runpy.run_path('{SAMERUN}', run_name='__main__')"
    done = recorded.call(sys.executable, "-c", code, "replay", "--executor", "ray", code=2)
    assert f"{sys.executable} -m pip install 'samerun[ray]'" in done.stderr


@pytest.mark.parametrize(("engine", "hosts"), [("slurm", {"node"}), ("ray", {"a", "b"})])
def test_bisect_and_floor_run_their_trials_on_nodes(project, environment, clusters, engine, hosts):
    index = project.use_index(project.outside / "index")
    for version, code in (("1.0", ""), ("2.0", "X = 1")):
        wheel(index, "lib", version, {"lib.py": code})
    environment.install("-f", index, "lib")
    project.activate(environment)
    project.write({"train.py": searching.train("import lib, os", "lib.X + ('UP' in os.environ)")})
    searching.record(project, "good", env={"PYTHONHASHSEED": 0})
    searching.record(project, "bad", env={"PYTHONHASHSEED": 0, "UP": 1})
    flags = clusters(engine).join(project).executor
    assert [cause["name"] for cause in searching.bisect(project, *flags)["causes"]] == ["UP"]
    answer = searching.answer_of(project, "floor", "good", "lib", *flags, verdict="found")
    assert answer["floors"] == {"lib": "2.0"}
    assert set() < {project.show(run["id"])["machine"]["host"] for run in trials(project)} <= hosts


#: Like `TRAIN`, but only its run with seed 1 is held.
SEEDED = """
    import os, random, sys, time
    from settings import SCALE
    rng = random.Random(int(sys.argv[1]))
    for step in range(3):
        print(f"step={step} loss={SCALE * (3 - step + rng.random() / 10)!r}")
        while sys.argv[1] == "1" and os.path.exists(os.environ["HOLD"]):
            time.sleep(0.05)
"""


@pytest.fixture
def worse(project):
    """A project whose branch `worse` is that."""
    project.variables["HOLD"] = project.outside / "hold"
    suites.begin(project, {"train.py": SEEDED})
    suites.branch(project, "worse", {"settings.py": "SCALE = 2\n"})
    return project


def comparing(project, *options):
    """Start a comparison of one Trial at a time, and return once its third is being held."""
    (project.outside / "hold").touch()
    started = start_samerun(project, "compare", "worse", "--json", "--jobs=1", *options)
    wait_for(lambda: at_work(project, "train.py 1"))
    return started


def losses(project, answer):
    return [project.metric("loss", trial["run"]) for trial in answer["trials"]]


def test_a_comparison_is_the_same_everywhere_even_if_a_ray_worker_is_killed(worse, clusters):
    local = suites.compare(worse, "worse", verdict="worse")
    process, _ = comparing(clusters("ray").join(worse), "--fresh")
    kill_the_engines_process(worse)
    on_ray, stderr = finish(worse, process, code=1)
    assert "tiny, reference, seed 1 lost its worker" in stderr
    clusters("slurm").join(worse)
    on_slurm = suites.compare(worse, "worse", "--fresh", *worse.executor, verdict="worse")

    assert len({tuple(loss) for loss in losses(worse, local)}) == 4
    for answer, hosts in ((on_ray, {"a", "b"}), (on_slurm, {"node"})):
        assert (answer["trials_run"], answer["results"]) == (4, local["results"])
        assert losses(worse, answer) == losses(worse, local)
        machines = [worse.show(trial["run"])["machine"] for trial in answer["trials"]]
        assert {machine["host"] for machine in machines} <= hosts
        assert {machine["cpu_affinity"] for machine in machines} == {1}


@pytest.mark.parametrize("engine", ["ray", "slurm", "old-slurm"])
def test_after_ctrl_c_the_same_command_picks_up_the_finished_trials(worse, clusters, engine):
    (clusters(engine).join(worse).outside / "hold").touch()
    process, pid = start_samerun(worse, "compare", "worse")
    wait_for(lambda: len(list(worse.store.glob("results/*/*.json"))) == 2)
    if engine != "ray":
        arrays, tasks = zip(*(job.split("_") for job in queue(worse)), strict=True)
        assert len(set(arrays)) == 1 < len(tasks)
    os.kill(pid, signal.SIGINT)
    process.wait(60)
    assert at_work(worse) == []
    (worse.outside / "hold").unlink()
    answer = suites.compare(worse, "worse", *worse.executor, verdict="worse")
    assert (answer["trials_cached"], answer["trials_run"]) == (2, 2)


def test_runs_from_different_nodes_are_paired_only_if_their_hardware_is_alike(worse, clusters):
    def on(node, ref, verdict):
        option = f'label_selector={{"name": "{node}"}}'
        return suites.compare(
            worse, ref, *worse.executor, "--executor-option", option, verdict=verdict
        )

    suites.branch(clusters("ray").join(worse), "better", {"settings.py": "SCALE = 0.5\n"})
    on("a", "worse", "worse")
    with clusters("ray").other_cpu(
        "b", worse.outside.write({"cpuinfo": "model name : Abacus"}) / "cpuinfo"
    ):
        answer = on("b", "better", "better")
    assert answer["trials_run"] == 4
    assert all(trial["hardware"] == "Abacus" for trial in answer["trials"])
    (miss,) = suites.misses(answer)
    assert miss.startswith("the hardware changed")


@pytest.mark.parametrize(
    ("engine", "resources", "said"),
    [
        ("ray", "cpus = 3", "it needs 3 CPUs, which no node"),
        ("ray", "memory = '5G'", "it needs 5 GiB of memory, which no node"),
        ("slurm", "cpus = 5", "Requested node configuration is not available"),
        ("slurm", "timeout = 1800\n[executor]\npartition = 'short'", "the partition allows 20"),
    ],
)
def test_a_suite_that_asks_for_too_much_runs_nothing(project, clusters, engine, resources, said):
    suites.begin(project, own=resources)
    done = clusters(engine).join(project).samerun("compare", *project.executor, code=2)
    assert said in done.stderr
    assert project.files("*") == []
