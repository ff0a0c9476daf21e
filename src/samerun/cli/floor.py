import sys
from typing import Any

import click

from ..config.find import executor_settings_for
from ..render.terminal.floor import floors_data, floors_text
from ..render.terminal.search import search_display
from ..render.terminal.widgets import show
from ..runs.open import open_run
from ..workflows.floor.floor import find_floors, plan_floors
from ..workflows.search.space import Options
from . import options, searching
from .packs import ask_about_packs


@click.command(short_help="Find the oldest release of a package with which a run works.")
@click.argument("run", shell_complete=options.complete_run)
@click.argument("packages", metavar="PACKAGE...", nargs=-1, required=True)
@click.option("--same-result", is_flag=True, help="It must also give the same result, bit for bit.")
@searching.trying
@options.placing
@click.option("--all", "everything", is_flag=True, help="Cut no list short.")
@options.yes
@options.as_json
def command(
    run: str,
    packages: tuple[str, ...],
    same_result: bool,
    trying: Options,
    placing: dict[str, Any],
    everything: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Run RUN with ever older releases of each PACKAGE, and print the oldest that will do.

    It says whether the project's declared requirement is too low or too high, and edits nothing.

    \b
      samerun floor baseline pandas scikit-learn
      samerun floor baseline numpy --same-result
    """
    stored, placement = open_run(run), executor_settings_for(placing)
    plan = plan_floors(stored, packages, trying, same_result=same_result)
    if not yes:
        ask_about_packs([(stored, stored.run.last)])
    with options.interruptible(), search_display(failure="bad") as follower:
        answer = find_floors(plan, placement, follower)
    if as_json:
        options.print_json(floors_data(answer))
    else:
        show(floors_text(answer, everything=everything))
    sys.exit(searching.EXIT_CODES[answer.account.verdict])
