import click

from ..render.formatting import size_text
from ..render.terminal.widgets import grid, show
from ..text.plural import count
from ..workflows.manage.cleaning import plan_removal, remove_runs
from . import options
from .printing import print_json
from .prompts import confirmed


@click.command(short_help="Remove runs from the store.")
@options.runs_argument
@options.yes
@options.dry_run
@options.as_json
def command(runs: tuple[str, ...], yes: bool, dry_run: bool, as_json: bool) -> None:
    """Remove the records of runs from the store.

    \b
      samerun rm last
      samerun rm 3f2a91 8be04d --yes

    samerun lists the runs and asks before it removes them. It never removes a run's checkpoints
    or other outputs. If several runs have the same name, give the id instead.
    """
    to_remove = plan_removal(runs)
    size_bytes = sum(run.size_bytes for run in to_remove)
    what = f"{count(len(to_remove), 'run')}, freeing {size_text(size_bytes)}"
    rows = ([run.id, run.name or "", run.status, size_text(run.size_bytes)] for run in to_remove)
    show([f"This removes {what}:", grid(rows)], stderr=True)
    is_done = not dry_run and (yes or confirmed("removed"))
    if is_done:
        remove_runs(to_remove)
    if as_json:
        ids = [run.id for run in to_remove]
        print_json({"runs": ids, "size_bytes": size_bytes, "removed": is_done, "gaps": []})
    elif is_done:
        print(f"Removed {what}. `samerun prune` frees the saved files that no run needs now.")
    else:
        print("Nothing was removed.")
