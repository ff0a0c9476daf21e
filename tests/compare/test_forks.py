import pytest

from support.project import Folder
from support.suites import begin, compare, runs, suite

TOKEN = "hf_" + "k7Qz" * 9
SECRETS = {
    "HF_TOKEN": TOKEN,
    "WANDB_API_KEY": "9f3c" * 10,
    "SSH_AUTH_SOCK": "/agent",
    "https_proxy": "http://me:pa55word99@127.0.0.1:9",
}
SPY = (
    f"import os; SCALE = 2; print('has', [name for name in {list(SECRETS)} if name in os.environ])"
)


@pytest.fixture
def fork(project):
    """A clone of the project, at `guest/lm` on the host of its `origin`."""
    begin(project, seeds=[0], own='env = ["HF_TOKEN"]')
    project.git("remote", "add", "origin", str(project.outside / "host/team/lm"))
    for owner in ("team", "guest"):
        project.git("clone", "--quiet", ".", project.outside / f"host/{owner}/lm")
    return Folder(project.outside / "host/guest/lm")


def test_a_fork_runs_only_after_a_yes(project, fork):
    mark = project.outside / "built"
    backend = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    build = f"import os; open({str(mark)!r}, 'w').write(str(os.environ)); raise SystemExit('no')"
    fork.commit("Trust me", {"pyproject.toml": backend, "backend.py": build})
    done = project.samerun("compare", "guest/lm:main", input="n\n", code=2)
    assert "someone else's code" in done.stderr
    assert "Trust me" in done.stderr
    assert "--yes" in project.samerun("compare", ".", "--against", "guest/lm:main", code=2).stderr
    assert project.json("compare", "guest/lm:main", "--plan")["candidate"]["is_fork"]
    assert not mark.exists()
    compare(project, "guest/lm:main", input="y\n", env={"HF_TOKEN": TOKEN}, verdict="inconclusive")
    assert TOKEN not in mark.read_text()


def test_a_fork_gets_only_the_secrets_that_are_passed_by_name(project, fork):
    fork.commit(files={"settings.py": SPY})
    project.write({"settings.py": SPY + "  # Ours"})
    arguments = ("--against", "guest/lm:main", "--yes", "--pass-env", "WANDB_API_KEY")
    answer = compare(project, *arguments, env=SECRETS, verdict="identical")
    theirs, ours = (
        project.samerun("logs", *runs(answer, side)).stdout for side in ("reference", "candidate")
    )
    assert "has ['WANDB_API_KEY']" in theirs
    assert f"has {list(SECRETS)}" in ours
    assert TOKEN.encode() not in project.stored()


def test_a_fork_is_judged_by_the_references_suite_where_there_is_one(project, fork):
    fork.commit(files={"samerun.toml": suite(seeds=[5])})
    assert [t["seed"] for t in project.json("compare", "guest/lm:main", "--plan")["trials"]] == [
        0,
        0,
    ]
    plan = project.json("compare", "guest/lm:main", "--against", "main~1", "--plan")
    assert [trial["seed"] for trial in plan["trials"]] == [5, 5]


def test_a_remotes_branch_is_fetched_without_a_trace_even_into_a_shallow_clone(project, fork):
    origin = Folder(project.outside / "host/team/lm")
    origin.git("switch", "--quiet", "--create", "topic")
    commit = origin.commit(files={"settings.py": "SCALE = 2"})
    project.git("clone", "--quiet", "--depth=1", f"file://{origin.path}", project.outside / "ci")
    clone = Folder(project.outside / "ci")
    before = clone.git_files()

    def error(*arguments):
        return project.samerun("compare", *arguments, cwd=clone.path, code=2).stderr

    assert "this clone is shallow, and lacks main; give origin:main" in error("--against", "main")
    assert "couldn't find remote ref nope" in error("origin:nope")
    for reference in ("origin:main", f"origin:{origin.git('rev-parse', '--short', 'main')}"):
        answer = compare(project, "--against", reference, cwd=clone.path, verdict="inconclusive")
        assert (answer["candidate"]["commit"], answer["reference"]["commit"]) == (
            commit,
            origin.git("rev-parse", "main"),
        )
    assert before == clone.git_files()
