"""Causes in code, down to the commit and the file."""

import functools
import http.server
import threading

import pytest

from support.project import Folder, contents, gap_text, kinds_and_names
from support.searching import bisect, blamed, effect_of, loss_shown_by, record, train

SPACE = "\n#" * 6 + "\n"


def settings(a=1, b=0, c=0):
    """Three lines that git can merge one by one."""
    return {"settings.py": f"A = {a}{SPACE}B = {b}{SPACE}C = {c}\n"}


def repository(project):
    """The content of git's own files."""
    return {k: v for k, v in contents(project / ".git").items() if not k.startswith("samerun/")}


def test_each_commit_and_edit_that_alters_the_result_is_named_with_its_own_effect(project):
    project.commit("Train", {"train.py": train("from settings import *", "A + B"), **settings()})
    record(project, "good")
    project.commit("Harmless", settings(c=1))
    project.commit("Reword", {"README.md": "# Words\n"})
    raised = project.commit("Raise A", settings(a=2, c=1))
    project.commit("Harmless too", settings(a=2, c=2))
    project.write(settings(a=2, b=10, c=2))
    record(project, "bad")
    before = contents(project.path), repository(project)

    stopped = bisect(project, "--max-trials", "3", verdict="ambiguous")
    assert (stopped["trials"], stopped["causes"]) == (3, [])
    assert ("file", "project/settings.py") in kinds_and_names(stopped["undecided"])
    answer = bisect(project)
    assert answer["cached"] == 3
    assert blamed(answer) == [("project/settings.py", "Raise A"), ("project/settings.py", None)]
    committed, edited = answer["causes"]
    assert (committed["commit"], committed["detail"]) == (raised, "edited, +1 −1")
    assert "+A = 2" in committed["patch"]
    assert edited["detail"] == "uncommitted edit, +1 −1"
    assert [effect_of(committed), effect_of(edited)] == [(1, 2), (2, 12)]
    assert loss_shown_by(project, committed) == 2
    assert (contents(project.path), repository(project)) == before

    done = project.samerun("bisect", "good", "bad")
    assert done.stdout.startswith("Found 2 causes among 3 changes, in 0 trials, plus ")
    for fact in (f"{raised[:7]} Raise A", "loss 2 → 12", "+B = 10", edited["replay"]):
        assert fact in done.stdout
    assert "  1  GOOD: good  [" in done.stderr
    assert "cached, about 4 left]" in done.stderr


def test_a_commit_is_found_within_a_merged_branch_that_forked_before_the_good_run(project):
    project.commit("Train", {"train.py": train("from settings import *", "A + B"), **settings()})
    project.git("branch", "side")
    project.commit("Raise A", settings(a=2))
    record(project, "good")
    project.git("checkout", "side")
    project.commit("Harmless", settings(c=1))
    project.commit("Raise B", settings(b=1, c=1))
    project.commit("Harmless too", settings(b=1, c=2))
    project.git("checkout", "main")
    project.git("merge", "side", "--message", "Merge")
    record(project, "bad")
    answer = bisect(project)
    assert blamed(answer) == [("project/settings.py", "Raise B")]
    assert effect_of(answer["causes"][0]) == (2, 3)

    (cause,) = bisect(project, runs=("bad", "good"))["causes"]
    assert (cause["subject"], cause["undone"], effect_of(cause)) == ("Raise B", True, (3, 2))


def test_a_fault_in_a_new_module_is_not_laid_on_the_file_that_began_to_import_it(project):
    project.commit("Train", {"train.py": train("1")})
    record(project, "good")
    project.commit(
        "Move it out", {"train.py": train("import model", "model.X"), "model.py": "X = 1"}
    )
    project.commit("Raise it", {"model.py": "X = 2"})
    record(project, "bad")
    assert blamed(bisect(project)) == [("project/model.py", "Raise it")]


def test_a_commit_that_was_taken_back_and_a_rename_are_no_causes(project):
    script = train("from m import *", "A + B")
    project.commit("Train", {"train.py": script, "m.py": "A = 0\nB = 0\n"})
    record(project, "good")
    project.commit("For now", {"m.py": "A = 5\nB = 0\n"})
    project.commit("Take it back", {"m.py": "A = 0  # again\nB = 0\n"})
    project.commit("Raise B", {"m.py": "A = 0  # again\nB = 5\n"})
    project.git("mv", "m.py", "n.py")
    project.commit("Rename", {"train.py": script.replace("from m", "from n")})
    record(project, "bad")
    assert blamed(bisect(project)) == [("project/m.py", "Raise B")]


@pytest.mark.parametrize(("values", "subject"), [((3, 0), "Set 0"), ((), None)])
def test_an_edit_of_the_good_run_lasts_until_it_is_undone_or_dropped(project, values, subject):
    project.commit("Train", {"train.py": train("import m", "m.A"), "m.py": "A = 0\n"})
    project.write({"m.py": "A = 3\n"})
    record(project, "good")
    for value in values:
        project.commit(f"Set {value}", {"m.py": f"A = {value}\n"})
    project.commit("Comment", {"m.py": "A = 0  # the default\n"})
    record(project, "bad")
    (cause,) = bisect(project)["causes"]
    assert (cause["subject"], "is gone" in cause["detail"]) == (subject, subject is None)
    assert "-A = 3\n+A = 0\n" in cause["patch"]


