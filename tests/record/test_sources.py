import os
import shutil
import stat
import time

import pytest
from uv import find_uv_bin

from support.project import SAMERUN, Folder, gap_text, named, paths, wait_for

TRAIN = "print('loss = 0.5')\n"


def test_a_clean_repository_gives_commit_branch_and_remote(project):
    commit = project.commit("Add training", {"train.py": TRAIN})
    project.git("remote", "add", "origin", "git@example.invalid:team/model.git")
    (source,) = project.record()["sources"]
    assert (source["commit"], source["branch"], source["dirty"]) == (commit, "main", False)
    assert (source["remote"], source["subject"]) == (
        "git@example.invalid:team/model.git",
        "Add training",
    )


def test_recording_leaves_the_repository_untouched(project):
    project.commit(files={"train.py": TRAIN})
    os.utime(project / "train.py", (1, 1))  # Tempts git to refresh its index.
    before = project.git_files()
    project.record()
    assert project.git_files() == before
    assert project.git("status", "--porcelain") == ""
    assert stat.S_IMODE(project.store.stat().st_mode) == 0o700


def test_without_a_repository_the_files_are_saved(folder):
    shown = folder.record(TRAIN)
    assert shown["sources"][0]["commit"] is None
    assert "not in a git repository" in gap_text(shown)
    assert folder.saved() == {"train.py": TRAIN.encode()}


def test_without_commits_the_files_are_saved_by_gits_rules(folder):
    folder.git("init")
    folder.write({".gitignore": "*.tmp\n", "src/a.py": "", "src/b.tmp": ""})
    assert "no commits yet" in gap_text(folder.record(TRAIN))
    assert set(folder.saved()) == {".gitignore", "src/a.py", "train.py"}


def test_without_the_git_program_the_files_are_saved(project, bare):
    shown = project.record(TRAIN, env={"PATH": bare.bin})
    assert "git cannot be run" in gap_text(shown)
    assert set(project.saved()) == {"README.md", "train.py"}


def test_gits_distrust_is_respected_and_its_remedy_given(project):
    shown = project.record(TRAIN, env={"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"})
    assert shown["sources"][0]["commit"] is None
    assert f"safe.directory {project.path}" in gap_text(shown)
    assert "train.py" in project.saved()


def test_a_detached_head_has_a_commit_and_no_branch(project):
    commit = project.commit(files={"train.py": TRAIN})
    project.git("switch", "--detach")
    (source,) = project.record()["sources"]
    assert (source["commit"], source["branch"], source["dirty"]) == (commit, None, False)


def test_a_file_that_git_keeps_as_a_pointer_is_saved_and_restored_whole(project):
    """Git LFS is such a filter."""
    project.git("config", "filter.lfs.clean", "sha256sum")
    weights = bytes(range(256))
    project.commit(files={".gitattributes": "*.bin filter=lfs -text\n", "weights.bin": weights})
    assert project.git("show", "HEAD:weights.bin").endswith("  -")
    assert project.record(TRAIN)["sources"][0]["uncommitted"] == ["train.py"]
    (project / "weights.bin").unlink()
    project.samerun("replay", "--no-run", "--into", "../copy")
    assert (project.outside / "copy/project/weights.bin").read_bytes() == weights


def test_mid_rebase_has_a_commit_and_no_branch(project):
    project.commit(files={"train.py": TRAIN, "notes.txt": "a"})
    project.git("switch", "-c", "topic")
    project.commit(files={"notes.txt": "topic"})
    project.git("switch", "main")
    onto = project.commit(files={"notes.txt": "main"})
    project.git("rebase", "main", "topic", check=False)
    (source,) = project.record()["sources"]
    assert (source["commit"], source["branch"], source["uncommitted"]) == (
        onto,
        None,
        ["notes.txt"],
    )
    assert b"<<<<<<<" in project.saved()["notes.txt"]


def test_a_linked_worktree_shares_the_main_checkouts_store(project, tmp_path):
    project.commit(files={"train.py": TRAIN})
    project.git("worktree", "add", "-b", "topic", str(tmp_path / "topic"))
    project.run(cwd=tmp_path / "topic")
    (source,) = project.show()["sources"]
    assert (source["branch"], source["path"]) == ("topic", str(tmp_path / "topic"))
    assert not (tmp_path / "topic/.samerun").exists()


def test_a_shallow_clone_has_its_commit(project, tmp_path):
    commit = project.commit(files={"train.py": TRAIN})
    project.git("clone", "--depth=1", f"file://{project.path}", str(tmp_path / "clone"))
    project.run(cwd=tmp_path / "clone")
    assert project.show(cwd=tmp_path / "clone")["sources"][0]["commit"] == commit


