"""A Trial changes nothing of the user's, and leaves nothing behind."""

import os
import re
import signal
import socket
from pathlib import Path

import pytest

from samerun.trials.sandbox.isolation import landlock
from support.environments import TESTS_OWN, Environment
from support.project import SAMERUN, Folder, contents, gap_text, is_alive, kinds_and_names, wait_for

with_and_without_landlock = pytest.mark.parametrize("kernel", ["landlock", "off"])


@pytest.fixture
def scratch(project):
    return Folder(project.outside / "scratch")


def use(kernel, project):
    if kernel == "landlock" and not landlock.version():
        pytest.skip("needs a kernel with Landlock")
    project.variables["SAMERUN_LANDLOCK"] = kernel


@with_and_without_landlock
def test_output_paths_in_arguments_and_variables_are_redirected(project, scratch, kernel):
    use(kernel, project)
    scratch.write({"logs/old.txt": "old", "linked/.keep": ""})
    (project / "results").symlink_to(scratch / "linked")
    script = """
        import os, sys, time
        os.makedirs(sys.argv[2])
        stem = sys.argv[3].partition("=")[2]
        for path in (f"{sys.argv[2]}/model", f"{stem}.pt", os.environ["WHERE"] + "/log", "results/r", "../beside"):
            open(path, "w").write(str(time.time()))
        print("loss 1")
    """
    project.record(
        script,
        "--to",
        scratch / "run1",
        f"stem={scratch / 'best'}",
        env={"WHERE": scratch / "logs"},
    )
    before = (
        contents(scratch.path),
        contents(project.path),
        (project.outside / "beside").read_text(),
    )
    assert "refused" not in gap_text(project.replay())
    assert (
        contents(scratch.path),
        contents(project.path),
        (project.outside / "beside").read_text(),
    ) == before


@with_and_without_landlock
@pytest.mark.parametrize("place", ["project", "scratch"])
def test_a_checkpoint_that_is_resumed_from_and_overwritten_is_copied(project, kernel, place):
    use(kernel, project)
    checkpoint = Folder(project.outside / place).write({"last.txt": "1"}) / "last.txt"
    script = "import sys; n = int(open(sys.argv[1]).read()); open(sys.argv[1], 'w').write(str(n + 1)); print('loss', n)"
    project.record(script, checkpoint)
    answer = project.replay(verdict="identical" if place == "project" else "diverged")
    assert len(answer["unrestored"]) == (place == "scratch")
    assert checkpoint.read_text() == "2"


@with_and_without_landlock
@pytest.mark.parametrize(
    "deed",
    [
        "open(f'{S}/new', 'w')",
        "open(f'{S}/old', 'a')",
        "os.remove(f'{S}/old')",
        "os.rename(f'{S}/old', 'taken')",
        "os.truncate(f'{S}/old', 0)",
        "os.chmod(f'{S}/old', 0)",
        "os.mkdir(f'{S}/new')",
        "shutil.rmtree(S)",
        "os.symlink(f'{S}/old', 'link'); open('link', 'w')",
    ],
)
def test_any_other_write_is_refused_and_named(project, scratch, kernel, deed):
    use(kernel, project)
    scratch.write({"old": "old"})
    project.record(
        f"import os, shutil\nS = '{scratch.path}'\nif 'GO' in os.environ: {deed}\nprint('loss 1')"
    )
    before = contents(scratch.path)
    answer = project.replay("--env", "GO=1", verdict="failed")
    assert f"--allow-write {scratch.path}" in answer["fix"]
    assert contents(scratch.path) == before
    assert ("Landlock is not available" in gap_text(answer)) == (kernel == "off")


RESUMING = """
    import glob, os, socket, subprocess, time
    socket.socket().connect_ex(("127.0.0.1", int(os.environ["TRACKER"])))
    out = open("config.txt").read()
    os.makedirs(f"{out}/logs", exist_ok=True)
    open(f"{out}/logs/{time.time_ns()}.txt", "w").close()
    print("loss", len(glob.glob(f"{out}/*.pt")) + int(open("DATA").read()))
    subprocess.run(["touch", f"{out}/{time.time_ns()}.pt"], check=True)
"""


