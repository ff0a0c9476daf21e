"""Checks samerun on a real GPU, with no network, and prints one table for a bug report."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from gpu.checks import Check, all_checks
from gpu.project import OWN_SAMERUN, CheckFailedError, NoVerdictError, Project

_DETAIL_LENGTH = 3000


class Outcome(NamedTuple):
    title: str
    result: str
    seconds: float
    #: What was measured, or why it failed. The table has the first line.
    note: str


def outcome_of(check: Check, project: Project) -> Outcome:
    began = time.monotonic()
    try:
        result, note = "passed", check.run(project) or ""
    except NoVerdictError as error:
        result, note = "no verdict", str(error)
    except CheckFailedError as error:
        result, note = "FAILED", str(error)
    except Exception as error:  # The other checks are still worth their rows.
        result, note = "FAILED", f"{error!r}\n{traceback.format_exc()}"
    print(f"{result}: {check.title}", file=sys.stderr)
    return Outcome(check.title, result, time.monotonic() - began, note)


def run_all(checks: list[Check], project: Project, jobs: int) -> list[Outcome]:
    """Those that measure time come last, and have the machine to themselves."""
    with ThreadPoolExecutor(jobs) as pool:
        untimed = [check for check in checks if not check.is_timed]
        outcomes = list(pool.map(lambda check: outcome_of(check, project), untimed))
    return outcomes + [outcome_of(check, project) for check in checks if check.is_timed]


def report(machine: str, outcomes: list[Outcome]) -> str:
    lines = [machine, "", "| Check | Result | Seconds | Note |", "|---|---|---|---|"]
    for title, result, seconds, note in outcomes:
        first = note.partition("\n")[0][:160].replace("|", "\\|")
        lines.append(f"| {title} | {result} | {seconds:.0f} | {first} |")
    for title, result, _, note in outcomes:
        if result == "FAILED":
            lines += ("", f"{title}:", "```", note.strip()[:_DETAIL_LENGTH], "```")
    return "\n".join(lines)


def machine_text(project: Project) -> str:
    import torch

    host = project.ask("env")["machine"]
    device = host["cpu"]
    if project.device == "cuda":
        device = (
            f"{torch.cuda.device_count()} × {torch.cuda.get_device_name()}, "
            f"driver {host['gpu_driver']}, CUDA {torch.version.cuda}"
        )
    version = project.run(*project.samerun, "--version").split()[-1]
    return (
        f"samerun {version} on {device}; torch {torch.__version__}, "
        f"Python {platform.python_version()}, {host['os']}, {host['kernel']}"
    )


def installed_from(wheels: Path, folder: str) -> tuple[str, ...]:
    """The command of a samerun in a new environment. That of the training stays as it is.

    Under `python -m samerun`, `--current-env` would mean the new environment.
    """
    python = f"{folder}/samerun/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", f"{folder}/samerun"], check=True)
    install = ["install", "--quiet", "--no-index", "--find-links", wheels, "samerun"]
    subprocess.run([sys.executable, "-m", "pip", "--python", python, *install], check=True)
    return (f"{folder}/samerun/bin/samerun",)


def parse_arguments() -> tuple[argparse.Namespace, list[Check]]:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    add = parser.add_argument
    add("--device", choices=("cuda", "cpu"), default="cuda")
    add("--only", default="", metavar="TEXT", help="run the checks whose title has this text")
    add("--quick", action="store_true", help="run each kind of check for one kind of training only")
    add("--no-cost", action="store_true", help="leave out the timed checks, as on a shared GPU")
    add("--keep", type=Path, metavar="DIR", help="work in this new folder, and keep the runs")
    add("--wheels", type=Path, metavar="DIR", help="install samerun from `pip wheel -w DIR .`")
    jobs = min(max(len(os.sched_getaffinity(0)) // 2, 2), 8)
    add("--jobs", type=int, default=jobs, metavar="N", help="how many checks run at once")
    add("--minutes", type=float, default=9.5, help="the time after which the rest is given up")
    args = parser.parse_args()
    try:
        import torch
    except ImportError:
        parser.error(f"{sys.executable} has no torch; set PYTHON to an interpreter that has")
    if args.device == "cuda" and not (torch.cuda.is_available() and torch.version.cuda):
        parser.error("torch finds no NVIDIA GPU; --device cpu tries the checks without one")
    if args.jobs < 1:
        parser.error("--jobs must be 1 or more")
    checks = [one for one in all_checks(args.device, is_quick=args.quick) if args.only in one.title]
    checks = [one for one in checks if not (args.no_cost and one.is_timed)]
    if args.keep and args.keep.exists():
        parser.error(f"{args.keep} exists; --keep takes a new folder")
    if not checks:
        parser.error(f"no check has {args.only!r} in its title")
    return args, checks


def main() -> int:
    began = time.monotonic()
    args, checks = parse_arguments()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        folder = str(args.keep.resolve()) if args.keep else temporary
        try:
            samerun = installed_from(args.wheels, folder) if args.wheels else OWN_SAMERUN
            project = Project(Path(folder), args.device, samerun, began + 60 * args.minutes)
            machine = machine_text(project)
        except (CheckFailedError, NoVerdictError, subprocess.CalledProcessError) as error:
            print(
                f"error: samerun does not start; install it, or see --wheels\n{error}",
                file=sys.stderr,
            )
            return 2
        outcomes = run_all(checks, project, args.jobs)
    print(report(f"{machine}; {time.monotonic() - began:.0f} s", outcomes))
    results = {outcome.result for outcome in outcomes}
    return 1 if "FAILED" in results else 3 if "no verdict" in results else 0


if __name__ == "__main__":
    sys.exit(main())