def test_a_submodule_that_moved_was_edited_and_has_an_untracked_file(project, tmp_path):
    Folder(tmp_path / "lib").commit(files={"a.py": "1", "b.py": "1"})
    project.git("submodule", "add", str(tmp_path / "lib"), "lib")
    project.commit(files={"train.py": TRAIN})
    submodule = Folder(project / "lib")
    moved = submodule.commit(files={"a.py": "2"})
    submodule.write({"b.py": "3", "c.py": "4"})
    (source,) = project.record()["sources"]
    assert source["submodules"] == {"lib": moved}
    assert source["uncommitted"] == ["lib", "lib/b.py", "lib/c.py"]
    assert [project.saved()[f"lib/{name}.py"] for name in "abc"] == [b"2", b"3", b"4"]


def test_files_are_saved_in_their_bytes_and_modes_whatever_git_thinks(project):
    project.commit(
        files={
            ".gitattributes": "* text=auto\n",
            "gone": "x",
            "hidden.cfg": "old",
            "train.py": TRAIN,
        }
    )
    project.git("update-index", "--assume-unchanged", "hidden.cfg")
    files = {
        "binary": bytes(range(256)),
        "empty": b"",
        "crlf.txt": b"a\r\nb\r\n",
        "hidden.cfg": b"new",
    }
    files |= {"ünï code/:odd\nname": b"x", os.fsdecode(b"latin-\xe9"): b"y"}
    project.write({**files, "tool": "#!/bin/sh\n"})
    (project / "gone").unlink()
    (project / "link").symlink_to("nowhere")
    project.record()
    saved, manifest = (
        project.saved(),
        project.stored_run().run.last.setup.manifests[str(project.path)],
    )
    assert {name: saved[name] for name in files} == files
    assert "gone" not in saved
    assert (saved["link"], manifest["link"].kind) == (b"nowhere", "link")
    assert manifest["tool"].mode == (project / "tool").stat().st_mode


def test_an_edit_that_keeps_size_and_time_is_noticed(project):
    project.record("print('loss = 1')")
    times = (project / "README.md").stat()
    project.write({"README.md": "# B project\n"})
    os.utime(project / "README.md", ns=(times.st_atime_ns, times.st_mtime_ns))
    project.record()
    assert project.saved()["README.md"] == b"# B project\n"


def test_an_untouched_tree_gives_the_same_record_until_a_mode_changes(project):
    project.write({"train.py": "", "large.bin": bytes(9 * 1024 * 1024)})
    first, second = project.record(), project.record()
    assert "large.bin" in gap_text(second)
    assert (first["sources"], first["gaps"]) == (second["sources"], second["gaps"])
    (project / "README.md").chmod(0o755)
    assert project.record()["sources"][0]["content_hash"] != first["sources"][0]["content_hash"]


def test_a_new_store_gets_the_files_that_the_cache_already_knows(project):
    project.record(TRAIN)
    shutil.rmtree(project.store)
    assert project.record()["gaps"] == []
    assert project.saved()["README.md"] == b"# A project\n"


def test_ignored_code_that_ran_is_saved(project):
    project.commit(files={".gitignore": "local/\n"})
    project.write({"local/run.py": "import part", "local/part.py": "x = 1", "local/unused.py": ""})
    project.run("python", "local/run.py")
    assert {name for name in project.saved() if "/" in name} == {"local/run.py", "local/part.py"}


def test_a_script_outside_the_project_is_a_source(project):
    project.outside.write({"scripts/go.py": TRAIN})
    project.run("python", "../scripts/go.py")
    assert named(project.show()["sources"], "scripts")["role"] == "path"
    assert project.saved(1) == {"go.py": TRAIN.encode()}


def test_a_shell_script_outside_the_project_is_a_source(project):
    project.write({"train.py": TRAIN}).outside.write({"jobs/go.sh": "#!/bin/sh\npython train.py\n"})
    project.run("../jobs/go.sh")
    assert set(project.saved(1)) == {"go.sh"}


def test_a_package_run_with_dash_m_and_a_folder_put_on_the_path(project, tmp_path):
    commit = Folder(tmp_path / "lib").commit(files={"tools/__init__.py": "", "tools/io.py": ""})
    main = "import sys; sys.path.insert(0, '../lib'); import tools.io"
    project.write({"pkg/__init__.py": "", "pkg/__main__.py": main})
    project.run("python", "-m", "pkg")
    shown = project.show()
    assert named(shown["sources"], "lib")["commit"] == commit
    assert {"pkg", "tools", "tools.io"} <= set(shown["modules"])


def test_large_files_huge_folders_and_environments_are_left_out_and_listed(project):
    with (project / "model.ckpt").open("wb") as checkpoint:
        checkpoint.truncate(5 * 2**30)
    project.write({f"images/{n}.png": b"x" for n in range(2100)})
    project.write({".venv/pyvenv.cfg": "", ".venv/lib/a.py": ""})
    gaps = gap_text(project.record(TRAIN))
    assert set(project.saved()) == {"README.md", "train.py"}
    assert "project/model.ckpt: too large" in gaps
    assert "project/images/" in gaps
    assert ".venv" not in gaps


