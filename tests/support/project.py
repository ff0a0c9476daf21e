"""A user's project in a temporary folder, with samerun driven through its command line."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

SAMERUN = str(Path(sys.executable).with_name("samerun"))
GIT_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_SYSTEM": os.devnull,
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@example.invalid",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@example.invalid",
}


def _paths_within(top):
    """Not rglob, which raises if a starting run's folder is renamed while it looks."""
    for folder, folders, files in os.walk(top):
        yield from (Path(folder, name) for name in folders + files)


class Folder:
    def __init__(self, path):
        self.path = Path(path).resolve()
        self.path.mkdir(parents=True, exist_ok=True)

    def __truediv__(self, name):
        return self.path / name

    def write(self, files):
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            text = isinstance(content, str)
            path.write_bytes(textwrap.dedent(content).lstrip("\n").encode() if text else content)
            if text and content.lstrip().startswith("#!"):
                path.chmod(0o755)
        return self

    def git_files(self):
        """When each was last changed, less the store."""
        paths = (self / ".git").rglob("*")
        store = self / ".git/samerun"
        return {path: path.stat().st_mtime_ns for path in paths if not path.is_relative_to(store)}

    def git(self, *arguments, check=True):
        command = ["git", "-C", str(self.path), "-c", "protocol.file.allow=always", *arguments]
        variables = {**os.environ, **GIT_VARIABLES}
        done = subprocess.run(command, env=variables, capture_output=True, text=True, check=check)
        return done.stdout.strip()

    def commit(self, message="Change", files=None):
        if not (self.path / ".git").exists():
            self.git("init", "--quiet", "--initial-branch=main")
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")


