"""A run from the store counts only while all that it used is unchanged."""

import os
import sys

import pytest

from support.environments import wheel
from support.project import Folder
from support.suites import begin, branch, compare, misses, problems, suite


def why_missed(project, **variables):
    return misses(project.json("compare", "--plan", "--current-env", env=variables))


def test_any_variable_counts_but_a_terminals_that_the_code_does_not_name(project):
    begin(project, {"settings.py": "import os; SCALE = len(os.getenv('COLUMNS', ''))"}, seeds=[0])
    compare(project, "--current-env", verdict="identical", env={"EPOCHS": "1", "TERM": "xterm"})
    terminal = {"TERM": "screen", "TMUX": "/t,1,0", "SSH_TTY": "/dev/pts/4", "SLURM_JOB_ID": "4"}
    terminal |= {"ATUIN_SESSION": "a", "SECURITYSESSIONID": "186a6", "NVIM": "/run/x"}
    assert why_missed(project, EPOCHS="1", **terminal) == set()
    assert why_missed(project, EPOCHS="10") == {"variable EPOCHS changed: 1 → 10"}
    assert why_missed(project) == {"variable EPOCHS changed: 1 → none"}
    assert why_missed(project, EPOCHS="1", COLUMNS="9") == {"variable COLUMNS changed: none → 9"}


def test_what_the_run_and_its_launch_script_read_counts(project, environment):
    outside = Folder(project.outside / "data")
    home = Folder(project.variables["HOME"])
    files = {"x": "1", "listed/1": "", "rate": "1", "settings.sh": "N=1", "inner": "1"}
    outside.write(files)
    home.write({".cache/rows": "1"})
    environment.install(wheel(project.outside / "index", "dep", "1.0", {"dep.py": "K = 1"}))
    project.activate(environment)
    settings = f"""
        import os, dep
        open("{outside / "x"}"), open("{home / ".cache/rows"}"), open("made.txt")
        SCALE = len(os.listdir("{outside / "listed"}"))
    """
    script = f"""
        D={outside.path}; . $D/settings.sh; echo 1 > made.txt; sh inner.sh
        RATE=$(cat "$D/rate") python train.py $1
    """
    own = {"settings.py": settings, "go.sh": script, "inner.sh": f"read X < {outside / 'inner'}"}
    begin(project, own, command="sh go.sh {seed}", seeds=[0])
    compare(project, "--current-env", verdict="identical")
    assert why_missed(project) == set()

    edited = [outside / name for name in ("x", "rate", "settings.sh", "inner")]
    for path in (*edited, home / ".cache/rows"):
        before = path.read_bytes()
        path.write_bytes(before + b"0")
        assert why_missed(project) == {f"{path} changed, and the run read it"}
        path.unlink()
        assert why_missed(project) == {f"{path} is gone, and the run read it"}
        path.write_bytes(before)
    assert why_missed(project) == set()
    outside.write({"listed/2": ""})
    assert why_missed(project) == {f"{outside / 'listed'} changed, and the run listed it"}
    (environment.site / "dep.py").write_text("K = 2")
    assert why_missed(project) == {"dep.py of package dep was edited"}


