"""When a run from the store stands for a Trial, and when it must not."""

import json
import os
import shutil
import signal

import pytest

from support.environments import wheel
from support.project import SAMERUN, Folder, gap_text, is_alive, wait_for
from support.suites import TRAIN, begin, branch, compare, made, misses, runs, suite


def planned(project, *arguments, **options):
    return project.json("compare", "--plan", *arguments, **options)


def test_each_part_of_the_key_gives_a_miss_that_names_it(project):
    index = project.use_index(project.outside / "index")
    wheel(index, "lib", "1.0", {"lib.py": ""})
    top = 'data = ["data"]\nenv = ["MODE"]'
    begin(
        project,
        {"requirements.txt": "lib\n", ".gitignore": "data\n", "data/x": "1"},
        seeds=[0],
        top=top,
    )
    assert misses(planned(project)) == {"never run before"}
    assert not project.store.exists()
    answer = compare(project, verdict="identical")
    assert (answer["trials_run"], answer["trials_cached"]) == (1, 1)  # The sides are equal.

    def miss_with(files=None, env=None, **options):
        project.write(
            {"samerun.toml": suite(**{"seeds": [0], "top": top, **options}), **(files or {})}
        )
        return misses(planned(project, env=env))

    assert miss_with(own='timeout = 99\ntags = ["x"]\nmetrics.acc = { better = "higher" }') == set()
    assert miss_with(env={"EDITOR": "ed", "HF_TOKEN": "hf_" + "a" * 34}) == set()
    assert miss_with(command="python train.py {seed} fast") == {"the command changed"}
    assert miss_with(own="timeout = 0.001") == {"the earlier run took longer than the time limit"}
    assert miss_with(seeds=[0, 7]) == {"a new seed"}
    assert miss_with(own="threads = 2") == {"threads changed: 1 → 2"}
    assert miss_with(env={"MODE": "x"}) == {"variable MODE changed: none → x"}
    assert miss_with(env={"MKL_CBWR": "AVX"}) == {"variable MKL_CBWR changed: none → AVX"}
    assert miss_with(own='data = ["data/x"]') == {"the suite now lists data/x"}
    assert miss_with({"data/x": "2"}) == {"the data in data changed"}
    wheel(index, "lib", "2.0", {"lib.py": ""})
    assert miss_with({"data/x": "1"}) == {"package lib changed: 1.0 → 2.0"}


def test_a_wheel_that_is_named_by_its_path_is_in_the_key_by_its_content(project):
    path = wheel(project.outside / "wheels", "lib", "1.0", {"lib.py": "SCALE = 1"})
    begin(project, {"requirements.txt": f"{path}\n"}, seeds=[0])
    compare(project, verdict="identical")
    assert planned(project)["trials_to_run"] == 0
    wheel(project.outside / "wheels", "lib", "1.0", {"lib.py": "SCALE = 2"})
    assert planned(project)["trials_to_run"] == 1


def test_a_run_from_another_cpu_or_a_removed_one_is_a_miss(project):
    begin(project, seeds=[0])
    (run,) = runs(compare(project, verdict="identical"), "reference")
    cpu = project.show(run)["machine"]["cpu"]
    for journal in project.files("journal.jsonl"):
        project.rewrite(journal, journal.read_text().replace(json.dumps(cpu), '"Abacus"'))
    assert misses(planned(project)) == {f"the hardware changed: Abacus → {cpu}"}
    project.samerun("rm", run, "--yes")
    assert misses(planned(project)) == {"never run before"}
    project.samerun("prune", "--yes", "--spare-hours", "0")
    assert not list(project.store.glob("results/*"))


def test_only_what_is_new_is_run_and_fresh_runs_all(project):
    begin(project, seeds=[0])
    compare(project, verdict="identical")
    other = '[experiments.other]\ncommand = "python train.py 1{seed}"\nseeds = [0]\nmetrics.loss = { better = "lower" }'
    project.write({"samerun.toml": suite(seeds=[0, 1], own=other)})
    assert made(compare(project, verdict="identical"), "reference") == [("tiny", 1), ("other", 0)]
    answer = compare(project, "--fresh", "--only", "other", verdict="identical")
    assert (answer["trials_run"], answer["trials_cached"]) == (2, 0)


def test_the_suites_table_in_pyproject_is_no_part_of_the_content(project):
    begin(project, {"pyproject.toml": "[tool.ruff]\nline-length = 80\n"})
    nested = "[tool.samerun]\n" + suite().replace("[experiments", "[tool.samerun.experiments")
    (project / "samerun.toml").unlink()

    def hashes(pyproject):
        answer = planned(project.write({"pyproject.toml": pyproject + nested}))
        return {answer[side]["content_hash"] for side in ("reference", "candidate")}

    assert len(hashes("[tool.ruff]\nline-length = 80\n")) == 1
    assert len(hashes("[tool.ruff]\nline-length = 81\n")) == 2


def test_markdown_counts_once_a_run_reads_it(project):
    begin(
        project,
        {"settings.py": "SCALE = len(open('docs/prompt.md').read())", "docs/prompt.md": "Be"},
    )
    project.write({"docs/prompt.md": "Be brief"})
    answer = compare(project, verdict="worse")
    assert answer["reference"]["content_hash"] == answer["candidate"]["content_hash"]
    assert misses(answer, "candidate") == {"docs/prompt.md changed, and the run read it"}
    assert planned(project.write({"README.md": "Other"}))["trials_to_run"] == 0