class Project(Folder):
    def __init__(self, parent, environment):
        super().__init__(parent / "project")
        self.outside = Folder(parent)
        self.variables = {
            **GIT_VARIABLES,
            "HOME": str(Folder(parent / "home").path),
            "TMPDIR": tempfile.mkdtemp(),  # Short enough for the sockets of `multiprocessing`.
            "SAMERUN_CACHE_DIR": str(parent / "cache"),
            "LANG": "C.UTF-8",
            "UV_PYTHON_DOWNLOADS": "never",
        }
        self.activate(environment)
        self._started = []

    @property
    def store(self):
        if chosen := self.variables.get("SAMERUN_DIR"):
            return Path(chosen)
        return self.path / (".git/samerun" if (self / ".git").is_dir() else ".samerun")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            with process:
                pass
        shutil.rmtree(self.variables["TMPDIR"])

    def delete_repository(self):
        """But keep the runs, as the manual says to."""
        self.store.rename(self / ".samerun")
        shutil.rmtree(self / ".git")

    def use_index(self, folder):
        """Make a folder of wheels the only index, through pip's settings."""
        self.variables.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=Folder(folder).path)
        return folder

    def use_real_indexes(self):
        """The package indexes and channels of whoever runs the tests."""
        prefixes = ("PIP_", "UV_", "CONDA_", "MAMBA_", "SSL_")
        self.variables.update(
            (name, value)
            for name, value in os.environ.items()
            if name.startswith(prefixes) or name.lower().endswith(("_proxy", "_ca_bundle"))
        )
        for name, default in (("XDG_CONFIG_HOME", ".config"), ("XDG_CACHE_HOME", ".cache")):
            self.variables[name] = os.environ.get(name, Path.home() / default)

    def cached(self, kind):
        """The cache's folders of environments, trials or packs."""
        return sorted(
            filter(Path.is_dir, Path(self.variables["SAMERUN_CACHE_DIR"]).glob(f"{kind}/*"))
        )

    def activate(self, environment):
        """`environment` has a `bin` folder, whose `python` commands then get."""
        self.variables["PATH"] = f"{environment.bin}:{os.environ['PATH']}"

    def start(self, *command, env=None, cwd=None, **options):
        """Start a command in a process group of its own, which is ended with the test."""
        variables = {
            k: str(v) for k, v in {**self.variables, **(env or {})}.items() if v is not None
        }
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {**pipes, "text": True, "start_new_session": True, **options}
        command = [str(word) for word in command]
        process = subprocess.Popen(command, cwd=cwd or self.path, env=variables, **options)
        self._started.append(process)
        return process

    def call(self, *command, code=0, input=None, **options):
        stdin = {} if input is None else {"stdin": subprocess.PIPE}
        process = self.start(*command, **stdin, **options)
        stdout, stderr = process.communicate(input, timeout=300)
        assert code is None or process.returncode == code, f"{stdout}\n{stderr}"
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def samerun(self, *arguments, **options):
        return self.call(SAMERUN, *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.samerun(*arguments, "--json", **options).stdout)

    def run(self, *command, flags=(), **options):
        return self.samerun("run", *flags, "--", *(command or ("python", "train.py")), **options)

    def record(self, script=None, *arguments, **options):
        """Record `python train.py`, with this script if one is given, and return `show`'s data."""
        if script is not None:
            self.write({"train.py": script})
        self.run("python", "train.py", *arguments, **options)
        return self.show()

    def show(self, run="last", **options):
        return self.json("show", run, **options)

    def replay(self, *arguments, verdict="identical", **options):
        """`replay`'s data, which must have this verdict and its exit code."""
        done = self.samerun("replay", *arguments, "--json", code=None, **options)
        answer = json.loads(done.stdout or "{}")
        assert answer.get("verdict") == verdict, done.stdout + done.stderr
        assert done.returncode == {"diverged": 1, "failed": 1, "unverified": 3}.get(verdict, 0)
        return {**answer, "stderr": done.stderr}

    def suspects(self, *runs, **options):
        changes = self.json("diff", *runs, **options)["changes"]
        return [(change["kind"], change["name"]) for change in changes if change["suspect"]]

    def stored(self):
        """Every byte that samerun keeps, in the store and in the cache."""
        contents = []
        for top in (self.store, self.variables["SAMERUN_CACHE_DIR"]):
            # A running Trial has a link into /proc, which in its namespace means another process.
            own = (path for path in _paths_within(top) if not path.is_symlink())
            for path in filter(Path.is_file, own):
                with contextlib.suppress(FileNotFoundError):  # A running Trial renames its files.
                    contents.append(path.read_bytes())
        return b"".join(contents)

    def files(self, pattern):
        paths = _paths_within(self.store / "runs")
        return sorted(path for path in paths if path.match(pattern))

    def rewrite(self, file, text):
        """Forge a file of a record, in a way that does not count as damage."""
        for sizes in file.parents[1].glob("*/sizes.json"):
            sizes.unlink()
        file.write_text(text)

    def log(self):
        return b"".join(path.read_bytes() for path in self.files("output.log"))

    def stored_run(self, run="last"):
        from samerun.runs.open import read_run

        return read_run(self.show(run)["folder"])

    def saved(self, source=0, run="last"):
        """The content that the store holds of each file of a source."""
        stored = self.stored_run(run)
        manifest = stored.run.last.setup.manifests[stored.run.last.setup.sources[source].path]
        return {name: stored.objects.get(f.hash) for name, f in manifest.items() if f.kept}

    def metric(self, name, run="last", **options):
        import samerun

        return samerun.load(self.show(run)["folder"]).metric(name, **options)


def paths(entries):
    return [entry["path"] for entry in entries]


def kinds_and_names(changes):
    return [(change["kind"], change["name"]) for change in changes]


def contents(folder):
    """Each file and link beneath a folder, less samerun's and git's own, with its mode."""
    return {
        str(path.relative_to(folder)): (
            os.readlink(path) if path.is_symlink() else (path.read_bytes(), path.stat().st_mode)
        )
        for path in Path(folder).rglob("*")
        if (path.is_symlink() or path.is_file())
        and {".git", ".samerun", "__pycache__"}.isdisjoint(path.relative_to(folder).parts)
    }


def named(entries, name):
    (entry,) = (entry for entry in entries if entry["name"] == name)
    return entry


def gap_text(answer):
    return "\n".join(f"{gap['what']}: {gap['why']}" for gap in answer["gaps"])


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except FileNotFoundError:
        return False


def wait_for(condition, limit_s=60):
    deadline = time.monotonic() + limit_s
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def unjudged(answer):
    return [(one["metric"], one["why"]) for one in answer["unjudged"]]
