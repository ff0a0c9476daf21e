"""A pack goes to a colleague, who has another path and an empty store."""

import json
import shutil
import stat
import zipfile

import pytest

from samerun.model.manifest import hash_bytes
from samerun.store import pack
from support.environments import pyproject
from support.project import Folder, Project, gap_text

TOKEN = "hf_" + "Hub7ok" * 6


@pytest.fixture
def colleague(tmp_path_factory, bare):
    with Project(tmp_path_factory.mktemp("colleague"), bare) as project:
        yield project


@pytest.fixture
def packed(project):
    project.record("print('loss 1')")
    project.samerun("pack", "-o", "../run.zip")
    return project.outside / "run.zip"


def test_a_colleague_can_show_diff_and_replay_it(project, environment, colleague):
    library = Folder(project.outside / "mylib")
    library.commit(files={"pyproject.toml": pyproject("mylib"), "mylib.py": "V = 1"})
    environment.install("-e", library.path)
    project.activate(environment)
    project.write({".gitignore": "*.txt", "small.txt": "2", "large.txt": "3" + " " * 9 * 2**20})
    script = "import mylib; print('loss', mylib.V + int(open('small.txt').read()) + int(open('large.txt').read()))"
    recorded = project.record(script, env={"HF_TOKEN": TOKEN})
    said = project.samerun("pack", "-o", colleague / "run.zip").stdout
    assert "project (3 files), mylib (2 files)" in said
    assert "and the files of mylib" in said
    assert "package mylib" not in said, said
    assert "input large.txt  only its fingerprint" in said
    shutil.move(project / "large.txt", colleague.path)
    for gone in (project, library, environment):
        shutil.rmtree(gone.path)

    assert colleague.show("run.zip")["sources"] == recorded["sources"]
    for answer in ("", "n\n"):
        refused = colleague.samerun("replay", "run.zip", input=answer, code=2).stderr
        assert "python train.py" in refused
        assert "your secrets  HF_TOKEN" in refused
        assert not colleague.store.exists()
    replayed = colleague.replay("run.zip", input="y\n", env={"HF_TOKEN": TOKEN})
    assert replayed["unrestored"] == []
    assert colleague.json("diff", "run.zip", replayed["run"])["verdict"] == "identical"
    colleague.replay("run.zip", "--yes")
    (colleague / "run.zip").unlink()
    colleague.samerun("prune", "--environments", "--yes")
    colleague.replay(replayed["run"])


def test_a_run_of_the_api_packs_with_samerun_itself(api, colleague):
    api.record("import samerun; samerun.log({'loss': 1 / 3})")
    assert api.json("pack", "-o", colleague / "run.zip")["gaps"] == []
    assert colleague.replay("run.zip", "--yes")["evidence"] == ["logged"]


def test_a_pack_without_its_logs_is_judged_by_what_was_logged(api, colleague):
    original = api.record("import samerun; samerun.log({'loss': 1 / 3}); print('accuracy 0.5')")
    changed = api.record("import samerun; samerun.log({'loss': 1 / 4}); print('accuracy 0.5')")
    api.samerun("pack", original["id"], "-o", "../first.zip", "--exclude", "*.log")
    api.samerun("pack", "../first.zip", "-o", colleague / "run.zip")

    shown = colleague.show("run.zip")
    assert shown["replayable"]
    replayed = colleague.replay("run.zip", "--yes")
    same = colleague.json("diff", "run.zip", original["folder"])
    assert same["verdict"] == "identical"
    assert [one["metric"] for one in same["unjudged"]] == ["accuracy"]
    for answer in (shown, replayed, same):
        assert [gap["kind"] for gap in answer["gaps"]] == ["excluded-log"]
    assert colleague.json("diff", changed["folder"], "run.zip")["verdict"] == "diverged"


def test_a_pack_without_its_logs_verifies_nothing_if_all_metrics_were_printed(project):
    project.record("print('loss 1')")
    project.samerun("pack", "-o", "../run.zip", "--exclude", "*.log")
    answer = project.json("diff", "../run.zip", "last")
    assert answer["verdict"] == "unverified"
    assert [gap["kind"] for gap in answer["gaps"]] == ["excluded-log"]


def test_excluding_the_logs_hides_no_other_damage(api):
    api.record("import samerun; samerun.log({'loss': 1 / 3}); print('done')")
    (metrics,) = api.files("metrics.jsonl")
    metrics.unlink()
    api.samerun("pack", "-o", "../run.zip", "--exclude", "*.log")
    assert "metrics.jsonl: it is missing" in gap_text(api.show("../run.zip"))


