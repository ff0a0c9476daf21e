"""However a job is launched, and wherever samerun stands, it is one run with a record per rank."""

import pytest

from support.environments import program
from support.project import SAMERUN
from support.slurm import in_slurm
from support.trackers import Offline

LOGS = """
    import os, subprocess, sys, samerun
    samerun.start(name="job").log({"loss": 1.0})
    subprocess.run([sys.executable, "-c", "pass"])
"""
REDUCES = """
    import os, sys, torch, torch.distributed as dist
    def main(rank=None):
        if "API" in os.environ:
            import samerun
            samerun.start(name="job")
        dist.init_process_group("gloo", **({} if rank is None else {"rank": rank, "world_size": 2}))
        total = torch.rand(1)
        dist.all_reduce(total)
        print(f"loss {total.item()!r}, val loss {torch.rand(1).item()!r}")
        if os.environ.get("FAILS") == f"{dist.get_rank()} {os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}":
            raise ValueError("bad batch")
        dist.barrier()
        dist.destroy_process_group()  # Or a thread of gloo can abort the process as it exits.
    if __name__ == "__main__":
        torch.multiprocessing.spawn(main, nprocs=2) if "spawn" in sys.argv else main()
"""
# torchrun ends rank 0 when rank 1 dies. It is on record only if its Python had started by then.
DIES = """
    import os, pathlib, sys, time
    started = pathlib.Path(sys.argv[1])
    if os.environ["RANK"] == "0":
        started.touch()
        time.sleep(60)
    while not started.exists():
        time.sleep(0.01)
    {death}
"""
TORCHRUN = "torchrun --standalone --nproc-per-node 2"
WAYS = pytest.mark.parametrize("way", ["outside", "per-rank", "api"])


@pytest.fixture
def job(project):
    project.variables.update(GLOO_SOCKET_IFNAME="lo", MASTER_ADDR="127.0.0.1", MASTER_PORT=29500)
    project.write({"train.py": REDUCES})
    return Offline(project)


def launched(way, launcher):
    return {
        "outside": f"{SAMERUN} run -- {launcher} python train.py",
        "per-rank": f"{launcher} {SAMERUN} run -- python train.py",
        "api": f"{launcher} python train.py",
    }[way]


def the_only_run(project, size=2):
    listing = project.json("ls")
    assert (len(listing["runs"]), listing["gaps"]) == (1, [])
    assert len(list((project.store / "runs").iterdir())) == 1
    shown = project.show()
    assert [(rank["rank"], rank["world_size"]) for rank in shown["ranks"]] == [
        (n, size) for n in range(size)
    ]
    return shown


@pytest.mark.parametrize("way", ["outside", "per-rank", "api"])
def test_torchrun_is_one_run_that_replays_unseeded(job, way):
    job.call(
        "sh",
        "-c",
        launched(way, f"{TORCHRUN} --no-python"),
        env={"API": "1" if way == "api" else None},
    )
    shown = the_only_run(job.project)
    assert (shown["status"], len(shown["attempts"])) == ("finished", 1)
    assert [rank["backend"] for rank in shown["ranks"]] == ["gloo", "gloo"]
    assert shown["torch"]["seed"] is None
    assert job.project.json("ranks")["drift"] == []
    own = [job.project.json("metrics", "--rank", rank)["metrics"]["val_loss"] for rank in (0, 1)]
    assert len(own[0]) == len(own[1]) == 1 != (own[0] == own[1])
    answer = job.replay()
    assert (answer["verdict"], answer["points"]) == ("identical", 4)


@pytest.mark.parametrize("way", ["outside", "api"])
def test_mp_spawn_is_one_run_that_replays_unseeded(job, way):
    scheduled = {"SLURM_PROCID": 0, "SLURM_NTASKS": 2, "SLURM_STEP_ID": 0}
    job.call("sh", "-c", launched(way, "") + " spawn", env={"API": "1", **scheduled})
    shown = the_only_run(job.project)
    assert [rank["local_rank"] for rank in shown["ranks"]] == [0, 1]
    assert shown["command"][-2:] == ["train.py", "spawn"]
    answer = job.replay()
    assert (answer["verdict"], answer["points"]) == ("identical", 4)


def test_accelerate_launch_is_one_run(job):
    job.project.write(
        {"train.py": "import accelerate; accelerate.Accelerator(cpu=True); print('loss 1')"}
    )
    job.samerun(
        "run", "--", *["accelerate", "launch", "--multi_gpu", "--num_processes", "2", "train.py"]
    )
    the_only_run(job.project)


