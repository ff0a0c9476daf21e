"""Traces many training scripts at the cost of one import of torch, by forking for each.

The tracer and the analysis are the real ones. What is left out is the Trial around them: a stand-in
for the recorder counts the optimizer's steps and takes the fingerprints.
"""

import functools
import gc
import json
import os
import runpy
import subprocess
import sys
import textwrap
import time
import traceback
import zlib
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from samerun.analysis.trace.finding import Finding, first_difference, first_unrepeated
from samerun.model.operations import TraceRequest
from samerun.store.operations import read_trace

FAULT, GOOD, BAD = "# fault", "# good", "# bad"


class Outcome(NamedTuple):
    finding: Finding | None
    step: int
    #: Whether the two scripts end with other weights, and whether tracing left the bits alone.
    differs: bool
    is_exact: bool


def sides_of(text):
    """The good and the bad script in one text. A line marked with either word is only in that."""
    lines = textwrap.dedent(text).splitlines(keepends=True)
    return [
        "".join(line.replace(f"  {own}", "") for line in lines if other not in line)
        for own, other in ((GOOD, BAD), (BAD, GOOD))
    ]


class Tracers:
    """A process that has imported torch, and forks for each script that it is given."""

    def __init__(self, folder):
        self._folder, self._count = Path(folder), 0
        variables = {
            "OMP_NUM_THREADS": "1",
            "GLOO_SOCKET_IFNAME": "lo",
            "TORCHINDUCTOR_CACHE_DIR": f"{folder}/inductor",
        }
        self._plain = functools.cache(lambda script, ranks: self.run(script, ranks=ranks)[0])
        self._process = subprocess.Popen(
            [sys.executable, "-W", "ignore", "-m", __name__],
            env={**os.environ, **variables, "PYTHONPATH": str(Path(__file__).parents[1])},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate()

    def run(self, script, step=None, *, ranks=1, has_fingerprints=True):
        """A checksum of rank 0's weights after each step, and each rank's trace of `step`."""
        self._count += 1
        folders = [self._folder / str(self._count) / str(rank) for rank in range(ranks)]
        for folder in folders:
            folder.mkdir(parents=True)
            (folder / "weights").touch()
            (folder / "train.py").write_text(script)
        self.latest = folders[0]
        request = [list(map(str, folders)), step, has_fingerprints]
        print(json.dumps(request), file=self._process.stdin, flush=True)
        assert self._process.stdout.readline() == "ok\n", (self.latest / "log").read_text()
        traces = {rank: read_trace(str(folder)) for rank, folder in enumerate(folders)}
        return (self.latest / "weights").read_text().split(), traces

    def compare(self, text, *, step=None, repeats=1, ranks=1):
        """Trace the two sides of a text, by default at the first step that differs."""
        scripts = sides_of(text)
        plain = [self._plain(script, ranks) for script in scripts]
        differing = [n for n, (a, b) in enumerate(zip(*plain, strict=False), 1) if a != b]
        step = step or min(differing, default=1)
        traced = [[self.run(one, step, ranks=ranks) for _ in range(repeats)] for one in scripts]
        sides = [[traces for _, traces in own] for own in traced]
        finding = first_difference(*sides) or first_unrepeated(sides[1])
        is_exact = all(own[0][0] == p[:step] for own, p in zip(traced, plain, strict=True))
        return Outcome(finding, step, bool(differing), is_exact)


def _run_script(folder, step, has_fingerprints):
    import torch
    from torch.optim.optimizer import register_optimizer_step_post_hook

    from samerun.record.files.callers import CallerFinder
    from samerun.record.hooks.dispatcher import Dispatcher
    from samerun.record.integrations.torch.tracing.tracer import StepTracer

    def fail(_kind, _what, error):
        traceback.print_exception(error)
        os._exit(1)

    def locate(path):
        packages = str(Path(torch.__file__).parents[1])
        kinds = {folder: "source", packages: "site"}
        return next(((kinds[root], root) for root in kinds if path.startswith(root)), ("", ""))

    writer = SimpleNamespace(
        journal=SimpleNamespace(folder=folder), redactor=SimpleNamespace(text=str), add_failure=fail
    )
    router = SimpleNamespace(callers=CallerFinder(SimpleNamespace(locate=locate)))
    session = SimpleNamespace(writer=writer, router=router, is_open=True, catch_up=lambda: None)
    dispatcher, steps = Dispatcher(), {}
    dispatcher.main_session = session
    tracer = step and StepTracer(torch, session, TraceRequest(step))

    def after_step(_, optimizer):
        steps[optimizer] = steps.get(optimizer, 0) + 1
        label = f"optimizer {list(steps).index(optimizer)}"
        if label == "optimizer 0" and has_fingerprints:
            tensors = [p.detach().double() for g in optimizer.param_groups for p in g["params"]]
            with open("weights", "a") as file:
                print(zlib.crc32(torch.cat([t.flatten() for t in tensors]).numpy()), file=file)
        if tracer and tracer.after_step(label, steps[optimizer], optimizer):
            _end()

    register_optimizer_step_post_hook(
        torch._disable_dynamo(lambda optimizer, *_: dispatcher.dispatch(after_step, optimizer))
    )
    runpy.run_path(f"{folder}/train.py", run_name="__main__")


def _end():
    Path("ended").write_text(repr(time.process_time()))
    os._exit(0)


def _serve():
    import torch

    import samerun.record.integrations.torch.tracing.tracer  # noqa: F401

    weight = torch.ones(1, requires_grad=True)  # A first step imports much of torch.
    weight.backward(torch.ones(1))
    torch.optim.AdamW([weight]).step()
    gc.freeze()  # Or each child copies all memory as it searches for modules.
    for line in sys.stdin:
        folders, *request = json.loads(line)
        children = [os.fork() or _be_rank(n, folder, request) for n, folder in enumerate(folders)]
        print("failed" if sum(os.waitpid(child, 0)[1] for child in children) else "ok", flush=True)


def _be_rank(rank, folder, request):
    os.chdir(folder)
    os.environ["RANK"] = str(rank)
    log = os.open("log", os.O_WRONLY | os.O_CREAT)
    for descriptor in (1, 2):
        os.dup2(log, descriptor)
    try:
        _run_script(folder, *request)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    _end()


if __name__ == "__main__":
    _serve()
