"""What `replay`, `show` and `diff RUN now` promise is true."""

import pytest

from samerun.model.dotenv import format_dotenv, parse_dotenv
from support.project import gap_text, kinds_and_names, named
from support.searching import bisect, blamed, record, train

SECRET = "hf_" + "aB3" * 12
READS_DOTENV = "settings = dict(line.strip().split('=') for line in open('.env'))"


def test_a_dotenv_file_is_read_as_people_write_it():
    text = """\ufeffA=1\r\n# B=2\nexport C = "x y" # Why.\nD='#'\nE=a#b\nF=\n"""
    settings = parse_dotenv(text.encode())
    assert settings == {"A": "1", "C": "x y", "D": "#", "E": "a#b", "F": ""}
    assert parse_dotenv(format_dotenv(settings)) == settings


@pytest.mark.parametrize("ignored", [".env\n", ""])
@pytest.mark.parametrize("through", ["python", "shell"])
def test_the_settings_of_a_dotenv_file_are_replayed_and_bisected(project, ignored, through):
    loading = f"{READS_DOTENV}; os.environ.update(settings)" if through == "python" else ""
    script = train("import os", loading, "float(os.environ['LR']) * len(os.environ['HF_TOKEN'])")
    launch = "set -a; . ./.env\n" if through == "shell" else ""
    project.commit(
        files={"train.py": script, "go.sh": f"{launch}python train.py", ".gitignore": ignored}
    )
    for name, rate in (("good", "0.3"), ("bad", "0.1")):
        project.write({".env": f"LR={rate}\nHF_TOKEN={SECRET}\n"})
        record(project, name, "sh", "go.sh")
    assert project.suspects() == project.suspects("good", "now") == [("input", ".env")]
    assert kinds_and_names(named(project.json("diff")["changes"], ".env")["effects"]) == [
        ("variable", "LR")
    ]
    assert project.show("good")["replayable"]
    into = project.outside / "into"
    assert project.replay("good", "--current-env", "--into", into)["unrestored"] == []
    assert blamed(bisect(project, "--current-env")) == [(".env", None)]
    written = (into / "project/.env").read_bytes() + (into / "activate").read_bytes()
    assert SECRET.encode() not in project.stored() + written


def test_a_dotenv_setting_that_names_another_is_restored(project):
    files = {"go.sh": "set -a; . ./.env; python train.py", ".env": "RATE=0.3\nLR=${RATE}1\n"}
    project.write({**files, "train.py": train("import os", "float(os.environ['LR'])")})
    record(project, "good", "sh", "go.sh")
    project.write({".env": "RATE=0.1\nLR=${RATE}1\n"})
    assert project.show("good")["replayable"]
    assert project.replay("good", "--current-env")["unrestored"] == []


def test_an_option_that_picks_a_field_is_no_secret(project):
    project.write({"train.py": "print('loss 1')"})
    for value, is_replayable in (("image", True), ("hunter", False)):
        project.run("python", "train.py", "--key", value)
        assert project.show()["replayable"] == is_replayable


def test_a_dotenv_setting_that_never_was_a_variable_is_listed_as_unrestored(project):
    project.write({".env": "LR=0.3125\n"}).record(train(READS_DOTENV, "float(settings['LR']) * 2"))
    project.write({".env": "LR=0.1\n"})
    assert not project.show()["replayable"]
    answer = project.replay("--current-env", verdict="diverged")
    assert kinds_and_names(answer["unrestored"]) == [("input", ".env")]
    assert b"0.3125" not in project.stored()


def test_what_a_failed_replay_never_came_to_set_is_not_blamed(project, tmp_path):
    script = f"""
        import argparse, os, random
        assert not os.path.exists({str(tmp_path / "broken")!r})
        os.environ["GLOBAL_SEED"] = "3"
        random.seed(3)
        parser = argparse.ArgumentParser()
        parser.add_argument("--lr", default=0.1)
        print("loss", parser.parse_args().lr * random.random())
    """
    project.record(script)
    (tmp_path / "broken").touch()
    answer = project.replay("--current-env", verdict="failed")
    assert answer["unrestored"] == []
    assert "GLOBAL_SEED" not in answer["fix"]


