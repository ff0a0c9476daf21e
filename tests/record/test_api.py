"""`samerun.start` and `log`, alone and within `samerun run`."""

import math
import subprocess

import pytest

import samerun
from support.environments import TESTS_OWN
from support.project import Folder, gap_text, named, paths


def script(api, text, *arguments, **options):
    api.write({"train.py": text})
    return api.call("python", "train.py", *arguments, **options)


def test_start_alone_records_the_whole_setup(api):
    api.commit(files={"part.py": "", "data.csv": "1", "declared.csv": "2"})
    text = """
        import logging, samerun, part
        logging.basicConfig()
        with samerun.start("base", {"lr": 0.1, "db": {"password": "open " + "sesame"}}, tags="a", inputs=["declared.csv"]) as run:
            open("data.csv").read(); open("out.txt", "w").write("x")
            run.log({"loss": 0.1 + 0.2}, step=5)
            logging.warning("val accuracy 0.9, open %s", "sesame")
            print(run.id)
    """
    printed = script(api, text, "--flag").stdout
    shown = api.show("base")
    assert (shown["id"], shown["status"], shown["tags"]) == (printed.strip(), "finished", ["a"])
    assert shown["command"] == ["python", "train.py", "--flag"]
    assert shown["config"] == {"lr": 0.1, "db": {"password": "<redacted>"}}
    assert (paths(shown["inputs"]), paths(shown["outputs"])) == (
        ["data.csv", "declared.csv"],
        ["out.txt"],
    )
    assert named(shown["packages"], "samerun")["imported"] is True
    assert "part" in shown["modules"]
    assert shown["machine"]["cpu_affinity"] >= 1
    assert shown["metrics"]["loss"] == {
        "count": 1,
        "last": 0.1 + 0.2,
        "step": 5,
        "evidence": "logged",
    }
    assert shown["metrics"]["val_accuracy"]["evidence"] == "printed"
    assert shown["gaps"] == []
    assert b"open sesame" not in api.stored()


def test_recording_imports_only_the_standard_library_and_draws_no_random_number(api):
    text = """
        import random, sys
        state, before = random.getstate(), set(sys.modules)
        import samerun
        assert set(sys.modules) - before == {"samerun"}
        with samerun.start() as run:
            run.log({"loss": 1})
        assert random.getstate() == state
        print({name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
    """
    api.activate(TESTS_OWN)
    assert script(api, text).stdout == "{'samerun'}\n"


def test_arguments_parsed_before_start_are_the_config(api):
    text = """
        import argparse, samerun
        def main():
            parser = argparse.ArgumentParser(); parser.add_argument("--lr", type=float)
            options = parser.parse_args()
            samerun.start()
        main()
    """
    script(api, text, "--lr", "2")
    assert api.show()["config"] == {"lr": 2.0}


def test_start_joins_an_enclosing_run(api):
    text = (
        "import samerun\nwith samerun.start('mine', {'a': 1}) as run: run.log({'loss': 1})\nexit(5)"
    )
    shown = api.record(text, code=5, flags=["--tag", "t"])
    assert len(api.json("ls")["runs"]) == 1
    assert (shown["name"], shown["tags"], shown["config"], shown["exit_code"]) == (
        "mine",
        ["t"],
        {"a": 1},
        5,
    )
    assert api.show("mine")["metrics"]["loss"]["count"] == 1


@pytest.mark.parametrize("launched", [True, False])
def test_each_start_of_a_sweep_is_a_run_with_its_own_ending(api, launched):
    text = """
        import samerun
        with samerun.start("first"):
            samerun.log({"loss": 1})
        samerun.start("second").log({"loss": 2})
        samerun.start("third").log({"loss": 3})
        raise RuntimeError("late")
    """
    api.write({"train.py": text})
    api.run(code=1) if launched else api.call("python", "train.py", code=1)
    runs = [
        (run["name"], run["status"], run["metrics"]["loss"]["last"])
        for run in api.json("ls")["runs"]
    ]
    assert runs == [("third", "failed", 3), ("second", "finished", 2), ("first", "finished", 1)]