def test_what_was_only_tested_for_or_given_to_another_program_counts(project):
    outside = Folder(project.outside / "data")
    there = ("sized", "piped", "shelled", "copied", "counted/1", "looped/1", "conf/0.sh")
    outside.write(dict.fromkeys(there, "N=1"))
    settings = f"""
        import contextlib, glob, os, pathlib, pickle, shutil, subprocess, tempfile
        D, SCALE = "{outside.path}", 1
        os.path.exists(D + "/optional"), pathlib.Path(D, "flag").is_file()
        glob.glob(D + "/more/*"), os.path.getsize(D + "/sized")
        with contextlib.suppress(OSError): open(D + "/tried")
        subprocess.check_output(["cat", D + "/piped"]), os.system(f"wc -l {{D}}/shelled")
        with tempfile.NamedTemporaryFile() as file: os.stat(file.name)
        shutil.copy2("train.py", "copy.txt"); assert pickle.loads(pickle.dumps(os.stat)) is os.stat
    """
    script = f"""
        D={outside.path}; cp $D/copied local.txt; N=$(ls $D/counted | wc -l); . $D/conf/$1.sh
        for f in $D/looped/*; do echo $f; done; [ -f $D/switch ] && N=2
        python train.py $1
    """
    begin(project, {"settings.py": settings, "go.sh": script}, command="sh go.sh {seed}", seeds=[0])
    for name in (*there, "optional", "flag", "more/1", "tried", "switch"):
        assert compare(project, "--current-env", verdict="identical")["trials_run"] == 1
        if name == there[0]:
            assert why_missed(project) == set()
        outside.write({name: "N=10"})
    assert why_missed(project) == {f"{outside / 'switch'} has appeared, and the run looked at it"}


@pytest.mark.parametrize(
    ("shell", "python"),
    [
        ('load() { . "$1"; }; load /dev/null', ""),
        ("for f in README.md; do head -1 $f; done", ""),
        ("", "import subprocess; subprocess.run(['env'], capture_output=True)"),
    ],
)
def test_what_cannot_be_followed_is_a_gap_and_a_miss(project, shell, python):
    project.variables["SAMERUN_PRELOAD"] = "off"
    files = {"go.sh": f"{shell}\npython train.py $1", "settings.py": f"SCALE = 1\n{python}"}
    begin(project, files, command="sh go.sh {seed}", seeds=[0])
    answer = compare(project, "--current-env", verdict="identical")
    assert "unseen-input" in [gap["kind"] for gap in answer["gaps"]]
    assert "are not on record; list its data" in why_missed(project).pop()


@pytest.mark.parametrize(
    "looking",
    [
        "glob.glob('data/*.txt')",
        "list(pathlib.Path('.').rglob('a.txt'))",
        "os.listdir('data')",
        "os.path.exists('data/a.txt')",
    ],
)
def test_ignored_data_that_the_run_looked_for_keeps_it_from_passing(project, looking):
    files = {"settings.py": f"import glob, os, pathlib; SCALE = 1; {looking}", "data/.gitkeep": ""}
    begin(project, {**files, ".gitignore": "*.txt\n"}, seeds=[0])
    compare(project, "--current-env", verdict="identical")
    project.write({"data/a.txt": "1"})
    problem = problems(compare(project, "--current-env", verdict="inconclusive"))
    assert "data/a.txt" in problem
    assert "under `data`" in problem
    for top in ('data = ["data"]', 'ignore = ["*.txt"]'):
        project.write({"samerun.toml": suite(seeds=[0], top=top)})
        compare(project, "--current-env", verdict="identical")


def test_what_the_users_own_runs_left_is_no_missing_data(project):
    settings = """
        import glob, os
        SCALE = 1
        if not os.path.exists("out"): os.mkdir("out")
        glob.glob("out/*.pt"), os.path.exists("last.pt"), glob.glob("**/*.py", recursive=True)
        open("out/2.pt", "w"), open("last.pt", "w")
    """
    begin(project, {"settings.py": settings, ".gitignore": "*.pt\n"}, seeds=[0])
    project.write({"out/1.pt": "", "last.pt": ""})
    answer = compare(project, "--current-env", verdict="identical")
    assert "input" not in [gap["kind"] for gap in answer["gaps"]]


def test_a_doubt_is_a_miss(project):
    with (big := project.outside / "big").open("wb") as file:
        file.truncate(70 * 2**20)
    begin(project, {"settings.py": f"open('{big}'); SCALE = 1"}, seeds=[0])
    compare(project, "--current-env", verdict="identical")
    assert why_missed(project) == set()
    with big.open("r+b") as file:
        os.pwrite(file.fileno(), b"x", 2**19)  # Between two samples.
    assert why_missed(project) == {f"{big} changed, and the run read it"}
    project.variables["SAMERUN_HASH_TIMEOUT"] = "0"
    os.utime(big)
    assert why_missed(project) == {f"{big} was written since, and was not hashed whole"}

    command = "[ -f $(echo README.md) ]; python train.py {seed}"
    project.write({"samerun.toml": suite(command, seeds=[0])})
    compare(project, "--current-env", verdict="identical")
    assert "are not on record; list its data" in why_missed(project).pop()


