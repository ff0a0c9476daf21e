"""`samerun run` as a stand-in for its command."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from support.environments import TESTS_OWN, other_python
from support.project import SAMERUN, gap_text, wait_for
from support.terminal import Terminal

RUN = (SAMERUN, "run", "--", "python", "train.py")
COUNTS_SIGNALS = """
    import signal, sys, time
    received = []
    signal.signal(int(sys.argv[1]), lambda *_: received.append(1))
    print("ready", flush=True)
    while not received:
        time.sleep(0.01)
    time.sleep(1)
    print("received", len(received))
"""


def test_the_program_sees_the_process_that_it_would_without_samerun(project):
    script = """
        import sys
        loaded = sorted(name for name in sys.modules if name[0] != "_" and name != "threading")
        loaded = [name for name in loaded if name not in sys.builtin_module_names]
        import json, os, signal, threading
        try:
            import samerun
        except ImportError:
            samerun = None
        handlers = [str(signal.getsignal(number)) for number in range(1, 32)]
        print(json.dumps([sys.path, sys.argv, os.getcwd(), samerun, handlers, input(),
                          threading.active_count(), [n for n in loaded if n != "sitecustomize"]]))
    """
    project.write({"train.py": script})
    options = {"input": "typed\n", "env": {"PYTHONPATH": "/nowhere"}}
    unrecorded, recorded = project.call("python", "train.py", **options), project.run(**options)
    assert (json.loads(recorded.stdout), recorded.stderr) == (json.loads(unrecorded.stdout), "")
    assert project.show()["variables"]["PYTHONPATH"] == "/nowhere"


@pytest.mark.parametrize("where", [".", "../on-the-path"])
def test_modules_named_like_standard_ones_stay_the_users(project, where):
    names = ("secrets", "random", "json", "token", "inspect", "hashlib", "dataclasses")
    project.write({f"{where}/{name}.py": "MINE = True" for name in names})
    script = f"import {', '.join(names)}; assert all(m.MINE for m in ({', '.join(names)}))"
    shown = project.record(script, env={"PYTHONPATH": "../on-the-path"})
    assert set(names) <= set(shown["modules"])
    assert "not recorded" not in gap_text(shown)


def test_the_users_sitecustomize_still_runs(project):
    project.write({"site/sitecustomize.py": "import builtins; builtins.CUSTOM = 1"})
    shown = project.record(
        "import sitecustomize; print('loss', CUSTOM)", env={"PYTHONPATH": "site"}
    )
    assert shown["metrics"]["loss"]["last"] == 1
    assert "sitecustomize" in shown["modules"]


def test_a_drawn_hash_seed_is_recorded_and_a_later_value_kept_apart(project):
    project.write({"train.py": "import os; os.environ['PYTHONHASHSEED'] = '7'; print(hash('a'))"})
    printed = project.run().stdout
    shown = project.show()
    seed = shown["seeds"]["hash"]
    assert seed["drawn"] is True
    assert shown["variables"]["PYTHONHASHSEED"] == str(seed["value"])
    assert shown["later_variables"] == {"PYTHONHASHSEED": "7"}
    assert project.run(env={"PYTHONHASHSEED": seed["value"]}).stdout == printed
    assert project.show()["seeds"]["hash"]["drawn"] is False


@pytest.mark.parametrize(
    ("script", "returncode", "ending"),
    [
        ("pass", 0, ("finished", 0, None)),
        ("raise ValueError('no')", 1, ("failed", 1, None)),
        ("import sys; sys.exit(3)", 3, ("failed", 3, None)),
        ("import os; os._exit(4)", 4, ("failed", 4, None)),
        (
            "import os, resource as r; r.setrlimit(r.RLIMIT_CORE, (0, 0)); os.abort()",
            -6,
            ("killed", None, 6),
        ),
        ("import os; os.kill(os.getpid(), 9)", -9, ("killed", None, 9)),
    ],
)
def test_it_ends_as_the_command_did(project, script, returncode, ending):
    shown = project.record(script, code=returncode)
    assert (shown["status"], shown["exit_code"], shown["signal"]) == ending


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to samerun", "to the group"])
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGUSR1", "SIGUSR2", "SIGHUP"])
def test_a_signal_arrives_once_and_the_command_takes_its_time(project, name, send):
    number = getattr(signal, name)
    running = project.write({"train.py": COUNTS_SIGNALS}).start(*RUN, int(number))
    assert running.stdout.readline() == "ready\n"
    send(running.pid, number)
    assert (running.communicate()[0], running.returncode) == ("received 1\n", 0)


def test_ctrl_c_at_a_terminal_arrives_once(project):
    terminal = Terminal(project.write({"train.py": COUNTS_SIGNALS}), *RUN, int(signal.SIGINT))
    terminal.expect("ready")
    terminal.type("\x03")
    assert terminal.finish() == 0
    assert "received 1" in terminal.text


def test_a_signal_that_is_ignored_stays_ignored(project):
    project.write({"train.py": "import signal; print(signal.getsignal(signal.SIGHUP).name)"})
    assert project.call("nohup", *RUN).stdout == "SIG_IGN\n"


@pytest.mark.parametrize("victim", ["command", "samerun", "both"])
def test_after_kill_9_every_returned_log_call_is_there(api, victim):
    script = """
        import itertools, os, samerun, time
        print(os.getpid(), flush=True)
        for step in itertools.count():
            samerun.log({"loss": step / 7}, step)
            os.write(1, b"%d\\n" % step)
            time.sleep(0.001)
    """
    running = api.write({"train.py": script}).start(*RUN)
    pid = int(running.stdout.readline())
    while int(running.stdout.readline()) < 50:
        pass
    {"command": os.kill, "samerun": os.kill, "both": os.killpg}[victim](
        pid if victim == "command" else running.pid, 9
    )
    returned = int(["50", *running.stdout.read().split()][-1])
    running.wait()
    assert api.show()["status"] == ("killed" if victim == "command" else "crashed")
    assert api.metric("loss")[: returned + 1] == [(step, step / 7) for step in range(returned + 1)]


def test_kill_9_of_samerun_ends_a_silent_command_too(project):
    from samerun.probes.process.liveness import is_alive

    project.write({"train.py": "import os, time; print(os.getpid(), flush=True); time.sleep(600)"})
    running = project.start(*RUN)
    pid = int(running.stdout.readline())
    wait_for(lambda: project.show()["status"] == "running")
    running.kill()
    wait_for(lambda: not is_alive(pid, None))


def test_a_terminal_stays_a_terminal_with_its_size_and_a_debugger_works(project):
    script = """
        import os, signal, time
        print("\\033[31mred\\033[0m", [os.isatty(n) for n in range(3)], tuple(os.get_terminal_size()))
        while os.get_terminal_size().columns != 55:
            time.sleep(0.01)
        answer = 6 * 7
        breakpoint()
        pass
    """
    terminal = Terminal(project.write({"train.py": script}), *RUN, size=(30, 100))
    terminal.expect("\x1b[31mred\x1b[0m [True, True, True] (100, 30)\r\n")
    terminal.resize(20, 55)
    terminal.expect("(Pdb)")
    terminal.type("p answer\n")
    terminal.expect("42")
    terminal.type("c\n")
    assert terminal.finish() == 0
    assert f"recorded run {project.show()['id']}" in terminal.text


def test_stdout_piped_and_stderr_at_a_terminal(project):
    project.write(
        {"train.py": "import os, sys; print(os.isatty(1)); print(os.isatty(2), file=sys.stderr)"}
    )
    terminal = Terminal(project, *RUN, stdout=subprocess.PIPE)
    assert terminal.finish() == 0
    assert (terminal.process.stdout.read(), terminal.text.split()[0]) == ("False\n", "True")


def test_bytes_pass_unchanged_and_the_log_has_each_lines_last_state(project):
    script = """
        import sys
        for n in range(1_000_000):
            sys.stdout.buffer.write(b"\\r%d" % n)
        sys.stdout.buffer.write(b"\\n\\xff\\xfe not UTF-8\\r\\nunfinished")
    """
    printed = project.write({"train.py": script}).run(text=False).stdout
    assert printed == project.call("python", "train.py", text=False).stdout
    assert project.log().rpartition(b"\r")[2] == b"999999\n\xff\xfe not UTF-8\nunfinished\n"


@pytest.mark.parametrize(("ending", "last"), [("", 0.25), ("os.kill(os.getpid(), 9)", 0.5)])
def test_a_line_that_was_broken_off_is_in_the_log_and_gives_no_metric(project, ending, last):
    script = f"""
        import os
        print("loss: 0.5")
        print("1/9 loss: 0.4\\r2/9 loss: 0.25", end="", flush=True)
        {ending}
    """
    project.write({"train.py": script}).run("python", "train.py", code=None)
    assert project.samerun("logs").stdout == "loss: 0.5\n2/9 loss: 0.25\n"
    assert project.show()["metrics"]["loss"]["last"] == last


def test_real_progress_bars_do_not_make_equal_runs_differ(project):
    project.activate(TESTS_OWN)
    script = """
        import random, time, tqdm
        for epoch in tqdm.trange(2, mininterval=0):
            bar = tqdm.trange(30, leave=False, mininterval=0.003)
            for step in bar:
                time.sleep(random.random() / 500)
                bar.set_postfix(loss=1 / (step + 1), refresh=False)
            print(f"epoch {epoch} val loss {epoch / 3:.3f}", flush=True)
    """
    project.write({"train.py": script})
    for _ in range(2):
        project.run(stderr=subprocess.STDOUT)
    assert project.json("diff")["verdict"] == "identical"
    assert project.metric("val_loss") == [(0, 0.0), (1, 0.333)]


def test_a_trial_tells_frequent_output_before_a_start_from_that_of_its_run(api):
    script = """
        import time, samerun
        for number in range(6):
            samerun.start(name=f"run{number}")
            for step in range(23 + 3 * number):
                print(f"step {step} loss {number}.5", flush=True)
                time.sleep(0.01)
    """
    api.write({"train.py": script}).call("python", "train.py")
    for number in (1, 3):
        assert api.replay(f"run{number}", "--current-env")["points"] == 23 + 3 * number


def test_a_reader_that_leaves_breaks_the_commands_pipe(project):
    running = project.start(SAMERUN, "run", "--", "yes")
    running.stdout.close()
    assert running.wait(60) == -signal.SIGPIPE


def test_a_background_process_neither_holds_samerun_up_nor_loses_its_output(project):
    os.mkfifo(project.outside / "go")
    running = project.start(SAMERUN, "run", "--", "sh", "-c", "(read _ < ../go; echo late) &")
    assert running.wait(60) == 0
    (project.outside / "go").write_text("\n")
    assert running.stdout.read() == "late\n"


def test_a_shell_script_has_its_main_process_found(project):
    script = "export SCALE=2\npython prep.py && python fit.py --lr 3 && python report.py\n"
    fit = "import argparse; p = argparse.ArgumentParser(); p.add_argument('--lr'); p.parse_args()"
    project.write({"go": script, "prep.py": "", "fit.py": fit, "report.py": ""})
    (project / "go").chmod(0o755)
    project.run("./go")
    shown = project.show()
    assert (shown["command"], shown["config"]) == (["./go"], {"lr": "3"})
    assert [process["command"][1] for process in shown["processes"]] == [
        "fit.py",
        "prep.py",
        "report.py",
    ]
    assert (shown["variables"]["SCALE"], shown["launch_variables"]["SCALE"]) == ("2", None)


@pytest.mark.parametrize("command", ["export PYTHONPATH=.; python train.py", "python -I train.py"])
def test_the_recorder_survives_a_reset_path_where_samerun_is_installed(api, command):
    api.write({"train.py": "open('README.md').read()"})
    api.run("sh", "-c", command, env={"SAMERUN_PRELOAD": "off"})
    assert [found["path"] for found in api.show()["inputs"]] == ["README.md"]


def test_a_python_that_did_not_load_the_recorder_is_described_from_outside(project, bare):
    project.write({"train.py": "input()"})
    command = ("sh", "-c", "export PYTHONPATH=.; python train.py; true")
    project.variables["SAMERUN_PRELOAD"] = "off"
    running = project.start(SAMERUN, "run", "--", *command, stdin=subprocess.PIPE)
    assert "PYTHONPATH=.:$PYTHONPATH" in running.stderr.readline()
    running.communicate("\n")
    shown = project.show()
    assert shown["python"]["prefix"] == str(bare.path)
    assert "could not enter" in gap_text(shown)


def test_what_an_unwatched_run_used_is_unknown_so_any_module_is_a_suspect(project):
    for text in ("x = 1", "x = 2"):
        project.write({"train.py": "", "part.py": text}).run("python", "-I", "train.py")
    assert project.show()["python"]["version"] == sys.version.split()[0]
    assert project.suspects() == [("file", "project/part.py")]


def test_a_command_without_python_is_recorded_with_a_gap(project):
    project.run("sh", "-c", "echo loss 0.5")
    shown = project.show()
    assert (shown["python"], shown["metrics"]["loss"]["last"]) == (None, 0.5)
    assert "no Python process was seen" in gap_text(shown)


def test_an_old_interpreter_runs_and_is_described_from_outside(project):
    python = other_python("2.7", "3.6", "3.7", "3.8", "3.9")
    project.write({"train.py": "import sys; print(sys.version.split()[0])"})
    version = project.run(python, "train.py").stdout.strip()
    shown = project.show()
    assert shown["python"]["version"] == version
    assert "3.10 or newer" in gap_text(shown)


@pytest.mark.parametrize("versions", [("3.10",), ("3.14", "3.13", "3.12")])
def test_an_interpreter_of_another_version_is_recorded_from_within(project, versions):
    project.write({"train.py": "import part; open('README.md').close()", "part.py": ""})
    assert project.run(other_python(*versions), "-W", "error", "train.py").stderr == ""
    shown = project.show()
    assert shown["python"]["version"].startswith(versions)
    assert "part" in shown["modules"]
    assert [found["path"] for found in shown["inputs"]] == ["README.md"]


def test_a_run_within_a_run_is_its_own(project):
    project.write({"train.py": "print('loss 1')"})
    project.run(
        "sh", "-c", f"{SAMERUN} run --name inner -- python train.py", flags=["--name", "outer"]
    )
    assert project.show("outer")["processes"] == []
    assert len(project.show("inner")["processes"]) == 1
    assert not any(name.startswith("SAMERUN_L") for name in project.show("inner")["variables"])


def test_argparse_gives_the_config_with_subcommands_and_odd_values(project):
    script = """
        import argparse, pathlib
        parser = argparse.ArgumentParser()
        parser.add_argument("--out", type=pathlib.Path, default="out")
        parser.add_argument("--limit", type=float, default=float("inf"))
        train = parser.add_subparsers(dest="mode").add_parser("train")
        train.add_argument("--sizes", type=int, nargs="+")
        train.set_defaults(act=print, thing=object())
        parser.parse_args()
    """
    assert project.record(script, "train", "--sizes", "1", "2")["config"] == {
        "out": "out",
        "limit": "Infinity",
        "mode": "train",
        "sizes": [1, 2],
        "act": "builtins.print",
        "thing": "<object object>",
    }


def test_resuming_keeps_every_point_and_the_later_attempt_wins(api):
    script = """
        import sys, samerun
        first, last, value = map(int, sys.argv[1:])
        for step in range(first, last):
            samerun.log({"loss": value}, step)
    """
    first = api.record(script, "0", "100", "1", flags=["--name", "long"])
    api.record(None, "0", "1", "9")
    shown = api.record(None, "50", "120", "2", flags=["--resume", "long"])
    assert (shown["id"], shown["command"][-1], len(shown["attempts"])) == (first["id"], "2", 2)
    assert api.metric("loss") == [(step, 1 if step < 50 else 2) for step in range(120)]
    assert api.metric("loss", attempt=1) == [(step, 1) for step in range(100)]
    assert shown["metrics"]["loss"]["count"] == 120


@pytest.mark.parametrize("extended", ["$PYTHONPATH:src", "src:$PYTHONPATH"])
def test_extending_an_unset_pythonpath_still_adds_the_working_directory(project, extended):
    project.write({"bin/train.py": "import sys, model; print(sys.path)", "model.py": ""})
    command = ("sh", "-c", f"PYTHONPATH={extended} python bin/train.py")
    assert project.run(*command).stdout == project.call(*command).stdout
    assert project.show()["variables"]["PYTHONPATH"] == extended.replace("$PYTHONPATH", "")


def test_a_program_may_sync_its_redirected_output(project):
    project.write({"train.py": "import os, sys; print(1, flush=True); os.fsync(sys.stdout)"})
    project.call("sh", "-c", f"{SAMERUN} run python train.py > out.txt")
    assert (project / "out.txt").read_text() == "1\n"
    assert "No space left" in project.call("sh", "-c", f"{SAMERUN} run echo > /dev/full").stderr


def test_curses_gets_single_keys(project):
    script = (
        "import curses; print('got', curses.wrapper(lambda s: (s.addstr('ready'), s.getkey())[1]))"
    )
    terminal = Terminal(project.write({"train.py": script}), *RUN, env={"TERM": "xterm"})
    terminal.expect("ready")
    terminal.type("k")
    terminal.expect("got k")
    assert terminal.finish() == 0


def test_two_signals_to_the_group_arrive_once_each(project):
    running = project.write({"train.py": COUNTS_SIGNALS}).start(*RUN, int(signal.SIGRTMIN))
    running.stdout.readline()
    os.killpg(running.pid, signal.SIGRTMIN)
    time.sleep(0.3)
    os.killpg(running.pid, signal.SIGRTMIN)
    assert running.communicate()[0] == "received 2\n"


def test_a_closed_stream_stays_closed(project):
    project.write({"train.py": "import sys; print(sys.stderr)"})
    assert project.call("sh", "-c", f"{SAMERUN} run python train.py 2>&-").stdout == "None\n"
