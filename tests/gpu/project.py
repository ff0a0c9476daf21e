"""The folder in which the checks train, and the runs that they share."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

_SCRIPTS = ("train.py", "steps.py", "timed.py")
_GRACE_S = 5
OWN_SAMERUN = (sys.executable, "-m", "samerun")


class CheckFailedError(Exception):
    pass


class NoVerdictError(Exception):
    """The check could not tell, for a reason that is not samerun's."""


def expect(found: object, expected: object, context: object = "") -> None:
    if found != expected:
        text = context if isinstance(context, str) else json.dumps(context)
        raise CheckFailedError(f"expected {expected!r}, found {found!r}\n{text}")


class Project:
    """The training scripts, with a store and caches of their own. Threads may share it."""

    def __init__(
        self, folder: Path, device: str, samerun: tuple[str, ...], deadline: float
    ) -> None:
        self.path, self.device, self.deadline = folder / "project", device, deadline
        self.samerun = samerun
        self.variables = {
            **{k: v for k, v in os.environ.items() if not k.startswith("SAMERUN_")},
            "SAMERUN_DIR": f"{folder}/store",
            "SAMERUN_CACHE_DIR": f"{folder}/cache",
            "SAMERUN_TRACEBACK": "1",
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "OMP_NUM_THREADS": "1",  # The checks share the cores.
            # A machine with no network may have no other interface, or not know its own name.
            "NCCL_SOCKET_IFNAME": "lo",
            "GLOO_SOCKET_IFNAME": "lo",
        }
        self._printed: dict[str, str] = {}
        self._locks: dict[str, threading.Lock] = {}
        self.path.mkdir(parents=True)
        for script in _SCRIPTS:
            shutil.copy(Path(__file__).with_name(script), self.path)

    def another(self, name: str) -> "Project":
        """For a check that edits the files."""
        return Project(self.path.with_name(name), self.device, self.samerun, self.deadline)

    @contextlib.contextmanager
    def started(
        self, *command: str, stdout: IO[str] | int, exit_codes: tuple[int, ...] = (0,)
    ) -> Iterator["subprocess.Popen[str]"]:
        """Waits for the command after the block. It is ended if the time for all checks runs out."""
        if (left_s := self.deadline - time.monotonic()) <= 0:
            raise NoVerdictError("no time was left; give --minutes")
        with (
            tempfile.TemporaryFile("w+", errors="replace") as log,
            subprocess.Popen(
                command,
                cwd=self.path,
                env=self.variables,
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=log,
                text=True,
            ) as process,
        ):
            timers = (
                threading.Timer(left_s, process.terminate),
                threading.Timer(left_s + _GRACE_S, process.kill),
            )
            for timer in timers:
                timer.start()
            try:
                yield process
            finally:
                process.communicate()
                for timer in timers:
                    timer.cancel()
                log.seek(0)
                if time.monotonic() >= self.deadline:
                    raise CheckFailedError(f"it had not ended in time\n{log.read()[-2000:]}")
                if process.returncode not in exit_codes:
                    said = f"{' '.join(command)}\n{log.read()[-2000:]}"
                    raise CheckFailedError(
                        f"a command ended with code {process.returncode}\n{said}"
                    )

    def run(self, *command: str, exit_codes: tuple[int, ...] = (0,)) -> str:
        with tempfile.TemporaryFile("w+") as output:
            with self.started(*command, stdout=output, exit_codes=exit_codes):
                pass
            output.seek(0)
            return output.read()

    def ask(self, command: str, *arguments: str) -> Any:
        """The answer of one of samerun's commands, whatever its verdict."""
        printed = self.run(*self.samerun, command, "--json", *arguments, exit_codes=(0, 1, 3))
        expect(printed[:1], "{", f"samerun {command} gave no answer")
        return json.loads(printed)

    def training(self, mode: str, *arguments: str) -> tuple[str, ...]:
        launcher: tuple[str, ...] = ()
        if mode == "ddp":
            import torch

            ranks = min(torch.cuda.device_count(), 2) if self.device == "cuda" else 2
            launcher = ("-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1")
            launcher += (f"--nproc-per-node={ranks}",)
        return (sys.executable, *launcher, "train.py", self.device, mode, *arguments)

    def record(self, mode: str, *arguments: str) -> str:
        """The name of a run of that training. It is made only once."""
        if mode == "compile":  # So that all runs have the kernels that this one's autotuner chose.
            self.printed_by_plain(mode)
        name = "-".join(word.strip("-") for word in (mode, *arguments))
        self._once(
            name, *self.samerun, "run", "--name", name, "--", *self.training(mode, *arguments)
        )
        return name

    def printed_by(self, name: str) -> list[str]:
        """The script's own lines. NCCL may print others, with its process's id."""
        lines = self._printed[name].splitlines()
        return [line for line in lines if line.startswith(("step ", "digest ", "contexts "))]

    def printed_by_plain(self, mode: str) -> list[str]:
        self._once(f"plain {mode}", *self.training(mode))
        return self.printed_by(f"plain {mode}")

    def _once(self, name: str, *command: str) -> None:
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._printed:
                self._printed[name] = self.run(*command)