def test_runs_from_a_prompt_say_that_they_have_no_command(api):
    typed = "import samerun\nsamerun.start('a')\n1 / 0\nsamerun.start('b')\n1 / 0\n"
    api.call("python", "-i", input=typed)
    for name in "ab":
        shown = api.show(name)
        assert (shown["command"], shown["status"]) == ([], "finished")
        assert "no command to replay" in gap_text(shown)


@pytest.mark.parametrize(
    ("ending", "returncode", "recorded"),
    [
        ("pass", 0, ("finished", 0)),
        ("raise ValueError", 1, ("failed", 1)),
        ("sys.exit(3)", 3, ("failed", 3)),
        ("try: 1 / 0\nfinally: run.finish()", 1, ("failed", 1)),
        ("exit(3)", 3, ("failed", 3)),
        ("sys.exit('message')", 1, ("failed", 1)),
        ("try: sys.exit(3)\nexcept SystemExit: pass", 0, ("finished", 0)),
        ("with run: raise SystemExit(6)", 6, ("failed", 6)),
        ("raise SystemExit(6)", 6, ("finished", None)),
        ("raise KeyboardInterrupt", -2, ("killed", None)),
        ("os._exit(4)", 4, ("crashed", None)),
        ("os._exit(0)", 0, ("finished", 0)),
    ],
)
def test_the_ending_without_a_launcher(api, ending, returncode, recorded):
    script(api, f"import os, sys, samerun\nrun = samerun.start()\n{ending}", code=returncode)
    shown = api.show()
    assert (shown["status"], shown["exit_code"]) == recorded
    assert ("the exit code" in gap_text(shown)) == (recorded == ("finished", None))


@pytest.mark.parametrize("launched", [True, False])
def test_an_error_that_is_caught_counts_if_the_script_exits_for_it(api, launched):
    start = """
        import contextlib, sys, samerun
        samerun.start()
        def main():
            try: {}["lr"]
            except KeyError: sys.exit(1)
    """
    for end, error in (
        ("main()", "KeyError: 'lr'"),
        ("with contextlib.suppress(SystemExit): main()\n        sys.exit(1)", None),
    ):
        api.write({"train.py": f"{start}    {end}"})
        api.run(code=1) if launched else api.call("python", "train.py", code=1)
        assert api.show()["error"] == error
    api.write({"train.py": f"{start}    with contextlib.suppress(SystemExit): main()"})
    api.run("sh", "-c", "python train.py; exit 1", code=1)
    assert api.show()["error"] is None


@pytest.mark.parametrize("launched", [True, False])
@pytest.mark.parametrize("start_method", ["fork", "spawn", "forkserver"])
def test_workers_make_no_extra_run_and_no_doubled_row(api, start_method, launched):
    text = f"""
        import multiprocessing, samerun
        run = samerun.start()  # Unguarded, so that spawned workers come by here too.
        def work(step):
            samerun.log({{"part": step}}, step)
        if __name__ == "__main__":
            run.log({{"loss": 1}})
            with multiprocessing.get_context("{start_method}").Pool(2) as pool:
                pool.map(work, range(20), 1)
            run.log({{"loss": 2}})
    """
    api.write({"train.py": text})
    api.run() if launched else api.call("python", "train.py")
    assert [run["status"] for run in api.json("ls")["runs"]] == ["finished"]
    assert len(api.show()["processes"]) == 1
    assert api.metric("loss") == [(0, 1), (1, 2)]
    assert api.metric("part") == [(step, step) for step in range(20)]


def test_a_forked_child_that_exits_does_not_end_the_run(api):
    text = """
        import os, sys, samerun
        with samerun.start() as run:
            if os.fork() == 0:
                sys.exit(7)
            os.wait()
            run.log({"loss": 1})
    """
    script(api, text)
    assert (api.show()["exit_code"], api.metric("loss")) == (0, [(0, 1)])


def test_threads_may_start_a_run_and_log_at_once(api):
    text = """
        import samerun, threading
        def work(name):
            for step in range(2000):
                samerun.log({name: step, "shared": 1.0}, step)
        starter = threading.Thread(target=samerun.start); starter.start(); starter.join()
        for name in "abcd":
            threading.Thread(target=work, args=[name]).start()
    """
    script(api, text)
    shown = api.show()
    assert (shown["status"], shown["metrics"]["shared"]["count"]) == ("finished", 8000)
    assert api.metric("c") == [(step, step) for step in range(2000)]


