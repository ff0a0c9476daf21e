"""Options that several commands share."""

import contextlib
import functools
import json
import shlex
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any, get_args

import click

from ..model.errors import SamerunError
from ..model.resources import ExecutorName, ExecutorSettings
from ..model.result import DEFAULT_RTOL, ComparisonRules
from ..record.launcher.signals import exit_like

_COMPLETED_RUNS = 200


def _checked_rules(
    _context: click.Context, _option: click.Parameter, rules: tuple[str, ...]
) -> Any:
    if rules:
        from ..analysis.metrics.scrape import parse_rule

        for rule in rules:
            parse_rule(rule)
    return rules


scrape = click.option(
    "--scrape",
    multiple=True,
    metavar="NAME[=REGEX]",
    callback=_checked_rules,
    help="Also read this metric from what the run prints.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
attempt = click.option("--attempt", type=click.IntRange(min=1), help="Only this attempt, from 1.")
yes = click.option("-y", "--yes", is_flag=True, help="Do not ask.")
_rtol = click.option(
    "--rtol",
    type=click.FloatRange(min=0),
    default=DEFAULT_RTOL,
    show_default=True,
    help="The relative difference up to which results are close.",
)
ignore_metric = click.option(
    "--ignore-metric",
    "ignore_metrics",
    multiple=True,
    metavar="NAME",
    help="Leave out; * is a wildcard.",
)
judge_metric = click.option(
    "--judge-metric",
    "judge_metrics",
    multiple=True,
    metavar="NAME",
    help="Count this metric even if it measures time or memory.",
)
dry_run = click.option("--dry-run", is_flag=True, help="Only say what would be freed.")


def judging(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options on how Results are compared. They arrive as `rules`."""

    @_rtol
    @ignore_metric
    @judge_metric
    @functools.wraps(command)
    def gathering(
        rtol: float, ignore_metrics: tuple[str, ...], judge_metrics: tuple[str, ...], **others: Any
    ) -> None:
        command(rules=ComparisonRules(rtol, ignore_metrics, judge_metrics), **others)

    return gathering


def settings(_: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    """The callback of an option that is given as `NAME=VALUE` any number of times."""
    if not all("=" in text[1:] and text[0] != "=" for text in given):
        raise SamerunError(f"{option.opts[0]} takes {option.metavar}")  # It may be a secret.
    pairs = (text.partition("=") for text in given)
    return {name.lstrip("-"): value for name, _, value in pairs}


inputs = click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="PATH[=PLACE]",
    help="Data that is not on record, or that lies elsewhere now.",
)
secrets = click.option(
    "--secret",
    "secrets",
    multiple=True,
    metavar="OPTION=VALUE",
    callback=settings,
    help="The value of an argument that was redacted.",
)
writable = click.option(
    "--allow-write",
    "writable",
    multiple=True,
    metavar="PATH",
    type=click.Path(),
    help="Let it write here too.",
)
allow_network = click.option(
    "--allow-network", is_flag=True, help="Let it reach servers, and change what they hold."
)


def placing(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that say where Trials run. Those that were given arrive as `placing`."""

    @click.option(
        "--executor",
        type=click.Choice(get_args(ExecutorName), case_sensitive=False),
        help="Where Trials run.  [default: local]",
    )
    @click.option("--address", metavar="ADDRESS", help="The Ray cluster's.")
    @click.option("--partition", metavar="NAME", help="Slurm's.")
    @click.option("--account", metavar="NAME", help="Slurm's.")
    @click.option(
        "--executor-option",
        "options",
        multiple=True,
        metavar="NAME=VALUE",
        callback=settings,
        help="An option for sbatch, or for each Ray task.",
    )
    @click.option(
        "--retries", type=click.IntRange(min=0), help="After a lost worker.  [default: 2]"
    )
    @click.option("-j", "--jobs", type=click.IntRange(min=1), help="The most Trials at once.")
    @functools.wraps(command)
    def gathering(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in ExecutorSettings._fields}
        command(placing={k: v for k, v in given.items() if v not in (None, {})}, **arguments)

    return gathering


def complete_run(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from ..probes.project import find_store
    from ..store.catalog import list_runs, name_of

    runs = list_runs(find_store(), [])[:_COMPLETED_RUNS]
    words = ("last", *filter(None, map(name_of, runs)), *(run.info.id for run in runs))
    # A shell puts a completion on the command line as it is.
    return [w for w in dict.fromkeys(words) if w.startswith(typed) and shlex.quote(w) == w]


def complete_side(context: click.Context, parameter: click.Parameter, typed: str) -> list[Any]:
    """A run or `now`; failing those, a file."""
    from click.shell_completion import CompletionItem

    words = [
        *complete_run(context, parameter, typed),
        *(["now"] if "now".startswith(typed) else []),
    ]
    return words or [CompletionItem(typed, type="file")]


run_argument = click.argument("run", default="last", shell_complete=complete_run)


def confirmed(deed: str) -> bool:
    click.echo("Go on? [y/N] ", nl=False, err=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer:
        click.echo(err=True)
        raise SamerunError(f"nothing was {deed}, since no answer came; --yes does not ask")
    return answer.strip().lower() in ("y", "yes")


class _Interrupted(BaseException):
    pass


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Within it a signal unwinds the stack, so that all is cleaned up, and then has its effect."""
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    numbers = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]

    def unwind(number: int, _frame: object) -> None:
        for other in numbers:
            signal.signal(other, lambda *_: None)
        raise _Interrupted(number)

    before = [signal.signal(number, unwind) for number in numbers]
    try:
        yield
    except _Interrupted as interruption:
        exit_like(-interruption.args[0])
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


def print_json(data: dict[str, Any], indent: int | None = 2) -> None:
    print(json.dumps(data, indent=indent, allow_nan=False))