def test_a_secret_in_a_tracked_file_is_refused_by_name(project):
    project.commit(files={"tools/upload.py": f"login('{TOKEN}')"})
    project.record("print('loss 1')")
    refused = project.samerun("pack", "-o", "run.zip", code=2).stderr
    assert "project/tools/upload.py" in refused
    assert TOKEN not in refused
    assert not list(project.path.glob("run.zip*"))
    assert "upload.py: excluded" in gap_text(
        project.json("pack", "-o", "run.zip", "--exclude", "tools/*")
    )
    with zipfile.ZipFile(project / "run.zip") as archive:
        assert not any(TOKEN.encode() in archive.read(name) for name in archive.namelist())
    project.replay("run.zip", "--yes")


def test_a_secret_that_is_known_only_today_is_refused_too(project):
    project.record("print('loss 1, at', 'plain-' + 'w0rds')")
    refused = project.samerun("pack", "-o", "run.zip", env={"DB_PASSWORD": "plain-w0rds"}, code=2)
    assert "output.log holds a secret" in refused.stderr
    assert not list(project.path.glob("run.zip*"))


def test_it_replaces_only_another_pack(project, packed):
    project.samerun("pack", "-o", packed)
    assert "is not a pack" in project.samerun("pack", "-o", "train.py", code=2).stderr
    assert "absent/run.zip" in project.samerun("pack", "-o", "absent/run.zip", code=2).stderr


def test_a_link_that_leads_out_is_left_out_and_refused(project, colleague):
    (project / "inner").symlink_to("README.md")
    (project / "outer").symlink_to("/etc/passwd")
    project.record("print('loss', len(open('inner').read()))")
    assert "project/outer: a link" in gap_text(project.json("pack", "-o", colleague / "run.zip"))
    shutil.rmtree(project.path)
    colleague.replay("run.zip", "--yes")
    with zipfile.ZipFile(colleague / "run.zip", "a") as archive:
        archive.writestr(pack.object_member(hash_bytes(b"/etc/passwd")), b"/etc/passwd")
    assert "the link 'project/outer' leaves" in colleague.samerun("show", "run.zip", code=2).stderr


def rewritten(path, change):
    """Apply `change` to the members, and mend the hashes of the run's own files."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    index = json.loads(members.pop(pack.INDEX))
    change(members, index)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {**members, pack.INDEX: json.dumps(index)}.items():
            archive.writestr(name, content)


def member(members, ending):
    return next(name for name in members if name.endswith(ending))


def with_a_manifest_that_leaves(members, index):
    old = next(name for name, content in members.items() if b'"files":{"README' in content)
    content = members.pop(old).replace(b"README.md", b"../../README.md")
    members[pack.object_member(hash_bytes(content))] = content
    for name in index["files"]:
        members[name] = members[name].replace(
            old[8:].replace("/", "").encode(), hash_bytes(content).encode()
        )
        index["files"][name] = hash_bytes(members[name])


def with_a_link(members, _):
    link = zipfile.ZipInfo("objects/link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    members[link] = b"/etc"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m, _: m.update({"../escaped": b""}), "'../escaped' leaves its folder"),
        (lambda m, _: m.update({"/escaped": b""}), "'/escaped' leaves its folder"),
        (with_a_link, "is a link"),
        (with_a_manifest_that_leaves, "'../../README.md' leaves its folder"),
        (lambda m, _: m.update({member(m, "output.log"): b"loss 0"}), "output.log does not match"),
        (lambda m, _: m.update({min(m): b"other"}), "does not match"),
        (lambda m, _: m.pop(member(m, "output.log")), "is missing"),
        (lambda _, index: index.update(run="../.."), "is missing"),
        (lambda _, index: index.update(format=2), "upgrade samerun"),
        (lambda _, index: index.update(files=[]), "files: expected an object"),
    ],
)
def test_a_pack_that_was_tampered_with_is_refused(project, packed, change, message):
    rewritten(packed, change)
    for command in (["show"], ["replay", "--yes"], ["diff", "last"]):
        assert message in project.samerun(*command, packed, code=2).stderr
    assert project.cached("packs") == []


@pytest.mark.parametrize("length", [0, 3, 200, -30])
def test_a_file_that_is_cut_short_is_no_pack(project, packed, length):
    packed.write_bytes(packed.read_bytes()[:length])
    assert "is not a pack, or is damaged" in project.samerun("show", packed, code=2).stderr