@with_and_without_landlock
@pytest.mark.parametrize("out", ["scratch", "scratch/runs/new", "beside", "sticky/new", "~/runs"])
def test_a_folder_that_a_config_names_is_seen_as_the_run_found_it(project, scratch, kernel, out):
    use(kernel, project)
    scratch.write({"data.txt": "5", "old.pt": ""})
    (project.outside / "sticky").mkdir()
    (project.outside / "sticky").chmod(0o1777)
    folder = project.outside / out.replace("~", project.variables["HOME"])
    project.write({"config.txt": str(folder)})
    script = RESUMING.replace("DATA", str(scratch / "data.txt"))
    with socket.create_server(("127.0.0.1", 0)) as tracker:
        project.variables["TRACKER"] = str(tracker.getsockname()[1])
        first = project.record(script)["id"]
        project.record(script)
        before = contents(folder)
        answer = project.replay(first)
    assert (answer["unrestored"], "writing to" in gap_text(answer)) == ([], False)
    assert contents(folder) == before


def test_so_many_outputs_that_they_are_listed_as_a_folder_are_hidden_too(project, scratch):
    scratch.write({"old.txt": "1"})
    project.record(f"""
        import os
        print("loss", len(os.listdir("{scratch.path}")))
        for step in range(150):
            open(f"{scratch.path}/{{step}}.pt", "w").write("m")
    """)
    project.replay()


@pytest.mark.parametrize("name", ["start.txt", "model1.txt", "model2.txt"])
def test_a_file_among_the_outputs_is_there_for_a_replay_that_asks_for_it(project, scratch, name):
    scratch.write({".keep": ""})
    project.record(f"""
        import os
        print("loss", int(os.path.isfile("{scratch.path}/" + os.environ.get("INIT", ""))))
        open("{scratch / "model1.txt"}", "w").write("m")
    """)
    scratch.write({name: "m"})
    project.replay("--env", f"INIT={name}", verdict="diverged")


def test_a_trial_that_misses_an_output_of_its_run_is_told_how_to_get_it(project, scratch):
    model = scratch.write({"model": "old"}) / "model"
    project.record(
        f"import os; os.remove('{model}'); open('{model}', 'w').write('m'); print('loss 1')"
    )
    assert "--input shows it" in gap_text(project.replay(verdict="failed"))
    project.replay("--input", model)
    assert model.read_text() == "m"


def test_what_a_run_downloaded_to_a_folder_of_its_own_is_shown_to_its_replay(project, scratch):
    scratch.write({".keep": ""})
    script = f"""
        import os, socket
        if not os.path.exists("{scratch / "mnist"}"):
            with socket.socket() as link:
                link.connect(("127.0.0.1", PORT))
            os.mkdir("{scratch / "mnist"}")
            open("{scratch / "mnist/rows"}", "w").write("3")
        print("loss", open("{scratch / "mnist/rows"}").read())
    """
    with socket.create_server(("127.0.0.1", 0)) as server:
        project.record(script.replace("PORT", str(server.getsockname()[1])))
        assert "mnist" in gap_text(project.replay())


def test_a_failed_replay_blames_no_cache_or_input_that_it_never_came_to(project):
    Folder(Path(project.variables["HOME"])).write({".cache/other-tool/entry": "1"})
    data = Folder(project.outside / "data").write({"n": "1"}) / "n"
    project.record(
        f"import os; assert not os.path.exists('{data}.lock'); print(open('{data}').read())"
    )
    data.with_suffix(".lock").touch()
    answer = project.replay(verdict="failed")
    assert ("other-tool" in gap_text(answer), answer["unrestored"]) == (False, [])


def test_the_kernel_refuses_native_writes_unless_they_are_allowed(project, scratch):
    use("landlock", project)
    project.variables["SAMERUN_NAMESPACES"] = "off"
    project.write(
        {
            "train.py": "print('loss 1')",
            "go.sh": f"#!/bin/sh -e\necho x >> {scratch / 'f'}\npython train.py",
        }
    )
    project.run("./go.sh")
    assert f"--allow-write {scratch / 'f'} " in project.replay(verdict="failed")["fix"]
    assert (scratch / "f").read_text() == "x\n"
    project.replay("--allow-write", scratch / "f")
    assert (scratch / "f").read_text() == "x\nx\n"