def test_agents_on_two_hosts_with_a_samerun_each_are_one_run(job):
    agent = "torchrun --nnodes 2 --node-rank $1 --nproc-per-node 1 --master-addr 127.0.0.1 train.py"
    job.project.write(
        {"node.sh": f"#!/bin/sh -e\npython -c pass\n{agent}\npython -c 'print(\"reward $1\")' $1"}
    )
    node = f"unshare --uts sh -c 'hostname node$0; NCCL_DEBUG=$1 {SAMERUN} run -- ./node.sh $0'"
    job.call("sh", "-ec", f"{node} 0 INFO & {node} 1 WARN; wait $!")
    shown = the_only_run(job.project)
    assert ([rank["host"] for rank in shown["ranks"]], shown["status"]) == (
        ["node0", "node1"],
        "finished",
    )
    assert len(shown["processes"]) == 8
    (drift,) = job.project.json("ranks")["drift"]
    assert (drift["kind"], drift["name"], drift["values"]) == (
        "variable",
        "NCCL_DEBUG",
        {"0": "INFO", "1": "WARN"},
    )
    assert (
        "NCCL_DEBUG: INFO on rank 0; WARN on rank 1"
        in job.project.samerun("ranks", "--exit-code", code=1).stdout
    )
    assert "was on 2 nodes" in job.samerun("replay", "--current-env", code=2).stderr


@pytest.mark.parametrize("way", ["outside", "api"])
def test_an_elastic_restart_is_another_attempt(job, way):
    command = launched(way, f"{TORCHRUN} --max-restarts 1 --no-python")
    variables = {
        "FAILS": "1 0",
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": 1,
        "API": "1" if way == "api" else None,
    }
    job.call("sh", "-c", command, env=variables)
    assert [one["status"] for one in the_only_run(job.project)["attempts"]] == [
        "failed",
        "finished",
    ]
    first = job.project.json("ranks", "--attempt", "1")
    assert (first["failed_first"], first["ranks"][1]["error"]) == (1, "ValueError: bad batch")
    assert "bad batch" not in job.project.samerun("logs").stdout
    assert job.project.samerun("logs", "--rank", "1").stdout.count("val loss") == 1


@pytest.mark.parametrize(
    ("death", "said"),
    [("os.kill(os.getpid(), 9)", "SIGKILL"), ("import absent", "No module named 'absent'")],
)
def test_a_rank_that_dies_early_is_the_one_that_failed_first(job, tmp_path, death, said):
    job.project.write({"train.py": DIES.format(death=death)})
    job.samerun("run", "--", *TORCHRUN.split(), "train.py", tmp_path / "started", code=1)
    assert the_only_run(job.project)["status"] == "failed"
    line = job.project.samerun("ranks").stdout.partition("failed first")[2].partition("\n")[0]
    assert "rank 1 on" in line
    assert said in line


def test_a_rank_that_is_ended_before_its_python_starts_is_missing_and_not_blamed(job):
    late = '[ "$RANK" = 0 ] && exec sleep 60; exec python -c "import absent"'
    job.samerun("run", "--", *TORCHRUN.split(), "--no-python", "sh", "-c", late, code=1)
    report = job.project.json("ranks")
    assert (report["missing"], report["failed_first"]) == ([0], 1)


def test_a_failed_trial_shows_the_ranks_error_and_not_torchruns_report(job):
    job.project.write(
        {"train.py": "import os\nif os.environ['RANK'] == '1': raise ValueError('bad')"}
    )
    command = *TORCHRUN.split(), "train.py"
    said = job.samerun("check", "--", *command, code=3).stdout
    assert "ValueError: bad" in said
    assert "local_rank: 1" in said
    assert "Root Cause" not in said


@WAYS
@pytest.mark.parametrize(
    "mpirun",
    ["mpirun.openmpi --allow-run-as-root --oversubscribe -n 3", "mpirun.mpich -launcher fork -n 3"],
)
def test_mpi_is_one_run(api, mpirun, way):
    program(mpirun.split()[0])
    path = api.variables["PATH"]
    Offline(api.write({"train.py": LOGS})).call(
        "sh", "-c", launched(way, mpirun), env={"PATH": path}
    )
    assert [rank["local_rank"] for rank in the_only_run(api, 3)["ranks"]] == [0, 1, 2]
    assert api.json("ranks")["drift"] == []


def test_slurm_steps_are_one_run_each_and_a_requeue_is_another_attempt(api):
    requeues = (
        'test -n "$SLURM_RESTART_COUNT" || { scontrol requeue $SLURM_JOB_ID; exec sleep 60; }'
    )
    api.write(
        {
            "train.py": LOGS,
            "job.sh": f"#!/bin/sh\n{launched('per-rank', 'srun')}\n{requeues}\ntouch done",
        }
    )
    steps = [launched(way, "srun -n 2") for way in ("outside", "per-rank", "api")]
    # Slurm refuses the credential of a job that starts in the second in which it was requeued.
    release = (
        "squeue | grep -q BeginTime && sleep 2 && scontrol update JobId=$job StartTime=now || true"
    )
    wait = f"job=$(sbatch --parsable -n 2 -o /dev/null job.sh); until test -e done; do {release}; sleep 0.5; done"
    in_slurm(api, "\n".join([*steps, wait]))
    runs = [api.show(run["id"]) for run in api.json("ls")["runs"]]
    assert [[rank["rank"] for rank in run["ranks"]] for run in runs] == [[0, 1]] * 4
    assert [len(run["attempts"]) for run in runs] == [2, 1, 1, 1]
    assert [api.json("ranks", run["id"])["drift"] for run in runs] == [[]] * 4