def test_a_replay_that_fails_alike_in_another_folder_needs_no_fix(project):
    project.write({"train.py": "import tempfile; raise OSError(tempfile.mkstemp(dir='.')[1])"})
    project.run(code=1)
    assert "ended in the same way" in project.replay("--current-env", verdict="failed")["fix"]


def test_a_replay_that_nothing_explains_names_the_gaps_that_could(project):
    project.record("import random; print('loss', random.SystemRandom().random())")
    text = project.samerun("replay", "--current-env", code=1).stdout
    assert "No recorded change explains the difference" in text
    assert "`os.urandom`" in text
    assert "Not restored" not in text


@pytest.mark.parametrize("ignored", ["", "settings.cfg\n"])
@pytest.mark.parametrize("example", ["value", "abc123"])
def test_text_that_only_looks_like_a_credential_is_no_obstacle(project, ignored, example):
    files = {"settings.cfg": f"# Give --key={example}\n", ".gitignore": ignored}
    project.commit(files={**files, "train.py": train("len(open('settings.cfg').read())")})
    shown, is_withheld = project.record(), bool(ignored) and example != "value"
    assert (shown["replayable"], "credential" in gap_text(shown)) == (True, is_withheld)
    assert project.suspects("last", "now") == []
    assert project.replay("--current-env")["unrestored"] == []


def test_no_change_is_promised_only_where_no_gap_could_hide_one(project):
    project.record("print('loss 1')")
    assert project.samerun("diff", "now").stdout.startswith("No change from")
    assert "all available" in project.samerun("show").stdout
    project.write({"go.sh": 'cat "$(echo README.md)"; python train.py'})
    project.run("sh", "go.sh", env={"SAMERUN_PRELOAD": "off"})
    assert "the gaps below could alter a result" in project.samerun("diff", "now").stdout
    assert "yes, as far as it was recorded" in project.samerun("show").stdout


FIRST_USE = """
    import json, os
    path = os.path.expanduser("~/{folder}/lib.json")
    if not os.path.exists(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "w") as file: json.dump({{"bits": 32}}, file)
        print("loss 32")
    else:
        print("loss", json.load(open(path))["bits"])
"""


def test_default_settings_from_a_first_import_are_no_change_until_they_are_edited(project):
    project.record(FIRST_USE.format(folder=".lib"), flags=["--name", "first"])
    project.replay("--current-env")
    project.record()
    assert project.suspects() == []
    project.outside.write({"home/.lib/lib.json": '{"bits": 16}'})
    project.record()
    assert project.suspects("first", "last") == [
        ("input", str(project.outside / "home/.lib/lib.json"))
    ]
    assert "other content than A wrote" in project.samerun("diff", "first", "last").stdout
    assert project.replay("first", "--current-env")["unrestored"] == []


def test_a_result_that_the_run_left_and_no_view_hides_is_no_default_setting(project):
    project.record(FIRST_USE.replace("~", str(project.outside.path)).format(folder="results"))
    answer = project.replay(
        "--current-env", verdict="unverified", env={"SAMERUN_NAMESPACES": "off"}
    )
    assert "own output" in answer["problem"]


@pytest.mark.parametrize("place", [".cache/lib", "results"])
def test_one_that_it_left_in_its_home_is_made_afresh(project, place):
    project.record(FIRST_USE.format(folder=place))
    tried = project.show(project.replay("--current-env")["run"])
    assert (len(tried["inputs"]), len(tried["outputs"])) == (0, 1)


@pytest.mark.parametrize("name", ["metrics.jsonl", "output.log", "journal.jsonl"])
@pytest.mark.parametrize("has_sizes", [True, False])
def test_an_emptied_record_gets_no_verdict_from_any_command(api, name, has_sizes):
    script = "import samerun; samerun.log({'loss': 1}); print('accuracy 1')"
    api.record(script, flags=["--name", "good"])
    for path in api.files("sizes.json") if not has_sizes else ():
        path.unlink()
    api.files(name)[-1].write_bytes(b"")
    api.record(flags=["--name", "bad"])
    answer = api.json("diff", "good", "bad", "--exit-code", code=3)
    assert (answer["verdict"], "damaged" in [gap["kind"] for gap in answer["gaps"]]) == (
        "unverified",
        True,
    )
    assert api.replay("good", "--current-env", verdict="unverified")["run"] is None
    assert "damaged" in api.samerun("bisect", "good", "bad", code=2).stderr
    assert not api.show("good")["replayable"]
