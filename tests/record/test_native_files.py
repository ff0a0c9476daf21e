"""The files that native code, shells and child programs use."""

import subprocess
import sys

import pytest

from samerun.record.native.log import Access, FileLog
from support.environments import CHECKOUT, TESTS_OWN, program
from support.project import gap_text

#: For each library: a file, code that writes the number `n` to it, and code that reads it back.
READERS = {
    "pyarrow": (
        "x.parquet",
        "import pyarrow as a, pyarrow.parquet as q; q.write_table(a.table({'x': [n]}), path)",
        "import pyarrow.parquet as q; n = q.ParquetFile(path).read()['x'][0].as_py()",
    ),
    "h5py": (
        "x.h5",
        "import h5py\nwith h5py.File(path, 'w') as file: file['x'] = [n]",
        "import h5py; n = h5py.File(path)['x'][0]",
    ),
    "OpenCV": (
        "x.png",
        "import cv2, numpy; cv2.imwrite(path, numpy.full((2, 2), n, 'uint8'))",
        "import cv2; n = cv2.imread(path)[0, 0, 0]",
    ),
    "tokenizers": (
        "x.json",
        "import tokenizers as t; t.Tokenizer(t.models.WordLevel({'a': n}, 'a')).save(path)",
        "import tokenizers; n = tokenizers.Tokenizer.from_file(path).token_to_id('a')",
    ),
    "a child program": (
        "x.txt",
        "import os; os.system(f'echo {n} > {path}.part && mv {path}.part {path}')",
        "import subprocess; n = int(subprocess.check_output(['/bin/cat', path], env={}))",
    ),
}
STATIC = '#include <stdio.h>\nint main() { return !fopen("README.md", "r"); }'


def paths(shown, kind):
    return [item["path"] for item in shown[kind]]


def compiled(project, source, *flags):
    project.call(program("cc"), "-xc", "-", "-o", project.outside / "tool", *flags, input=source)
    return project.outside / "tool"


@pytest.mark.parametrize("library", READERS)
def test_an_edit_of_data_that_no_argument_names_is_found(project, library):
    name, write, read = READERS[library]
    path = str(project.outside / name)
    project.activate(TESTS_OWN)
    project.write({"train.py": f"path = {path!r}\n{read}\nprint('loss', n)"})
    for n in (1, 2):
        project.run("python", "-c", f"path, n = {path!r}, {n}\n{write}")
        shown = project.show()
        assert (paths(shown, "inputs"), paths(shown, "outputs")) == ([], [path])
        project.run(flags=["--name", f"run{n}"])
    assert project.suspects("run1", "run2") == [("input", path)]
    assert project.show()["gaps"] == []


def test_start_alone_sees_libraries_loaded_before_and_after_it_and_child_programs(project):
    project.activate(TESTS_OWN)
    written, reads = [], []
    for library in ("h5py", "tokenizers", "a child program"):
        name, write, read = READERS[library]
        written.append(f"path, n = {name!r}, 1\n{write}")
        reads.append(f"path = {name!r}\n{read}")
    project.call("python", "-c", "\n".join(written))
    project.write({"train.py": "\n".join(("import h5py, samerun; samerun.start()", *reads))})
    project.commit()
    project.call("python", "train.py")
    shown = project.show()
    assert (paths(shown, "inputs"), shown["gaps"]) == (["x.h5", "x.json", "x.txt"], [])
    assert project.files("native") == []


def test_what_a_launch_script_reads_by_any_path_is_kept_and_replayed(project):
    script = 'for name in conf/*.txt; do n=$(cat "$name"); done; python -c "print(\'loss\', $n)"'
    project.commit(files={".gitignore": "conf/", "go.sh": script})
    project.run("sh", "-c", "mkdir conf; echo 1 > conf/a.txt; python -c ''")
    project.run("bash", "go.sh")
    assert "conf/a.txt" in paths(project.show(), "inputs")
    assert project.show()["gaps"] == []
    project.write({"conf/a.txt": "2\n"})
    assert project.suspects("last", "now") == [("input", "conf/a.txt")]
    project.replay("--current-env")


def test_one_relative_path_is_another_file_in_another_directory(project):
    project.outside.write({"a/x": "1\n", "b/x": "2\n"})
    project.run(
        "bash", "-c", "for d in a b; do cd ../$d; f=$(echo x); read n < $f; done; python -c 1"
    )
    assert paths(project.show(), "inputs") == [str(project.outside / n) for n in ("a/x", "b/x")]


