"""One project whose loss has a term from each place where trackers lose sight of code and data."""

import json
import shutil

from support.environments import pyproject, wheel
from support.project import Folder, gap_text, kinds_and_names, named, paths
from support.searching import bisect, effect_of

SECRETS = {
    "remote": "ghp_" + "R3m0t3" * 6,
    "hub": "hf_" + "Hub7ok" * 6,
    "database": "db-pass-w0rd",
    "option": "opt10n-value",
}
TRAIN = """
    import argparse, os
    import gitdep, mylib, shadowed, staged, unstaged, untracked

    parser = argparse.ArgumentParser()
    parser.add_argument("--api-key")
    print(parser.parse_args(), os.environ["DATABASE_URL"], os.environ["HF_TOKEN"])
    modules = (gitdep, mylib, shadowed, staged, unstaged, untracked)
    terms = [float(open("data/term.txt").read()), float(os.environ["TERM_OF_LOSS"])]
    print(f"loss = {sum(terms) + sum(module.TERM for module in modules):.2f}")
"""


def test_the_drift_is_recorded_its_two_causes_are_named_and_proven_and_it_replays(
    project, environment, tmp_path
):
    mylib, gitdep = Folder(tmp_path / "mylib"), Folder(tmp_path / "gitdep")
    library = {"pyproject.toml": pyproject("mylib"), "src/mylib/__init__.py": "TERM = 9\n"}
    mylib_commit = mylib.commit("Begin", library)
    mylib.write({"src/mylib/__init__.py": "TERM = 0.04\n"})
    first = gitdep.commit(
        "Begin", {"pyproject.toml": pyproject("gitdep"), "gitdep.py": "TERM = 0.05\n"}
    )
    shadowed = wheel(tmp_path / "wheels", "shadowed", "1.0", {"shadowed.py": "TERM = 9\n"})
    environment.install("-e", mylib.path, f"git+file://{gitdep.path}@{first}", shadowed)
    ahead = Folder(tmp_path / "ahead").write({"shadowed.py": "TERM = 0.06\n"})

    old = "TERM = 9\n"
    project.commit(
        "Train", {"train.py": TRAIN, "staged.py": old, "unstaged.py": old, ".gitignore": "data\n"}
    )
    project.git(
        "remote", "add", "origin", f"https://user:{SECRETS['remote']}@example.invalid/p.git"
    )
    project.write({"staged.py": "TERM = 0.02\n"}).git("add", "staged.py")
    project.write(
        {"unstaged.py": "TERM = 0.01\n", "untracked.py": "TERM = 0.03\n", "data/term.txt": "0.07"}
    )
    project.activate(environment)
    project.variables.update(
        PYTHONPATH=ahead.path,
        TERM_OF_LOSS="0.03",
        HF_TOKEN=SECRETS["hub"],
        DATABASE_URL=f"postgres://trainer:{SECRETS['database']}@db.invalid/runs",
    )
    command = ("python", "train.py", "--api-key", SECRETS["option"])

    unrecorded = project.call(*command).stdout
    assert unrecorded.endswith("loss = 0.31\n")
    assert project.run(*command, flags=["--name", "baseline"]).stdout == unrecorded

    shown = project.show("baseline")
    sources = [(source["name"], source["role"], source["dirty"]) for source in shown["sources"]]
    assert sources == [
        ("project", "project", True),
        ("mylib", "editable", True),
        ("ahead", "path", None),
    ]
    assert shown["sources"][0]["remote"] == "https://example.invalid/p.git"
    assert shown["sources"][1]["commit"] == mylib_commit
    assert named(shown["packages"], "gitdep")["origin"] == "vcs"
    assert named(shown["packages"], "gitdep")["commit"] == first
    assert "imported in place of the installed 1.0" in gap_text(shown)
    assert paths(shown["inputs"]) == ["data/term.txt"]
    assert shown["metrics"]["loss"]["last"] == 0.31
    assert project.saved(0)["staged.py"] == b"TERM = 0.02\n"
    assert project.saved(0)["unstaged.py"] == b"TERM = 0.01\n"
    assert project.saved(0)["untracked.py"] == b"TERM = 0.03\n"
    assert project.saved(1)["src/mylib/__init__.py"] == b"TERM = 0.04\n"
    assert project.saved(2) == {"shadowed.py": b"TERM = 0.06\n"}
    assert project.suspects("baseline", "now") == []
    project.outside.write({"before.json": project.samerun("env", "--json").stdout})

    mylib.write({"src/mylib/__init__.py": "TERM = 0.070\n"})
    second = gitdep.commit("Raise the term", {"gitdep.py": "TERM = 0.06\n"})
    environment.install(f"git+file://{gitdep.path}@{second}")
    project.write({"README.md": "# Better words\n"}).git("commit", "-m", "Reword", "README.md")
    causes = [("file", "mylib/src/mylib/__init__.py"), ("package", "gitdep")]
    assert project.suspects("baseline", "now") == causes
    project.outside.write({"after.json": project.samerun("env", "--json").stdout})
    for sides in (("../before.json", "../after.json"), ("../before.json", "now")):
        assert project.suspects(*sides) == causes
        assert named(project.json("diff", *sides)["changes"], "gitdep")["b"] == f"0.1.0 at {second}"
    assert project.suspects("../before.json", "baseline") == []

    assert project.run(*command).stdout.endswith("loss = 0.35\n")
    answer = project.json("diff", "baseline", "last", "--patch")
    assert answer["verdict"] == "diverged"
    assert (answer["divergence"]["a"], answer["divergence"]["b"]) == (0.31, 0.35)
    assert project.suspects("baseline", "last") == causes
    assert named(answer["changes"], "project/README.md")["suspect"] is False
    assert "+TERM = 0.06" in named(answer["changes"], "gitdep")["patch"]

    text = project.samerun("diff", "baseline", "last", "--patch").stdout
    assert text.startswith("loss diverged at step 0: 0.31 → 0.35\n")
    assert f"0.1.0 at {first[:7]} → 0.1.0 at {second[:7]}" in text
    assert "Raise the term" in text
    assert "Reword" not in text
    assert text.endswith("\nProve it: samerun bisect baseline last\n")
    assert "+TERM = 0.070" in text
    for secret in SECRETS.values():
        assert secret.encode() not in project.stored()
        assert secret not in text + json.dumps([shown, answer])

    project.use_index(tmp_path / "wheels")
    secret = f"api-key={SECRETS['option']}"
    proven = bisect(project, "--secret", secret, runs=("baseline", "last"))
    assert kinds_and_names(proven["causes"]) == causes
    assert list(map(effect_of, proven["causes"])) == [(0.31, 0.34), (0.31, 0.32)]
    edit, commit = proven["causes"]
    assert (edit["commit"], commit["commit"], commit["files"]) == (None, second, ["gitdep.py"])
    assert edit["replay"].endswith(" --secret api-key=VALUE")
    assert SECRETS["option"] not in json.dumps(proven)

    assert "--secret api-key=VALUE" in project.samerun("replay", "baseline", code=2).stderr
    project.variables["SAMERUN_DIR"] = shutil.move(project.store, tmp_path / "store")
    for gone in (project, mylib, gitdep, ahead, environment):
        shutil.rmtree(gone.path)
    here = {"cwd": tmp_path / "home"}
    replayed = project.replay("baseline", "--secret", secret, **here)
    assert (replayed["evidence"], replayed["unrestored"]) == (["printed"], [])
    assert project.show(replayed["run"], **here)["metrics"]["loss"]["last"] == 0.31
    assert project.suspects("baseline", replayed["run"], **here) == []
    for secret in SECRETS.values():
        assert secret.encode() not in project.stored()