def test_a_cached_run_depends_on_what_its_launch_script_read(project):
    begin(project, seeds=[0])
    project.outside.write({"lr.txt": "1"})
    command = f"cat $(echo {project.outside.path}/lr.txt); python train.py {{seed}}"
    project.write({"samerun.toml": suite(command, seeds=[0])})
    compare(project, "--current-env", verdict="identical")
    assert why_missed(project) == set()
    project.outside.write({"lr.txt": "2"})
    assert why_missed(project) == {f"{project.outside / 'lr.txt'} changed, and the run read it"}


def test_a_damaged_run_is_made_again(project):
    begin(project, seeds=[0])
    compare(project, "--current-env", verdict="identical")
    project.files("output.log")[0].write_bytes(b"")
    assert "its record is damaged" in why_missed(project).pop()
    assert compare(project, "--current-env", verdict="identical")["trials_run"] == 1


@pytest.mark.parametrize("where", ["settings.py", "prepare.py"])
def test_the_candidate_is_not_blamed_for_a_failure_of_both_sides(project, where):
    files = {"prepare.py": "", where: "import missing"}
    begin(project, files, seeds=[0], top='prepare = "python prepare.py"')
    branch(project, "alike", {"notes.py": ""})
    branch(project, "other", {where: "1 / 0"})
    answer = compare(project, "alike", "--current-env", verdict="inconclusive")
    assert "not to blame" in answer["results"][0]["note"]
    assert problems(answer, "reference") == problems(answer) != ""
    compare(project, "other", "--current-env", verdict="failed")


@pytest.mark.parametrize(
    ("command", "head"),
    [
        ("uv run --with 'liba>=1,<2,libb==1.0' python train.py", ""),
        ("uv run train.py", '# /// script\n# dependencies = [\n#   "liba", "libb",\n# ]\n# ///\n'),
        (
            "true && uv run -w libb --script train.py",
            '# /// script\n# dependencies=["liba"]\n# ///\n',
        ),
    ],
)
def test_a_list_of_requirements_and_a_scripts_own_are_installed(project, command, head):
    index = project.use_index(project.outside / "index")
    for name in ("liba", "libb"):
        wheel(index, name, "1.0", {f"{name}.py": ""})
    script = f"{head}import liba, libb; print('loss 1')"
    begin(project, {"train.py": script}, command=command, seeds=[0])
    compare(project, verdict="identical")


def test_each_command_gets_what_its_uv_run_asks_for(project):
    index = project.use_index(project.outside / "index")
    for name in ("cpu", "gpu", "tools", "extra"):
        wheel(index, f"lib{name}", "1.0", {f"lib{name}.py": ""})
    pyproject = f"""
        [project]
        name = "p"
        version = "0"
        requires-python = "=={sys.version_info[0]}.{sys.version_info[1]}.*"
        optional-dependencies = {{ cpu = ["libcpu"], gpu = ["libgpu"] }}
        [dependency-groups]
        train = ["libtools"]
    """
    script = """
        from importlib.util import find_spec
        names = ("libcpu", "libgpu", "libtools", "libextra")
        print("loss", "".join(str(1 + bool(find_spec(name))) for name in names))
    """
    second = '[experiments.b]\ncommand = "true && uv run --extra=gpu --with libextra train.py"\n'
    second += 'metrics.loss = { better = "lower" }'
    command = "uv run --extra cpu --group train python train.py"
    begin(
        project,
        {"pyproject.toml": pyproject, "train.py": script},
        command=command,
        seeds=[0],
        own=second,
    )
    results = compare(project, verdict="identical")["results"]
    assert [result["candidate"] for result in results] == [2121, 1212]
