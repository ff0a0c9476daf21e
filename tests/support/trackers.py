"""The real trackers, kept from any network but their own loopback, and what they stored."""

import functools
import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.environments import TESTS_OWN, program
from support.project import SAMERUN

_LOOPBACK_ONLY = """
import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
os.execvp(sys.argv[1], sys.argv[1:])
"""
VARIABLES = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_TRACKING_URI": "sqlite:///mlflow.db",
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
}


@functools.cache
def _isolation():
    prefix = [program("unshare"), "--map-root-user", "--net", sys.executable, "-c", _LOOPBACK_ONLY]
    tried = subprocess.run([*prefix, "true"], capture_output=True, text=True)
    if tried.returncode:
        pytest.skip(f"needs a private network namespace: {tried.stderr.strip()}")
    return prefix


class Offline:
    """Runs a project's commands, with the tests' own libraries, in a network namespace."""

    def __init__(self, project):
        self.project, self._prefix = project, _isolation()
        project.activate(TESTS_OWN)
        project.variables.update(VARIABLES)

    def call(self, *command, **options):
        return self.project.call(*self._prefix, *command, **options)

    def samerun(self, *arguments, **options):
        return self.call(SAMERUN, *arguments, **options)

    def python(self, script=None, *arguments, **options):
        self.project.write({"train.py": script} if script else {})
        return self.call("python", "train.py", *arguments, **options)

    def record(self, script=None, *arguments, **options):
        self.project.write({"train.py": script} if script else {})
        self.samerun("run", "--", "python", "train.py", *arguments, **options)
        return self.project.show()

    def replay(self, run="last", **options):
        return json.loads(self.samerun("replay", run, "--current-env", "--json", **options).stdout)

    def metrics(self, run="last"):
        return self.project.json("metrics", run)["metrics"]

    def stored_by(self, tracker, place):
        """Each run that the tracker has there, as `support/read_back.py` gives it."""
        reader = Path(__file__).with_name("read_back.py")
        return json.loads(self.call("python", "-I", reader, tracker, place).stdout)
