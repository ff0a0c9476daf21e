import sys
from typing import Any

import click

from ..config.find import executor_settings_for
from ..model.errors import SamerunError
from ..render.terminal.check import check_data, check_text
from ..render.terminal.progress import progress_display
from ..render.terminal.widgets import show
from ..runs.open import StoredRun, open_run
from ..workflows.check.check import DEFAULT_RUNS, check, plan_check
from ..workflows.search.space import SearchOptions
from . import options
from .pack_prompt import ask_about_packs
from .printing import print_json
from .running_trials import running_trials

_EXIT_CODES = {"repeatable": 0, "not-repeatable": 1, "unverified": 3}


class _TakesACommand(click.Command):
    """Tells what follows `--` from the name of a run, which click alone cannot."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["words"] = tuple(args[end + 1 :])
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[OPTIONS]", "(RUN | -- COMMAND...)"]


@click.command(cls=_TakesACommand, short_help="Check that a training repeats, and say why if not.")
@click.argument("run", nargs=-1, shell_complete=options.complete_run)
@click.option(
    "--steps",
    type=options.Number(click.IntRange(1, 10**15)),
    help="Compare the first N steps.  [default: 32 optimizer steps, or else 32 logged points]",
)
@click.option(
    "--runs",
    type=options.Number(click.IntRange(2, 1000)),
    default=DEFAULT_RUNS,
    show_default=True,
    help="How many runs must agree. A race may show in only some of them.",
)
@click.option(
    "--current-env",
    is_flag=True,
    help="Use the packages of the active Python environment for RUN, as is done for a COMMAND.",
)
@options.access_options
@options.ignore_metric
@options.judge_metric
@options.scrape
@options.executor_options
@click.option("--all", "everything", is_flag=True, help="Show long lists in full.")
@options.yes
@options.as_json
def command(
    run: tuple[str, ...],
    words: tuple[str, ...],
    runs: int,
    executor_flags: dict[str, Any],
    everything: bool,
    yes: bool,
    as_json: bool,
    **fields: Any,
) -> None:
    """Check whether a training gives the same result each time, and if not, which line to fix.

    \b
      samerun check -- python train.py
      samerun check --steps 500 -- torchrun --nproc-per-node 2 train.py
      samerun check baseline

    samerun runs the first steps several times, in a copy of your project. Each run gets new random
    states, a new hash seed, and another order of the files in each folder. If the results differ,
    it restores these one by one, and names those that matter. If they differ even then, it names
    the PyTorch operation that does not repeat.

    \b
    Exit codes:
      0  the training is repeatable
      1  it is not
      3  that could not be determined
    """
    if len(run) + bool(words) != 1:
        raise SamerunError(
            "give one run, or a command after `--`: samerun check -- python train.py"
        )
    if words and (fields["inputs"] or fields["secrets"]):
        raise SamerunError("--input and --secret are for a recorded run; a command finds its own")
    subject = words or open_run(run[0])
    settings = executor_settings_for(executor_flags)
    with progress_display(logs_stages=False) as progress:
        plan = plan_check(subject, SearchOptions(**fields), runs, progress)
    if isinstance(subject, StoredRun) and not yes:
        ask_about_packs([(subject, subject.run.last)])
    with running_trials(settings, logs_stages=False) as (pool, progress):
        answer = check(plan, pool, progress)
    if as_json:
        print_json(check_data(answer))
    else:
        show(check_text(answer, everything=everything))
    sys.exit(_EXIT_CODES[answer.verdict])