def test_broken_commits_that_hide_the_cause_give_a_range(project):
    project.commit("Train", {"train.py": train("1")})
    record(project, "good")
    project.commit("Harmless", {"train.py": train("0 + 1")})
    broken = project.commit("Break it", {"train.py": train("import missing", "2")})
    mended = project.commit("Mend it", {"train.py": train("2")})
    record(project, "bad")
    answer = bisect(project, verdict="ambiguous")
    (cause,) = answer["causes"]
    assert (cause["commit"], cause["among"]) == (None, [broken, mended])
    assert cause["subjects"] == {broken: "Break it", mended: "Mend it"}
    assert "untestable (ModuleNotFoundError: No module named 'missing')" in answer["stderr"]


def test_files_that_run_only_together_are_a_range_within_their_commit(project):
    def renamed(name, value):
        return {"train.py": train("import model", f"model.{name}"), "model.py": f"{name} = {value}"}

    project.commit("Train", renamed("X", 1))
    record(project, "good")
    project.commit("Rename", renamed("Y", 1))
    project.commit("Rename again", renamed("Z", 2))
    record(project, "bad")
    answer = bisect(project, verdict="ambiguous")
    ((found,), causes) = answer["ranges"], answer["causes"]
    assert (causes, found["subject"]) == ([], "Rename again")
    assert [change["name"] for change in found["changes"]] == [
        "project/model.py",
        "project/train.py",
    ]


def test_a_cause_is_named_as_it_stands_where_the_history_is_gone(project):
    project.commit("Train", {"train.py": train("1")})
    record(project, "good")
    project.commit("Raise it", {"train.py": train("2")})
    record(project, "bad")
    project.delete_repository()
    answer = bisect(project)
    assert blamed(answer) == [("project/train.py", None)]
    assert "project/train.py: not narrowed: its repository is not on this machine" in gap_text(
        answer
    )


BACKEND = """
    import glob, os, zipfile

    def build_wheel(folder, *_, **__):
        with zipfile.ZipFile(os.path.join(folder, "dep-1.0-py3-none-any.whl"), "w") as wheel:
            for name in glob.glob("dep/*.py"):
                wheel.write(name)
            wheel.writestr("dep-1.0.dist-info/METADATA", "Metadata-Version: 2.1\\nName: dep\\nVersion: 1.0\\n")
            wheel.writestr("dep-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
            wheel.writestr("dep-1.0.dist-info/RECORD", "")
        return "dep-1.0-py3-none-any.whl"
"""
SELF_BUILT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


@pytest.fixture
def dep(tmp_path):
    """A repository that is served on the loopback, as if from elsewhere."""
    folder = Folder(tmp_path / "dep")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder / ".git")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        folder.url = f"http://127.0.0.1:{server.server_port}/"
        yield folder
        server.shutdown()


def test_a_git_dependency_is_narrowed_to_a_merged_commit_and_its_file(project, environment, dep):
    files = {"dep/__init__.py": "from . import a, b, c", "dep/a.py": "X = 0", "dep/b.py": "X = 0"}
    dep.commit("Begin", {"pyproject.toml": SELF_BUILT, "backend.py": BACKEND, **files})
    dep.git("branch", "side")
    first = dep.commit("Add a module", {"dep/c.py": "X = 1"})
    dep.git("checkout", "side")
    harmless = dep.commit("Harmless", {"dep/a.py": "X = 0.0"})
    guilty = dep.commit("Tidy up", {"dep/a.py": "X = 1 - 1", "dep/b.py": "X = 1"})
    dep.git("checkout", "main")
    dep.git("merge", "side", "--message", "Merge")
    dep.git("update-server-info")
    project.activate(environment)
    project.use_index(project.outside / "index")
    project.write({"train.py": train("from dep import *", "a.X + b.X + c.X")})
    for name, commit in (("good", first), ("bad", dep.git("rev-parse", "HEAD"))):
        environment.install(f"git+{dep.url}@{commit}")
        record(project, name)
    (cause,) = bisect(project)["causes"]
    assert (cause["a"], cause["b"]) == (f"1.0 at {harmless}", f"1.0 at {guilty}")
    assert (cause["commit"], cause["subject"], cause["files"]) == (guilty, "Tidy up", ["dep/b.py"])
    assert "a/dep/dep/b.py" in cause["patch"]
    assert "a.py" not in cause["patch"]
    assert loss_shown_by(project, cause) == 2


def test_a_cause_is_found_among_commits_that_need_a_file_which_neither_run_had(project):
    project.commit("Train", {"train.py": train("1")})
    record(project, "good")
    project.commit("Add a helper", {"train.py": train("import helper", "1"), "helper.py": ""})
    project.commit("Raise it", {"train.py": train("import helper", "2")})
    (project / "helper.py").unlink()
    project.commit("Drop the helper", {"train.py": train("2")})
    record(project, "bad")
    assert blamed(bisect(project)) == [("project/train.py", "Raise it")]


def test_a_commit_of_a_submodule_is_found(project, tmp_path):
    Folder(tmp_path / "lib").commit("Begin", {"model.py": "X = 1"})
    project.git("submodule", "add", str(tmp_path / "lib"), "lib")
    project.commit("Train", {"train.py": train("from lib import model", "model.X")})
    record(project, "good")
    for subject, value in (("Raise it", "2"), ("Harmless", "1 + 1")):
        Folder(project / "lib").commit(subject, {"model.py": f"X = {value}"})
    project.commit("Move the submodule")
    record(project, "bad")
    assert blamed(bisect(project)) == [("project/lib/model.py", "Raise it")]
