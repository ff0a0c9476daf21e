import sys
from typing import Any

import click

from ..config.find import executor_settings_for
from ..render.terminal.progress import progress_display
from ..render.terminal.replay import replay_data, replay_text
from ..render.terminal.widgets import show
from ..runs.open import open_run
from ..workflows.replay import Request, plan_replay, replay
from . import options
from .packs import ask_about_packs

_EXIT_CODES = {"identical": 0, "close": 0, "diverged": 1, "failed": 1, "unverified": 3}


@click.command(short_help="Run a recorded run again, and say whether it is the same.")
@options.run_argument
@click.option(
    "--with",
    "requirements",
    multiple=True,
    metavar="REQUIREMENT",
    help="What if this package were at another version?",
)
@click.option(
    "--env",
    "variables",
    multiple=True,
    metavar="NAME=VALUE",
    callback=options.settings,
    help="What if this variable were set so?",
)
@click.option("--steps", type=click.IntRange(1, 10**15), help="Stop after the first N steps.")
@options.judging
@click.option("--into", metavar="DIR", type=click.Path(), help="Build in this folder, and keep it.")
@click.option("--no-run", "runs", flag_value=False, default=True, help="Only build, with --into.")
@click.option("--current-env", is_flag=True, help="Use the active environment's packages.")
@options.inputs
@options.secrets
@options.writable
@options.allow_network
@options.attempt
@options.scrape
@options.placing
@click.option("--all", "everything", is_flag=True, help="Cut no list short.")
@options.yes
@options.as_json
def command(
    run: str, placing: dict[str, Any], everything: bool, yes: bool, as_json: bool, **fields: Any
) -> None:
    """Rebuild a run's code and packages in a folder of their own, run it, and compare.

    Exits with 0 if it is identical or close, 1 if it diverged or failed, 3 if that is not known.

    \b
      samerun replay baseline
      samerun replay baseline --steps 100
      samerun replay baseline --with numpy==2.0.0
      samerun replay baseline --into ../debug --no-run
      samerun replay baseline --executor slurm --partition gpu
      samerun replay theirs.zip
    """
    parent, request = open_run(run), Request(**fields, placement=executor_settings_for(placing))
    trial = plan_replay(parent, request)
    if not yes:
        ask_about_packs([(parent, trial.attempt)])
    with options.interruptible(), progress_display() as progress:
        result = replay(parent, trial, request, progress)
    if as_json:
        options.print_json(replay_data(result))
    else:
        show(replay_text(result, everything=everything))
    sys.exit(_EXIT_CODES[result.verdict] if request.runs or result.problem else 0)