def rank(project, number, *, port=29500, size=2, script="train.py"):
    variables = {
        "RANK": number,
        "WORLD_SIZE": size,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": port,
    }
    return project.start("python", script, env=variables)


WAITS = """
    import os, time, samerun
    print(samerun.start().id, flush=True)
    while not os.path.exists("../go"):
        time.sleep(0.02)
"""


def test_many_ranks_of_two_jobs_race_to_two_runs(api):
    api.write({"train.py": WAITS})
    jobs = [[rank(api, number, port=port, size=8) for number in range(8)] for port in (1, 2)]
    ids = [{process.stdout.readline() for process in job} for job in jobs]
    api.outside.write({"go": ""})
    assert [process.wait() for job in jobs for process in job] == [0] * 16
    assert (len(ids[0]), len(ids[1]), len(ids[0] | ids[1]), len(api.json("ls")["runs"])) == (
        1,
        1,
        2,
        2,
    )
    journals = b"".join(path.read_bytes() for path in api.files("journal.jsonl"))
    assert journals.count(b'"role":"project"') == journals.count(b'"cpu_features"') == 2


def test_a_later_job_never_fills_the_gap_in_an_earlier_one(api):
    api.write({"train.py": WAITS})
    lonely = rank(api, 0)
    first = lonely.stdout.readline().strip()
    lonely.kill()
    lonely.wait()
    later = rank(api, 1)
    assert later.stdout.readline().strip() != first
    assert api.json("ranks", first, "--exit-code", code=1)["missing"] == [1]
    assert "rank 1 left no record" in api.samerun("ranks", first).stdout

    api.samerun("rm", first, "--yes")
    api.samerun("prune", "--spare-hours", "0", "--yes")
    assert rank(api, 0).stdout.readline() not in ("", f"{first}\n")
    assert len(api.json("ls")["runs"]) == 1


def test_every_ranks_numbers_are_compared_and_so_are_a_later_scripts(project):
    project.write(
        {"train.py": "import os; print('loss', os.environ['RANK'] * int(os.environ['A']))"}
    )
    ranks = "for r in 1 0; do RANK=$r WORLD_SIZE=2 python train.py; done; echo test loss $B"
    for a, b in ((1, 1), (2, 1), (2, 2)):
        project.run("sh", "-c", ranks, env={"A": a, "B": b})
    assert project.json("diff", "last~2", "last~1")["divergence"]["metric"] == "loss (rank 1)"
    assert project.json("diff")["divergence"]["metric"] == "test_loss"


def test_a_rank_with_other_code_or_packages_is_named(api, bare):
    api.write({"train.py": "import shared, time; time.sleep(1)", "shared.py": ""})
    variables = "WORLD_SIZE=2 MASTER_ADDR=a MASTER_PORT=1 PYTHONDONTWRITEBYTECODE=1"
    script = f"export {variables}; RANK=0 python train.py; echo 1 > shared.py; RANK=1 {bare.bin}/python train.py"
    api.run("sh", "-c", script)
    drift = api.json("ranks")["drift"]
    assert [(one["kind"], one["name"]) for one in drift] == [
        ("file", "shared.py"),
        ("package", "samerun"),
    ]


@pytest.mark.parametrize(
    "variables",
    [{"RANK": 8}, {"SLURM_PROCID": 0, "SLURM_NTASKS": 4, "SLURM_JOB_ID": 5}],
    ids=["of-a-matrix", "batch-script"],
)
def test_variables_alone_make_no_rank(project, variables):
    for _ in range(2):
        assert project.record("print('loss 1')", env=variables)["ranks"] == []
    assert len(project.json("ls")["runs"]) == 2
    assert "not a distributed job" in project.samerun("ranks", "--exit-code").stdout


def test_two_agents_on_one_host_replay_as_one(job):
    agent = "torchrun --nnodes 2 --nproc-per-node 1 --master-addr 127.0.0.1 --node-rank"
    both = f"{SAMERUN} run -- {agent} 0 train.py & {SAMERUN} run -- {agent} 1 train.py; wait $!"
    job.call("sh", "-ec", both)
    assert the_only_run(job.project)["config"] == {}
    assert job.replay()["verdict"] == "identical"


def test_workers_that_start_before_they_know_their_rank_are_one_run(job):
    ids = job.python(
        """
        import multiprocessing, samerun, torch.distributed as dist
        def work(rank):
            with samerun.start() as run:
                dist.init_process_group("gloo", "tcp://127.0.0.1:29500", rank=rank, world_size=2)
                run.log({"loss": rank})
                print(run.id + "\\n", end="")
                dist.barrier()
        for rank in range(2):
            multiprocessing.get_context("fork").Process(target=work, args=[rank]).start()
    """,
        env={"MASTER_ADDR": None},
    ).stdout.split()
    (run,) = job.project.json("ls")["runs"]
    assert [job.project.show(one)["id"] for one in ids] == [run["id"]] * 2
    assert [rank["exit_code"] for rank in job.project.show()["ranks"]] == [0, 0]