def test_scalars_are_converted_and_other_values_warn_once(api):
    api.activate(TESTS_OWN)
    text = """
        import fractions, numpy as np, samerun, torch
        run = samerun.start()
        for step in np.arange(3):
            run.log({
                "f32": np.float32(0.1), "f64": np.float64(0.1), "zero_d": np.array(2), "flag": True,
                "tensor": torch.tensor(0.5, requires_grad=True) * 3, "half": fractions.Fraction(1, 2),
                "nested": {"a": {"b": 4}}, "nan": float("nan"), "low": -np.inf, 7: 7,
                "vector": np.ones(3), "none": None, "word": "1.5", "huge": 10**400,
            }, step=step)
        run.log(None); run.log({"late": 1}, step="soon")
        run.finish(); run.log({"after": 1})
    """
    warnings = script(api, text).stderr.splitlines()
    last = {name: found["last"] for name, found in api.show()["metrics"].items()}
    assert last == {
        "f32": 0.10000000149011612,
        "f64": 0.1,
        "zero_d": 2,
        "flag": 1,
        "tensor": 1.5,
        "half": 0.5,
        "nested/a/b": 4,
        "nan": "NaN",
        "low": "-Infinity",
        "7": 7,
        "late": 1,
    }
    for key in ("'vector'", "'none'", "'word'", "'huge'", "mapping", "no step", "finished run"):
        assert sum(key in line for line in warnings) == 1
    assert len(warnings) == 7
    assert math.isnan(api.metric("nan")[2][1])


def test_log_without_a_run_warns_and_records_nothing(api):
    assert "without `samerun.start`" in script(api, "import samerun; samerun.log({'a': 1})").stderr
    assert not api.store.exists()


def test_the_public_surface_is_what_the_manual_lists():
    assert sorted(samerun.__all__) == [
        "Environment",
        "RecordedRun",
        "Run",
        "SamerunError",
        "StepLogger",
        "environment",
        "get_logger",
        "load",
        "log",
        "query",
        "start",
    ]
    assert all(getattr(samerun, name).__doc__ for name in samerun.__all__)


def test_load_opens_a_run_by_name_and_names_what_is_missing(api, monkeypatch):
    api.record(
        "import samerun; samerun.start('base', {'lr': 1}).log({'loss': 2}, 3); print('f1=0.5')"
    )
    monkeypatch.chdir(api.path)
    run = samerun.load("base")
    assert (run.name, run.status, run.config, run.metric("loss")) == (
        "base",
        "finished",
        {"lr": 1},
        [(3, 2)],
    )
    assert run.metric("f1") == [(0, 0.5)]
    assert run.to_dict() == api.show()
    with pytest.raises(samerun.SamerunError, match="no metric 'lost'; it has: loss"):
        run.metric("lost")
    with pytest.raises(samerun.SamerunError, match="no run 'other'"):
        samerun.load("other")


def test_the_standard_streams_stay_the_objects_that_they_were(api):
    text = "import samerun, sys\nout = sys.stdout\nsamerun.start()\nprint(out is sys.stdout, out.write('x'))"
    assert script(api, text, stderr=subprocess.STDOUT).stdout == "xTrue 1\n"
    assert api.log() == b"xTrue 1\n"


def test_a_sweeps_first_run_does_not_get_the_output_of_the_next(api):
    api.record("import samerun\nfor n in '12': samerun.start(n); print('loss', n)")
    assert [api.metric("loss", name) for name in "12"] == [[(0, 1)], [(0, 2)]]


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_jobs_in_worker_processes_are_runs_of_their_own(api, start_method):
    text = f"""
        import multiprocessing, samerun
        def job(n):
            samerun.start(f"job{{n}}").log({{"loss": n}})
        if __name__ == "__main__":
            for n in range(2):
                worker = multiprocessing.get_context("{start_method}").Process(target=job, args=[n])
                worker.start(); worker.join()
    """
    api.record(text)
    assert [api.metric("loss", f"job{n}") for n in range(2)] == [[(0, 0)], [(0, 1)]]
    assert {run["status"] for run in api.json("ls")["runs"]} == {"finished"}


