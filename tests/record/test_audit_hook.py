"""The audit hook records the same with its filter in C as without, and a script cannot tell."""

import sys

import pytest

from support.environments import Environment, other_python
from support.project import paths

PROFILED = """
    import ctypes, sys
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    open("README.md", "rb").close()
    sys.setprofile(None)
    print(calls, ctypes.pointer(ctypes.c_int(3)).contents)
"""
#: A hook that is written in Python would need a frame more than is left.
DEEPEST_ID = """
    def descend(depth):
        global deepest
        deepest = id(depth) and depth
        descend(depth + 1)
    try:
        descend(0)
    except RecursionError:
        print(deepest)
"""
IN_A_SUBINTERPRETER = """
    import sys
    interpreters = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    other = interpreters.create()
    interpreters.run_string(other, "open('train.py').close(); print('inside', flush=True)")
    interpreters.destroy(other)
    open("README.md").close()
"""


def activate(project, folder, version):
    project.activate(Environment(folder / "python", other_python(version)))


@pytest.mark.parametrize(("version", "preload"), [("3.10", ""), ("3.13", ""), ("3.13", "off")])
def test_a_read_is_recorded_unseen_by_a_profiler(project, tmp_path, version, preload):
    activate(project, tmp_path, version)
    project.write({"train.py": PROFILED})
    recorded = project.run(env={"SAMERUN_PRELOAD": preload})
    assert recorded.stdout == project.call("python", "train.py").stdout == "[] c_int(3)\n"
    assert paths(project.show()["inputs"]) == ["README.md"]


def test_an_event_that_nobody_listens_for_runs_no_python(project, tmp_path):
    activate(project, tmp_path, "3.13")
    project.write({"train.py": DEEPEST_ID})
    alone = project.call("python", "train.py").stdout
    assert project.run().stdout == alone != project.run(env={"SAMERUN_PRELOAD": "off"}).stdout


@pytest.mark.parametrize("version", ["{}.{}".format(*sys.version_info), "3.13"])
def test_a_subinterpreter_leaves_the_main_one_recording(project, tmp_path, version):
    activate(project, tmp_path, version)
    project.write({"train.py": IN_A_SUBINTERPRETER})
    assert project.run().stdout == "inside\n"
    assert "README.md" in paths(project.show()["inputs"])
