"""Runs a prepared Trial on this machine, and sees that nothing of it outlives the caller."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...model.codec import dumps, encode
from ...model.errors import BuildError
from ...model.events import SandboxInfo
from ...record.core.launch_context import BOOT_FOLDER, LaunchContext, without_recorder
from ...redaction.redactor import Redactor
from ...store import cleaning
from ...store.cache.index import cache_folder
from ...store.store import Store, new_attempt
from ...text.ansi import drop_redraws, strip_control_codes
from ..sandbox.build import STAGE_FILE, Prepared
from ..sandbox.isolation import landlock
from .child import NOT_STARTED, Orders
from .cores import claimed_cores

_TAIL_BYTES = 16 * 1024
#: A look at a growing record takes ever longer, so the pauses grow with it.
MIN_PAUSE_S, PAUSE_PER_LOOK = 0.1, 10
#: Time for the launcher to finish its record, once its command has been ended.
_CLOSING_S = 60


class Ran(NamedTuple):
    #: The new run's folder.
    folder: str
    #: The end of all that it printed.
    tail: str


def run(ready: Prepared, has_seen_enough: Callable[[str], bool]) -> Ran:
    """`has_seen_enough` is given the new run's folder from time to time, and can stop it."""
    folder = Store(ready.trial.store).new_run(parent=ready.trial.parent, trial=True)
    console = os.path.join(ready.stage.folder, "console.log")
    with (
        _short_temporary_folder(ready.stage.folder) as temporary,
        claimed_cores(ready.trial.attempt.setup.machine.cpu_affinity) as cores,
    ):
        orders = _orders(ready, new_attempt(folder), temporary, cores)
        with _runner(orders, console) as runner:
            pause_s = MIN_PAUSE_S
            while not _has_ended(runner, pause_s):
                began = time.monotonic()
                if has_seen_enough(folder):
                    break
                pause_s = max(MIN_PAUSE_S, PAUSE_PER_LOOK * (time.monotonic() - began))
    tail = _tail(console, orders)
    if runner.returncode == NOT_STARTED:
        cleaning.remove(folder)
        raise BuildError(tail.strip(), "install it, or put it on the PATH")
    return Ran(folder, tail)


def python_calling(module: str, *arguments: str) -> tuple[str, ...]:
    """Arguments with which a Python calls `main` in a module of this very copy of samerun."""
    home = os.path.normpath(os.path.join(BOOT_FOLDER, "../../.."))
    code = f"import sys; sys.path.append(sys.argv[1]); from samerun.{module} import main; "
    return "-c", code + "main(*sys.argv[2:])", home, *arguments


def _orders(
    ready: Prepared, attempt_folder: str, temporary: str, cores: tuple[int, ...] | None
) -> Orders:
    stage, attempt = ready.stage, ready.trial.attempt
    seed = attempt.setup.seeds["hash"]
    handover = LaunchContext(
        attempt_folder,
        stage.copy_of(stage.sources[0].path),
        started=0.0,
        pid_space="",
        drew_hash_seed=seed.drawn and "PYTHONHASHSEED" not in ready.trial.variables,
        fingerprint_every=attempt.setup.fingerprint_every,
        sandbox_file=os.path.join(stage.folder, STAGE_FILE),
    )
    own = {"TMPDIR": temporary, "SAMERUN_CACHE_DIR": cache_folder() or "", **ready.view.variables}
    names = tuple(sorted({*ready.staged_variables, *own}))
    declared = (attempt.setup.absolute(i.path) for i in attempt.setup.inputs if i.via == "declared")
    return Orders(
        ready.command,
        ready.cwd,
        {**ready.variables, **own},
        handover,
        SandboxInfo(stage.root, names, stage.is_offline, ready.downloads),
        writable=tuple(p for p, may in stage.access.items() if may) if landlock.version() else None,
        view=ready.view._replace(hidden={}, unlinked=()),
        cores=cores,
        stdin=attempt.setup.stdin and stage.copy_of(attempt.setup.stdin),
        scrape=attempt.setup.scrape,
        declared=tuple(filter(os.path.exists, map(stage.copy_of, declared))),
        start_number=attempt.setup.start_number,
    )


@contextlib.contextmanager
def _short_temporary_folder(folder: str) -> Iterator[str]:
    """A link to one in the Trial's folder, whose own path is too long for a socket's address."""
    link = os.path.join(tempfile.gettempdir(), f"samerun-{os.urandom(4).hex()}")
    os.mkdir(f"{folder}/tmp")
    os.symlink(f"{folder}/tmp", link)
    try:
        yield link
    finally:
        with contextlib.suppress(OSError):
            os.unlink(link)


@contextlib.contextmanager
def _runner(orders: Orders, console: str) -> Iterator["subprocess.Popen[bytes]"]:
    own = {name: orders.variables[name] for name in ("TMPDIR", "SAMERUN_CACHE_DIR")}
    with open(console, "wb") as output:
        runner = subprocess.Popen(
            [sys.executable, "-I", "-S", *python_calling("trials.worker.child")],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env={**without_recorder(os.environ), **own},
            start_new_session=True,
        )
    lifeline = runner.stdin
    assert lifeline is not None
    try:
        lifeline.write(dumps(encode(orders)))
        lifeline.flush()
        yield runner
    finally:
        with contextlib.suppress(OSError):
            lifeline.close()
        try:  # Without /proc, the runner cannot find its descendants.
            _has_ended(runner, _CLOSING_S if sys.platform == "linux" else 1)
        finally:
            if runner.returncode is None:
                os.killpg(runner.pid, signal.SIGKILL)
                runner.wait()


def _has_ended(runner: "subprocess.Popen[bytes]", wait_s: float) -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        runner.wait(wait_s)
    return runner.returncode is not None


def _tail(console: str, orders: Orders) -> str:
    """The file is as the command wrote it, secrets included, so it does not stay."""
    with open(console, "rb") as file:
        is_cut = file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES)) > 0
        lines = file.read().partition(b"\n")[2] if is_cut else file.read()
    os.unlink(console)
    redactor = Redactor()
    redactor.invocation(orders.command, orders.variables)
    text = strip_control_codes(drop_redraws(lines).decode("utf-8", "replace"), colours=False)
    return redactor.text(text).replace(orders.staged.root, "")