def test_a_run_can_be_copied_and_pickled(api):
    text = """
        import copy, pickle, samerun
        run = samerun.start()
        copy.deepcopy(run).log({"loss": 1})
        pickle.loads(pickle.dumps(run)).log({"loss": 2})
    """
    script(api, text)
    assert api.metric("loss") == [(0, 1), (1, 2)]


def test_rows_never_go_to_a_file_of_the_programs(api):
    text = """
        import os, samerun
        run = samerun.start(); run.log({"loss": 1.0})
        os.closerange(3, 4096)
        with open("weights", "w") as file:
            run.log({"loss": 2.0})
    """
    script(api, text)
    assert ((api / "weights").read_text(), api.metric("loss")) == ("", [(0, 1), (1, 2)])


def test_start_works_beside_modules_named_like_standard_ones(api):
    api.write({f"{name}.py": "MINE = True" for name in ("token", "select", "ast", "json")})
    script(
        api,
        "import token, samerun; samerun.start().log({'a': 1}); import ast; token.MINE, ast.MINE",
    )
    assert api.metric("a") == [(0, 1)]


def test_a_replaced_stream_is_a_gap(api):
    script(
        api,
        "import io, samerun, sys; samerun.start(); sys.stdout = io.TextIOWrapper(sys.stdout.buffer)",
    )
    assert "replaced a standard stream" in gap_text(api.show())


def test_equal_jobs_of_a_launched_sweep_have_no_suspect(api):
    api.outside.write({"data.txt": "1"})
    api.record(
        "import samerun\nopen('../data.txt').read()\nfor _ in 'ab': samerun.start().log({'loss': 1})"
    )
    assert (api.suspects(), len(api.show()["inputs"])) == ([], 1)


def test_a_job_that_starts_in_a_dated_folder_of_its_own_belongs_to_the_project(
    folder, with_samerun
):
    folder.activate(with_samerun)
    text = """
        import os, time, samerun
        time.sleep(0.1)
        os.makedirs(job := f"outputs/{time.time()}"); os.chdir(job)
        open("config.yaml", "w").write(job)
        samerun.start().log({"loss": 1})
    """
    for _ in range(2):
        script(folder, text)
    assert (folder.show()["cwd"], folder.suspects()) == (str(folder.path), [])


@pytest.mark.parametrize("launch", ["python train.py", "python -m train", "python $PWD/train.py"])
@pytest.mark.parametrize("chosen", [None, "store"])
def test_a_script_that_leaves_its_project_before_start_still_records_it(api, launch, chosen):
    elsewhere = Folder(api.outside / "elsewhere")
    text = f"import os, samerun; os.chdir('{elsewhere.path}'); samerun.start().log({{'loss': 1}})"
    commit, variables = api.commit(files={"train.py": text}), {"SAMERUN_DIR": chosen}
    api.call("sh", "-c", launch, env=variables)
    shown = api.show(env=variables)
    assert (shown["cwd"], shown["sources"][0]["commit"]) == (str(api.path), commit)
    assert list(elsewhere.path.iterdir()) == []


def test_whole_numbers_past_64_bits_are_kept_exactly(api):
    big = 2**127 + 1
    text = f"""
        import sys, samerun
        run = samerun.start(config={{"entropy": {big} + int(sys.argv[1])}})
        for step in range(20_000):
            run.log({{"flos": {big} + step + int(sys.argv[1]), "loss": 0.5}}, step)
        print("tokens", {big})
    """
    shown = api.record(text, "0", flags=["--scrape", "tokens"])
    assert (shown["config"]["entropy"], shown["metrics"]["flos"]["last"]) == (big, big + 19_999)
    for _ in range(2):  # The second comes from the cache.
        found = api.json("metrics", "last", "flos", "tokens")["metrics"]
        assert (found["flos"][7], found["tokens"]) == ([7, big + 7], [[0, big]])
    api.record(None, "1")
    answer = api.json("diff", "--rtol", "0")
    assert (answer["divergence"]["a"], answer["divergence"]["b"]) == (big, big + 1)
    assert f"{big} → {big + 1}" in api.samerun("diff").stdout
