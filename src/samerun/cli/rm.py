import click

from ..render.terminal.widgets import grid, show, size_text
from ..text.plural import count
from ..workflows.manage.cleaning import plan_removal, remove_runs
from . import options


@click.command()
@click.argument(
    "runs", nargs=-1, required=True, metavar="RUN...", shell_complete=options.complete_run
)
@options.yes
@options.dry_run
@options.as_json
def command(runs: tuple[str, ...], yes: bool, dry_run: bool, as_json: bool) -> None:
    """Remove runs from the store, after asking. A name must mean one run.

    The checkpoints and other outputs of a run are never touched.

    \b
      samerun rm last
      samerun rm 3f2a91 8be04d --yes
    """
    doomed = plan_removal(runs)
    size_bytes = sum(run.size_bytes for run in doomed)
    what = f"{count(len(doomed), 'run')}, freeing {size_text(size_bytes)}"
    rows = ([run.id, run.name or "", run.status, size_text(run.size_bytes)] for run in doomed)
    show([f"This removes {what}:", grid(rows)], stderr=True)
    is_done = not dry_run and (yes or options.confirmed("removed"))
    if is_done:
        remove_runs(doomed)
    if as_json:
        ids = [run.id for run in doomed]
        options.print_json({"runs": ids, "size_bytes": size_bytes, "removed": is_done, "gaps": []})
    elif is_done:
        print(f"Removed {what}. `samerun prune` frees the saved files that only they used.")
    else:
        print("Nothing was removed.")
