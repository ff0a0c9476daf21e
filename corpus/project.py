"""A case's working copy, with a virtual environment and a home folder of its own."""

import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from case import Case, Edit

#: Scripts that run in a case's environment.
INSIDE = Path(__file__).resolve().parent / "inside"

#: Training gets a network with nothing but loopback: trackers call outside addresses by default.
OFFLINE = shlex.split(
    """unshare --map-current-user --keep-caps --net sh -ec 'ip link set lo up; exec "$@"' offline"""
)


class BrokenCaseError(Exception):
    """The case itself does not work, so it says nothing about samerun."""


class Project:
    def __init__(self, case: Case, folder: Path, checkout: str = "project") -> None:
        self.case = case
        self.folder = folder
        self.root = folder / checkout
        self.cwd = self.root / case.cwd
        self.command = shlex.split(case.command)
        uv_cache = subprocess.check_output(["uv", "cache", "dir"], text=True).strip()
        self.variables = {
            **{name: value for name, value in os.environ.items() if not _is_inherited_state(name)},
            "HOME": str(folder / "home"),
            "PATH": f"{folder}/venv/bin:{os.environ['PATH']}",
            "VIRTUAL_ENV": str(folder / "venv"),
            "UV_PROJECT_ENVIRONMENT": str(folder / "venv"),
            "UV_CACHE_DIR": uv_cache,
            "CORPUS": str(INSIDE),
            "OMP_NUM_THREADS": "1",
            "MPLBACKEND": "Agg",
            "GIT_AUTHOR_NAME": "Corpus",
            "GIT_COMMITTER_NAME": "Corpus",
            "EMAIL": "corpus@example.invalid",
            **case.variables,
        }

    def set_up(self, clone: Path) -> None:
        """Commit the case's part of `clone`, with the case's files, to a new `main`."""
        case = self.case
        shutil.rmtree(self.folder, ignore_errors=True)
        for name in ("project", "home", "logs"):
            (self.folder / name).mkdir(parents=True)
        archive = shlex.join(["git", "-C", str(clone), "archive", case.commit, "--", *case.paths])
        self.shell(f"{archive} | tar --extract", self.root)
        for name, text in case.files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)
        self.shell(
            f'uv venv --no-project --python {case.python} "$VIRTUAL_ENV"\n'
            f"uv pip install --no-config --requirements /dev/null {shlex.join(case.packages)}\n"
            "git init --initial-branch main\n"
            "git add --all --force\n"
            "git commit --message 'The project'\n"
            f"printf '/%s\\n' {shlex.join(case.untracked)} >>.git/info/exclude\n"
            f"{case.prepare}",
            self.root,
        )

    def apply(self, edit: Edit) -> None:
        self.shell(edit.shell)
        words = shlex.split(edit.arguments)
        if len(words) == 2 and words[0] in self.command:
            self.command[self.command.index(words[0]) + 1] = words[1]
        else:
            self.command += words
        self.variables |= edit.variables

    def commit_branch(self, name: str, edits: Sequence[Edit], seeds: int) -> None:
        """Branch off `main` with a suite, and with what `edits` do to tracked files."""
        worktree = self.folder / name
        self.shell(f"git worktree add -B {name} {shlex.quote(str(worktree))} main")
        (worktree / "samerun.toml").write_text(_suite(self.case, seeds))
        for edit in edits:
            self.shell(edit.shell, worktree / self.case.cwd)
        self.shell(f"git add --all; git commit -m {name}; git worktree remove .", worktree)

    def shell(self, script: str, cwd: Path | None = None) -> str:
        return _output_of(self._run("shell", ["bash", "-eo", "pipefail", "-c", script], cwd))

    def train(self, label: str, *, record: bool, variables: Mapping[str, str] = {}) -> str:
        """Run the command, and return all that it printed. A recorded run is named `label`."""
        self.remove_checkpoints()
        finished = self._run(label, self.training(label, record=record), variables=variables)
        return _output_of(finished) + finished.stderr

    def remove_checkpoints(self) -> None:
        for pattern in self.case.checkpoints:
            for path in self.cwd.glob(pattern):
                path.unlink()

    def training(self, label: str, *, record: bool) -> list[str]:
        recorder = ["samerun", "run", "--name", label, "--"] if record else []
        return ["timeout", "10m", *OFFLINE, *recorder, *self.command]

    def ask(self, *arguments: str) -> dict[str, Any]:
        """The JSON answer of a samerun command. An error is the verdict `error`."""
        finished = self._run("-".join(arguments[:2]), ["samerun", *arguments, "--json"])
        answer: dict[str, Any] = json.loads(finished.stdout or '{"verdict": "error"}')
        return answer

    def _run(
        self,
        label: str,
        command: Sequence[str],
        cwd: Path | None = None,
        variables: Mapping[str, str] = {},
    ) -> subprocess.CompletedProcess[str]:
        """What it prints is kept in `logs`, under `label`."""
        finished = subprocess.run(
            command,
            cwd=cwd or self.cwd,
            env={**self.variables, **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )
        (self.folder / "logs" / f"{label}.out").write_text(finished.stdout)
        (self.folder / "logs" / f"{label}.err").write_text(finished.stderr)
        return finished


def _output_of(finished: subprocess.CompletedProcess[str]) -> str:
    if finished.returncode:
        raise BrokenCaseError(f"{shlex.join(finished.args)} failed:\n{finished.stderr[-2000:]}")
    return finished.stdout


def _is_inherited_state(variable: str) -> bool:
    """Whether it would lead a case to your own store, caches or settings."""
    return variable.startswith(("SAMERUN_", "XDG_", "PYTHON", "HF_", "KERAS_"))


def _suite(case: Case, seeds: int) -> str:
    """The case's samerun.toml. JSON's strings and lists are valid TOML."""
    keys = {
        "command": f"{case.command} {case.seed}",
        "cwd": case.cwd,
        "vary_seeds": case.vary_seeds,
        "data": case.untracked,
        "env": [f"{name}={value}" for name, value in case.variables.items()],
        f"metrics.{json.dumps(case.metric)}.better": case.better,
    }
    return "\n".join(
        [
            f"install = {json.dumps(case.packages)}" if case.packages else "",
            f"seeds = {list(range(seeds))}",
            "[experiments.case]",
            *(f"{key} = {json.dumps(value)}" for key, value in keys.items()),
        ]
    )