def test_a_run_in_the_home_folder_saves_only_code(project):
    home = Folder(project.variables["HOME"])
    home.write({"train.py": "import pkg.part", "pkg/part.py": "", "taxes.txt": "private matter"})
    project.run(cwd=home.path, env={"SAMERUN_DIR": project.store})
    assert set(project.saved()) == {"train.py", "pkg/part.py"}


@pytest.mark.parametrize("left_by", ["an earlier run", "a run without samerun"])
def test_outputs_in_the_tree_change_no_content_hash(project, left_by):
    script = """
        import os, sys
        os.makedirs(sys.argv[2], exist_ok=True)
        open(sys.argv[2] + "/model.pt", "wb").write(os.urandom(9))
        open(sys.argv[2] + "/" + os.urandom(4).hex() + ".events", "w").close()
        print("loss = 1")
    """
    project.commit(files={"train.py": script})
    if left_by == "a run without samerun":
        project.write({"out/model.pt": "old"})
    first, second = project.record(None, "-o", "out"), project.record(None, "-o", "out")
    assert first["sources"] == second["sources"]
    assert second["sources"][0]["dirty"] is False
    assert second["inputs"] == []
    assert project.suspects() == project.suspects("last", "now") == []


def test_a_shells_redirect_is_no_source(project):
    project.commit(files={"train.py": TRAIN})
    project.call("sh", "-c", f"{SAMERUN} run -- python train.py > first.txt")
    assert project.record()["sources"][0]["dirty"] is False


def test_a_config_that_is_run_with_exec_counts_as_used(project):
    project.write({"settings.py": "lr = 1", "unused.py": "x = 1"})
    project.record("exec(open('settings.py').read())")
    project.write({"settings.py": "lr = 2", "unused.py": "x = 2"}).record()
    assert project.suspects() == [("file", "project/settings.py")]


def test_a_module_with_a_syntax_error_counts_as_used(project):
    project.write({"part.py": "x = 1"}).record("import part")
    project.write({"train.py": "import other", "other.py": "x = ("}).run(code=1)
    assert ("file", "project/other.py") in project.suspects()


def test_a_command_that_only_submits_a_job_gets_a_warning(project):
    project.outside.write({"bin/sbatch": "#!/bin/sh\necho Submitted\n"})
    path = f"{project.outside / 'bin'}:{project.variables['PATH']}"
    assert "inside the job" in project.run("sbatch", "job.sh", env={"PATH": path}).stderr


def test_edits_during_a_run_leave_the_record_with_what_ran(project):
    script = "import early; open('../ready', 'w').close(); input(); import late"
    project.commit(files={"train.py": script, "early.py": "x = 1", "late.py": "x = 1"})
    running = project.start(SAMERUN, "run", "--", "python", "train.py", stdin=-1)
    wait_for((project.outside / "ready").exists)
    assert project.show()["status"] == "running"
    project.write({"early.py": "x = 22", "late.py": "x = 22"})
    running.communicate("\n")
    shown = project.show()
    assert (project.saved()["early.py"], project.saved()["late.py"]) == (b"x = 1", b"x = 22")
    assert [gap["what"] for gap in shown["gaps"]] == ["project/late.py"]
    assert shown["sources"][0]["dirty"] is True
    assert paths(shown["inputs"]) == []


def test_stale_bytecode_is_a_gap(project):
    project.write({"part.py": "x = 1"})
    second = int(time.time())
    os.utime(project / "part.py", (second, second))
    assert project.record("import part; print('loss', part.x)")["gaps"] == []
    (cached,) = project.path.rglob("*.pyc")
    project.write({"part.py": "x = 2"})
    os.utime(cached, (second, second + 0.1))
    os.utime(project / "part.py", (second, second + 0.2))
    shown = project.record()
    assert shown["metrics"]["loss"]["last"] == 1
    assert "old bytecode" in gap_text(shown)


def test_the_code_with_which_uv_queries_python_is_no_part_of_the_run(api):
    api.commit(files={"train.py": "print('loss 1')"})
    uv = (find_uv_bin(), "run", "--no-project", "--cache-dir", api.outside / "uv")
    api.run(*uv, "python", "train.py")
    assert list((api.outside / "uv").glob("interpreter-*/*"))
    assert len(list(api.store.glob("runs/*/attempts/1/process-*"))) == 1


def test_a_package_that_python_runs_is_no_input_but_a_folder_after_the_scripts_m_is(project):
    main = '"""\naccess_token: Optional API token.\n"""\nprint("loss 1")'
    project.commit(files={"trainer/__main__.py": main, "models/a.txt": "1"})
    project.run("python", "-u", "-m", "trainer", "-m", "models")
    shown = project.show()
    assert ([item["path"] for item in shown["inputs"]], shown["gaps"]) == (["models"], [])