def test_a_file_that_is_edited_in_place_is_replayed_as_it_was_read(project):
    script = "for f in n.tx?; do sed -i s/1/11/ $f; done; python train.py"
    train = "print('loss', open('n.txt').read())"
    project.commit(files={"n.txt": "1", "go.sh": script, "train.py": train})
    project.run("sh", "go.sh")
    (found,) = project.show()["inputs"]
    assert (found["path"], found["rewritten"], found["kept"]) == ("n.txt", True, True)
    project.replay("--current-env")


def test_a_database_that_is_opened_for_update_and_only_read_is_not_rewritten(project):
    project.call(
        "python", "-c", "import sqlite3; sqlite3.connect('a.db').execute('create table t(x)')"
    )
    shown = project.record("import sqlite3; sqlite3.connect('a.db').execute('select * from t')")
    assert [(item["path"], item["rewritten"]) for item in shown["inputs"]] == [("a.db", False)]


def test_a_folder_stands_for_very_many_files_and_an_edit_of_the_last_is_found(project):
    project.outside.write({f"data/{n // 400}/{n:04}.txt": "0" for n in range(800)})
    project.run("sh", "-c", "find ../data -type f | sort | xargs cat; python -c ''")
    assert sum(item["files"] for item in project.show()["inputs"]) == 800
    project.outside.write({"data/1/0799.txt": "1"})
    assert [kind for kind, _ in project.suspects("last", "now")] == ["input"]


def test_the_files_of_git_and_of_an_activated_environment_are_no_inputs(project, bare):
    project.write({"README.md": "Edited.\n", "train.py": ""})
    project.run("bash", "-c", f"git diff; source {bare.bin}/activate; python train.py")
    assert project.show()["inputs"] == []


def test_a_program_that_cannot_be_seen_into_is_a_gap(project):
    project.run("sh", "-c", f"{compiled(project, STATIC, '-static')}; python -c ''")
    assert "files read by tool: it is statically linked" in gap_text(project.show())


def test_a_program_built_with_a_sanitizer_runs_and_is_seen(project):
    tool = compiled(project, STATIC, "-fsanitize=address")
    command = ("sh", "-ec", f"{tool}; python -c ''")
    assert project.run(*command, env={"ASAN_OPTIONS": "detect_leaks=0"}).stderr == ""
    assert paths(project.show(), "inputs") == ["README.md"]


def test_without_the_library_the_run_goes_on_and_what_only_it_sees_is_no_change(project):
    project.write({"train.py": "import os; os.system('cat ../data.txt')"})
    project.outside.write({"data.txt": "loss 1\n"})
    assert project.run(env={"SAMERUN_PRELOAD": "off"}).stdout == "loss 1\n"
    assert "native code, shells and other programs use: SAMERUN_PRELOAD" in gap_text(project.show())
    assert len(project.record()["inputs"]) == 1
    assert project.suspects() == []


def test_a_library_that_does_not_load_is_never_given_to_the_command(project, environment):
    environment.install_samerun()
    launch = "import sys; from samerun.record.launcher import launcher as l; l.launch(l.LaunchOptions(('python', '-c', 'print(1)')))"
    project.call(environment.bin / "python", "-c", launch)  # That it loaded is then remembered.
    for library in environment.path.rglob("libsamerun-*.so"):
        library.unlink()
        library.write_bytes(b"")
    done = project.call(environment.bin / "python", "-c", launch)
    assert (done.stdout, done.stderr) == ("1\n", "")
    assert "its library cannot be loaded here" in gap_text(project.show())


def test_the_library_for_aarch64_logs_under_emulation(tmp_path):
    (tmp_path / "read.c").write_text(STATIC)
    (tmp_path / "README.md").write_text("four")
    (tmp_path / "log").mkdir()
    target = "--target=aarch64-linux-gnu.2.17"
    subprocess.run(
        [sys.executable, "-m", "ziglang", "cc", target, "read.c"], cwd=tmp_path, check=True
    )
    library = CHECKOUT / "src/samerun/record/native/libsamerun-aarch64.so"
    variables = ("-E", f"LD_PRELOAD={library}", "-E", f"SAMERUN_FILE_LOG={tmp_path}/log")
    emulator = (program("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu", *variables)
    subprocess.run([*emulator, "./a.out"], cwd=tmp_path, check=True)
    (entry,) = FileLog(str(tmp_path / "log")).new_entries(is_final=True)
    assert (entry.access, entry.path, entry.size) == (Access.READ, f"{tmp_path}/README.md", 4)
    assert entry.is_unchanged()