def test_what_is_ignored_can_be_set(project):
    begin(project, top='ignore = ["docs/", "*.png"]')
    for name, is_ignored in (("docs/a/b.py", True), ("x/Plot.PNG", True), ("NOTES.md", False)):
        answer = planned(project.write({name: "x"}))
        assert (
            answer["reference"]["content_hash"] == answer["candidate"]["content_hash"]
        ) == is_ignored


def test_data_that_was_not_declared_is_checked_all_the_same(project):
    data = project.outside.write({"scale.txt": "1"}) / "scale.txt"
    begin(project, {"settings.py": f"SCALE = int(open({str(data)!r}).read())"}, seeds=[0])
    compare(project, verdict="identical")
    data.write_text("2")
    assert misses(planned(project)) == {f"{data} changed, and the run read it"}


def test_a_team_shares_references_through_the_store(project):
    begin(project, seeds=[0])
    compare(project, verdict="identical")
    theirs = project.outside / "their clone"
    project.git("clone", "--quiet", ".", theirs)
    shared = shutil.move(project.store, project.outside / "shared")
    answer = compare(project, cwd=theirs, env={"SAMERUN_DIR": shared}, verdict="identical")
    assert answer["trials_run"] == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_comparison_leaves_no_process_and_goes_on(project, number):
    gate = project.outside / "gate"
    hold = f"""
    import os, time
    print("pid", os.getpid())
    while sys.argv[1] == "1" and not os.path.exists({str(gate)!r}):
        time.sleep(0.05)
    """
    begin(project, {"train.py": TRAIN + hold})
    process = project.start(SAMERUN, "compare", "--jobs", "1")
    wait_for(lambda: project.log().count(b"pid") == 2)
    os.kill(process.pid, number)
    assert "Traceback" not in process.communicate()[1]
    pids = [int(line.split()[1]) for line in project.log().splitlines() if line.startswith(b"pid")]
    wait_for(lambda: not any(map(is_alive, pids)))
    gate.touch()
    assert made(compare(project, verdict="identical"), "reference") == [("tiny", 1)]


def test_throughput_leaves_out_the_warm_up_and_says_when_its_reference_is_old(project):
    script = (
        TRAIN
        + "\n    import time; speed = 100 + SCALE + time.time() % 1 / 1000"
        + "\n    for step in range(10):\n        print('step', step, 'sps', speed if step else 1)"
    )
    begin(
        project, {"train.py": script}, own='metrics.sps = { better = "higher", tolerance = 0.05 }'
    )
    compare(project, verdict="identical")
    branch(project, "scaled", {"settings.py": "SCALE = 1.001"})
    speed = compare(project, "scaled", verdict="same")["results"][1]
    assert 101 < speed["reference"] < 102
    assert "the reference was measured at another time" in speed["note"]


def test_a_reference_that_is_behind_its_upstream_is_pointed_out(project):
    begin(project)
    clone = project.outside / "clone"
    project.git("clone", "--quiet", ".", clone)
    project.commit("Later")
    Folder(clone).git("fetch", "--quiet")
    assert "main: it lacks 1 of its upstream's commits" in gap_text(planned(project, cwd=clone))


def test_what_prepare_or_a_shell_read_and_what_lies_behind_links_and_paths_is_checked(project):
    far = Folder(project.outside / "far").write({"x": "1", "lib.py": "", "raw": "1"})
    (project / "linked").symlink_to(far.path)
    files = {
        "prepare.py": f"open('made', 'w').write(open('p.md').read() + open('{far / 'raw'}').read())",
        "settings.py": f"import sys; sys.path.append('{far.path}'); import lib; SCALE = int(open('linked/x').read() + open('made').read())",
        "run.sh": "python train.py $(cat seed.md)",
        "p.md": "1",
        "seed.md": "1",
        ".gitignore": "made",
    }
    begin(project, files, seeds=[0], command="sh run.sh", top='prepare = "python prepare.py"')
    compare(project, verdict="identical")
    assert misses(planned(project.write({"made": "the user's own", "README.md": ""}))) == set()
    for folder, name, shown in (
        (project, "p.md", "p.md"),
        (project, "seed.md", "seed.md"),
        (far, "raw", far / "raw"),
        (far, "lib.py", far / "lib.py"),
        (far, "x", "linked/x"),
    ):
        before = (folder / name).read_text()
        folder.write({name: "2"})
        assert misses(planned(project), "candidate") == {f"{shown} changed, and the run read it"}
        folder.write({name: before})


def test_files_that_are_not_saved_and_words_that_are_redacted_are_in_the_key(project):
    large = bytearray(65 * 2**20)
    begin(
        project,
        {"train.env": "LR=1", "w.bin": bytes(large)},
        command="python train.py 0 --api-key abc",
    )

    def key(files):
        return planned(project.write(files))["trials"][1]["key"]

    large[12_345_678] = 1
    edits = (
        {},
        {"train.env": "LR=9"},
        {"w.bin": bytes(large)},
        {"samerun.toml": suite("python train.py 0 --api-key abd")},
    )
    assert len(set(map(key, edits))) == 4
