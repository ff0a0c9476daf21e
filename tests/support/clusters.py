"""The real Ray and Slurm of `scripts/cluster`, and a project whose commands run beside them."""

import contextlib
import ctypes
import functools
import os
import subprocess
from pathlib import Path

import pytest

from samerun.probes.process import liveness
from support.environments import CHECKOUT, TESTS_OWN, program
from support.project import SAMERUN, Project, wait_for

#: `slurm` is the release of 2024 that `newer_slurm` unpacks, and `old-slurm` the machine's own.
_NEWER_SLURM = CHECKOUT / ".venv-slurm/bin"
_PROGRAMS = {
    "ray": (),
    "slurm": (str(_NEWER_SLURM / "slurmd"),),
    "old-slurm": ("slurmctld", "slurmd", "sbatch"),
}
_HANDED_ON = ("HOME", "UNSHARED", "RAY_", "SLURM_")


def cluster_command(engine):
    """What to put before a command for it to have a cluster. It skips where there can be none."""
    for name in ("ip", "nsenter", *_PROGRAMS[engine]):
        program(name)
    if engine != "ray" and os.geteuid():
        pytest.skip("needs root, as slurmd does")
    private = (program("unshare"), "--map-root-user", "--net", "--pid", "--fork", "--mount-proc")
    if (tried := subprocess.run([*private, "true"], capture_output=True, text=True)).returncode:
        pytest.skip(f"needs a private network namespace: {tried.stderr.strip()}")
    return *_on_path(engine), str(CHECKOUT / "scripts/cluster"), engine.removeprefix("old-")


def _on_path(engine):
    """What to put before a command for it to find that engine's programs."""
    return ("sh", "-c", 'PATH=$0:$PATH exec "$@"', str(_NEWER_SLURM)) if engine == "slurm" else ()


class Cluster:
    def __init__(self, engine):
        self.engine = engine
        self._process = subprocess.Popen(
            [*cluster_command(engine), "sh", "-c", "env; echo; exec cat"],
            env={"PATH": f"{TESTS_OWN.bin}:{os.environ['PATH']}"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        lines = iter(lambda: self._process.stdout.readline().rstrip("\n"), "")
        self.variables = dict(line.split("=", 1) for line in lines if line.startswith(_HANDED_ON))
        assert self.variables, f"{engine} did not start"
        first = _child_of(_child_of(self._process.pid))
        user = ("--user", "--preserve-credentials") * bool(os.geteuid())
        spaces = (*user, "--net", "--uts", "--pid", "--mount")
        self.entry = (program("nsenter"), f"--target={first}", *spaces)

    def close(self):
        self._process.communicate()

    def join(self, project):
        """From now on, all of the project's commands run on the cluster's login host."""
        start = functools.partial(Project.start, project)

        def within(*command, cwd=None, **options):
            there = (*self.entry, f"--wdns={cwd or project.path}", *_on_path(self.engine))
            return start(*there, *command, **options)

        project.start, project.executor = within, ("--executor", self.engine.removeprefix("old-"))
        project.variables.update(self.variables)
        return project

    @contextlib.contextmanager
    def other_cpu(self, node, cpuinfo):
        """Within it, that node of Ray reads this file for `/proc/cpuinfo`."""
        commands = {p: liveness.command_line(p) for p in liveness.descendants(self._process.pid)}
        label = f'--labels={{"name": "{node}"'
        (raylet,) = (p for p, words in commands.items() if any(w.startswith(label) for w in words))
        there = (self.entry[0], f"--target={raylet}", *self.entry[2:])
        subprocess.run([*there, "mount", "--bind", cpuinfo, "/proc/cpuinfo"], check=True)
        try:
            yield
        finally:
            subprocess.run([*there, "umount", "/proc/cpuinfo"], check=True)


def _child_of(pid):
    (child,) = (child for child, parent in liveness.descendants(pid).items() if parent == pid)
    return child


def start_samerun(project, *arguments, **options):
    """The process to wait for, and the id of samerun's own, which `nsenter` has forked."""
    process = project.start(SAMERUN, *arguments, *project.executor, **options)
    wait_for(lambda: liveness.descendants(process.pid))
    return process, _child_of(process.pid)


def at_work(project, word=""):
    """The processes of the project's Trials, or those of them whose name or command has the word."""
    found, cache = [], project.variables["SAMERUN_CACHE_DIR"]
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            command = " ".join([(folder / "comm").read_text(), *liveness.command_line(folder.name)])
            if word in command and cache in f"{command} {os.readlink(folder / 'cwd')}":
                found.append(int(folder.name))
    return found


@contextlib.contextmanager
def held_by_a_debugger(pid):
    seize, interrupt, detach, ptrace = 0x4206, 0x4207, 17, ctypes.CDLL(None).ptrace
    if ptrace(seize, pid, None, None):
        pytest.skip("needs the right to trace a process")
    ptrace(interrupt, pid, None, None)
    os.waitpid(pid, 0)
    try:
        yield
    finally:
        if ptrace(detach, pid, None, None):
            os.waitpid(pid, 0)  # It was killed. Until its debugger knows, its cluster cannot end.
