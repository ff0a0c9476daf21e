"""A script sees the variables that it would see alone, whatever it does to them, and is recorded."""

import pytest

from support.environments import Environment, other_python

SEES = """
    import os, sys
    open("README.md").close()
    print(sys.path, sorted(item for item in os.environ.items() if "SAMERUN_" not in item[0]))
"""
SCRIPTS = (
    "python train.py",
    "export PYTHONPATH=${PYTHONPATH:-src}; python train.py",
    "export PYTHONPATH=.; python train.py",
    "PYTHONPATH=$PYTHONPATH:src python train.py",
    "PYTHONPATH= python train.py",
    "export PYTHONHASHSEED=${PYTHONHASHSEED:-7}; python train.py",
    "export LD_PRELOAD=${LD_PRELOAD:-libm.so.6}; python train.py",
    "LD_PRELOAD= python train.py",
    "env | sort; env -i $(command -v python) train.py",
    "python -c 'import os; os.system(\"python '\\''train.py'\\''\")'",
    "echo train.py | xargs timeout 60 python -X dev",
)


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize(
    ("shell", "variables"), [("bash", {}), ("sh", {"PYTHONPATH": "/a", "LD_PRELOAD": "libdl.so.2"})]
)
def test_a_script_behaves_as_it_does_alone_and_is_recorded(project, shell, variables, script):
    project.write({"train.py": SEES, "go.sh": script})
    alone, recorded = (
        start(shell, "go.sh", env=variables) for start in (project.call, project.run)
    )
    assert (recorded.stdout, recorded.stderr) == (alone.stdout, "")
    assert [item["path"] for item in project.show()["inputs"]] == ["README.md"]


def test_all_pythons_of_a_run_get_the_hidden_hash_seed_and_a_replay_does_too(project):
    project.write({"train.py": "print('loss', hash('a') % 10**9)"})
    first, second = project.run("sh", "-c", "python train.py; python train.py").stdout.splitlines()
    assert first == second
    project.replay("--current-env")


@pytest.mark.parametrize("flag", ["-I", "-uE", "-S"])
def test_a_python_that_skips_the_boot_file_is_given_no_variable_for_it(project, flag):
    project.write({"train.py": SEES})
    command = ("python", flag, "train.py")
    assert project.run(*command).stdout == project.call(*command).stdout


def test_a_python_that_is_too_old_to_record_sees_no_variable_either(project, tmp_path):
    project.activate(Environment(tmp_path / "old", other_python("3.9")))
    project.write({"train.py": SEES})
    assert project.run().stdout == project.call("python", "train.py").stdout
