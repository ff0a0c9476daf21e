"""A Trial finds the saved or given inputs outside the project as the run did."""

import pytest

from support.project import Folder, contents, gap_text
from support.searching import bisect, blamed, effect_of, record, train

#: As Keras does it.
USES_SETTINGS = """import json, os
folder = os.environ.get("KERAS_HOME", os.path.expanduser("~/.keras"))
path, settings = f"{folder}/keras.json", {"bits": 32}
if os.path.exists(path):
    settings = json.load(open(path))
elif "READ_ONLY" not in os.environ:
    os.makedirs(folder, exist_ok=True)
    json.dump(settings, open(path, "w"))"""
SCRIPT = train(USES_SETTINGS, "settings['bits']")


@pytest.mark.parametrize("at_first", ["there", "written", "absent", "by-variable"])
def test_bisect_names_an_edit_and_leaves_the_users_file_alone(confined, at_first):
    folder = Folder(confined.outside / ("keras" if at_first == "by-variable" else "home/.keras"))
    if at_first == "by-variable":
        confined.variables["KERAS_HOME"] = folder.path
    if at_first == "absent":
        confined.variables["READ_ONLY"] = "1"
    elif at_first != "written":
        folder.write({"keras.json": '{"bits": 32}'})
    record(confined.write({"train.py": SCRIPT}), "good")
    folder.write({"keras.json": '{"bits": 16}'})
    record(confined, "bad")
    before = contents(folder.write({"keras.json": '{"bits": 8}'}).path)

    answer = bisect(confined, "--current-env")
    assert blamed(answer) == [(str(folder / "keras.json"), None)]
    assert effect_of(answer["causes"][0]) == (32, 16)
    assert contents(folder.path) == before


@pytest.mark.parametrize("today", ["gone", "linked-file", "linked-folder"])
def test_a_replay_has_the_saved_file_whatever_is_in_its_place(confined, today):
    folder = Folder(confined.outside / "home/.keras").write({"keras.json": '{"bits": 16}'})
    confined.record(SCRIPT)
    dotfiles = Folder(confined.outside / "dotfiles").write({"keras.json": '{"bits": 8}'})
    (folder / "keras.json").unlink()
    if today == "linked-file":
        (folder / "keras.json").symlink_to(dotfiles / "keras.json")
    else:
        folder.path.rmdir()
    if today == "linked-folder":
        folder.path.symlink_to(dotfiles.path)

    assert confined.show()["replayable"]
    assert confined.replay("--current-env")["unrestored"] == []
    assert (dotfiles / "keras.json").read_text() == '{"bits": 8}'
    assert folder.path.exists() == (today != "gone")


def test_settings_that_an_argument_names_are_restored_wherever_they_lie(project):
    project.outside.write({"configs/a.yaml": "3"})
    project.record(
        train("import sys", "int(open(sys.argv[1]).read())"), project.outside / "configs/a.yaml"
    )
    project.outside.write({"configs/a.yaml": "4"})
    assert project.replay("--current-env")["unrestored"] == []


def test_no_file_with_a_credential_is_saved(project):
    secrets = {
        ".kaggle/kaggle.json": '{"key": "%s"}',
        ".config/gh/hosts.yml": "host:\n  oauth_token: %s",
        ".tool/config.json": '{"db": {"password": "%s"}}',
        ".toolrc": "# password = %s",
    }
    files = {name: text % "swordfish" for name, text in secrets.items()}
    Folder(project.variables["HOME"]).write({**files, ".tool/ui.json": '{"api_key": null}'})
    script = f"""
        import os
        for name in {[*secrets, ".tool/ui.json"]}:
            open(os.path.expanduser(f"~/{{name}}")).read()
    """
    shown = project.record(script)
    assert [item["path"].rpartition("/")[2] for item in shown["inputs"] if item["kept"]] == [
        "ui.json"
    ]
    assert "kaggle.json" in gap_text(shown)
    assert b"swordfish" not in project.stored()


@pytest.mark.parametrize("where", ["home/.d4rl", "scratch"])
@pytest.mark.parametrize("given", ["rows.dat", ""], ids=["file", "folder"])
def test_a_given_copy_takes_the_place_of_a_path_that_is_in_the_code(confined, where, given):
    data = Folder(confined.outside / where).write({"rows.dat": "1"})
    copy = Folder(confined.outside / "backup").write({"rows.dat": "1"})
    path = str(data / "rows.dat").replace(confined.variables["HOME"], "~")
    lines = ["import os", f"path = os.path.expanduser({path!r})", "x = int(open(path).read())"]
    record(confined.write({"train.py": train(*lines, "x")}), "good")
    data.write({"rows.dat": "5"})
    record(confined, "bad")

    option = ("--current-env", "--input", f"{data / given}={copy / given}")
    if where == "scratch" and not confined.has_namespaces:
        assert "link that path" in gap_text(confined.replay("good", *option, verdict="diverged"))
        return
    confined.replay("good", *option)
    assert blamed(bisect(confined, *option)) == [(str(data / "rows.dat"), None)]

    writing = train(*lines, "try: open(path, 'w').write('9')\nexcept OSError: pass", "x")
    confined.record(writing), data.write({"rows.dat": "5"})
    confined.samerun("replay", *option, code=None)
    assert [(one / "rows.dat").read_text() for one in (data, copy)] == ["5", "1"]


def test_a_copy_that_has_nothing_to_be_mounted_over_is_named(project):
    data = project.outside.write({"rows.dat": "1"}) / "rows.dat"
    project.record(train(f"int(open('{data}').read())"))
    option = ("last", "--current-env", "--input", f"{data}={data.rename(f'{data}.moved')}")
    assert "put an empty one at that path" in gap_text(project.replay(*option, verdict="failed"))
    data.touch()
    project.replay(*option)


@pytest.mark.parametrize("where", ["home/.cache/rows", "scratch"])
def test_a_given_folder_may_hold_a_saved_file_beside_its_data(project, where):
    files = {"scale.json": "2", "rows.dat": "1"}
    data, copy = (Folder(project.outside / name).write(files) for name in (where, "backup"))
    script = train(
        "import sys", f"int(open(sys.argv[1]).read()) * int(open('{data / 'rows.dat'}').read())"
    )
    shown = project.record(script, data / "scale.json")
    data.write({"scale.json": "3", "rows.dat": "5"})
    project.replay(shown["id"], "--current-env", "--input", f"{data.path}={copy.path}")
    assert {name: (copy / name).read_text() for name in files} == files