def test_the_hooks_refuse_torchs_native_writes(project, scratch):
    use("off", project)
    project.variables["SAMERUN_NAMESPACES"] = "off"
    project.activate(TESTS_OWN)
    project.record(
        f"import torch; torch.save(torch.rand(3), '{scratch / 'm.pt'}'); print('loss 1')"
    )
    before = contents(scratch.path)
    assert "m.pt" in project.replay("--current-env", verdict="failed")["fix"]
    assert contents(scratch.path) == before


def test_temporary_files_sockets_and_caches_work(project):
    project.record("""
        import multiprocessing, os, tempfile
        if __name__ == "__main__":
            os.makedirs(cache := os.path.expanduser("~/.cache/tool"), exist_ok=True)
            open(f"{cache}/entry", "w"), open(os.devnull, "w"), tempfile.mkstemp()
            with multiprocessing.get_context("spawn").Manager() as manager:
                print("loss", manager.Value("i", 3).value)
    """)
    left = os.listdir(project.variables["TMPDIR"])
    assert "refused" not in gap_text(project.replay())
    assert os.listdir(project.variables["TMPDIR"]) == left


def test_what_a_run_installs_or_edits_reaches_no_environment(project, environment):
    project.activate(environment)
    project.record(
        "import site; open(site.getsitepackages()[0] + '/added.py', 'a').write('#'); print('loss 1')"
    )
    for flags in ([], ["--current-env"]):
        project.replay(*flags)
    assert (environment.site / "added.py").read_text() == "#"
    assert not list(project.cached("environments")[0].rglob("added.py"))


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("cd {project}; python train.py", "went to {project}"),
        ("python {project}/train.py", "ran {project}/train.py"),
        ("python -c 'import os; os.chdir(\"{project}\")'; python train.py", "went to {project}"),
        (". {other}/bin/activate; python train.py", "another environment, {other}"),
    ],
    ids=["cd", "script", "chdir", "activate"],
)
def test_a_trial_that_leaves_its_copy_stops_and_says_so(project, line, problem):
    places = {"project": project.path, "other": Environment(project.outside / "other").path}
    project.write({"go.sh": f"#!/bin/sh\n{line.format(**places)}", "train.py": "print('loss 1')"})
    project.run("./go.sh")
    answer = project.replay(verdict="unverified")
    assert problem.format(**places) in answer["problem"]
    assert answer["evidence"] == []


def test_a_jobs_or_terminals_identity_is_never_restored(project):
    identity = {
        "SLURM_JOB_ID": "7",
        "SSH_CLIENT": "a",
        "MASTER_PORT": "1",
        "SLURM_ARRAY_TASK_ID": "3",
    }
    project.record("print('loss 1')", env={**identity, "RATE": "0.1"})
    seen = project.show(project.replay(env={"ONLY_TODAY": "1", "RATE": "9"})["run"])["variables"]
    assert not seen.keys() & {"SLURM_JOB_ID", "SSH_CLIENT", "ONLY_TODAY"}
    assert (seen["RATE"], seen["SLURM_ARRAY_TASK_ID"], seen["WANDB_MODE"]) == (
        "0.1",
        "3",
        "offline",
    )
    assert seen["MASTER_PORT"] != "1"


def test_a_secret_comes_from_the_present_and_its_placeholder_is_never_passed(project):
    script = (
        "import os, sys; print('loss', len(os.environ['HF_TOKEN']) + len(sys.argv[2]), sys.argv)"
    )
    project.record(script, "--password", "hunter2-x", env={"HF_TOKEN": "t0ken-value"})
    assert "--secret password=VALUE" in project.samerun("replay", code=2).stderr
    answer = project.replay("--secret", "password=hunter2-x", verdict="failed")
    assert kinds_and_names(answer["unrestored"]) == [("variable", "HF_TOKEN")]
    assert "HF_TOKEN held a secret" in answer["fix"]
    assert "warning: variable HF_TOKEN" in answer["stderr"]
    project.replay(
        "--secret=--password=hunter2-x", "--into", "../kept", env={"HF_TOKEN": "t0ken-value"}
    )
    kept = b"".join(
        v[0] for v in contents(project.outside / "kept").values() if isinstance(v, tuple)
    )
    for secret in (b"hunter2-x", b"t0ken-value"):
        assert secret not in project.stored() + kept


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_replay_leaves_no_process_and_no_folder(project, scratch, number):
    project.record("""
        import os, signal, time
        print("loss 1", flush=True)
        if pids := os.environ.get("PIDS"):
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            if not os.fork():
                os.setsid()
                if os.fork():
                    os._exit(0)
            open(f"{pids}/{os.getpid()}", "w")
            time.sleep(600)
    """)
    replay = project.start(
        SAMERUN, "replay", "--env", f"PIDS={scratch.path}", "--allow-write", scratch.path
    )
    wait_for(lambda: len(os.listdir(scratch.path)) == 2)
    replay.send_signal(number)
    assert "Traceback" not in replay.communicate()[1]
    assert replay.returncode == -number
    wait_for(lambda: not any(map(is_alive, os.listdir(scratch.path))))
    wait_for(lambda: project.json("ls", "--trials")["runs"][0]["status"] == "killed")
    if number == signal.SIGKILL:  # The worker holds its folder for a moment longer.
        wait_for(lambda: project.samerun("prune", "--yes") and not project.cached("trials"))
    assert project.cached("trials") == []


def test_cleaning_up_follows_no_link(project, scratch):
    scratch.write({"data/x": "1"})
    project.record(f"""
        import os, tempfile
        os.symlink("{scratch.path}", (folder := tempfile.mkdtemp(dir=".")) + "/link")
        os.chmod(folder, 0o500)
        print("loss", open("../scratch/data/x").read())
    """)
    project.replay()
    assert (list(contents(scratch.path)), project.cached("trials")) == (["data/x"], [])


@pytest.mark.parametrize(
    ("training", "problem"),
    [
        ("python train.py {out}", "train.py failed with PermissionError"),
        ("python train.py /dev/stdout > {out}", "own output|did not run"),
    ],
    ids=["by-python", "by-the-shell"],
)
def test_the_recorded_runs_own_results_never_pass_for_the_replays(
    project, scratch, training, problem
):
    use("landlock", project)
    steps = f"#!/bin/sh\n{training}\npython score.py".format(out=scratch / "result")
    train = "import os, sys; open(sys.argv[1], 'w').write(os.environ.get('RATE', '1'))"
    project.write(
        {
            "go.sh": steps,
            "train.py": train,
            "score.py": f"print('loss', open('{scratch / 'result'}').read())",
        }
    )
    project.run("./go.sh")
    assert project.replay("--env", "RATE=2", verdict="diverged")["divergence"]["b"] == 2
    answer = project.replay(
        "--env", "RATE=2", verdict="unverified", env={"SAMERUN_NAMESPACES": "off"}
    )
    assert re.search(problem, answer["problem"])
    assert f"writing to {scratch / 'result'}" in gap_text(answer)
    assert "replaces what is there" in answer["fix"]


@pytest.mark.parametrize("named", [True, False], ids=["argument", "hard-coded"])
def test_a_checkpoint_within_a_cache_is_the_users_too(project, scratch, named):
    place = "sys.argv[1]" if named else repr(str(scratch / "last"))
    script = f"import sys, time; open({place}, 'w').write(str(time.time())); print('loss 1')"
    project.record(script, *[scratch / "last"] * named, env={"HF_HOME": scratch.path})
    before = contents(scratch.path)
    project.replay()
    assert contents(scratch.path) == before


@pytest.mark.parametrize(
    ("command", "secret"),
    [
        (("python", "train.py", "--db", "postgres://me:Pw81mmPo3x@host/db"), "db=me:Pw81mmPo3x"),
        (("sh", "-c", "python train.py --api-key Pw81mmPo3x"), "api-key=Pw81mmPo3x"),
    ],
    ids=["address", "shell"],
)
def test_a_secret_within_an_argument_is_filled_in_and_stays_secret(project, command, secret):
    script = "import os, sys; print('loss', len(sys.argv[2]))\nassert 'FAIL' not in os.environ, sys.argv[2][-18:]"
    project.write({"train.py": script}).run(*command)
    project.replay("--secret", secret)
    said = project.samerun("replay", "--secret", secret, "--env", "FAIL=1", code=1).stdout
    assert b"Pw81" not in project.stored() + said.encode()
