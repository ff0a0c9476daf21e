import click

from ..render.terminal.widgets import size_text
from ..text.plural import count
from ..workflows.manage.cleaning import plan_pruning, prune
from . import options


@click.command()
@click.option(
    "--spare-hours",
    type=click.FloatRange(min=0),
    default=1.0,
    show_default=True,
    help="Leave what was used this lately. Give 0 only if no run is starting.",
)
@click.option(
    "--environments", is_flag=True, help="Also the cached environments, packs and indexes."
)
@options.yes
@options.dry_run
@options.as_json
def command(
    spare_hours: float, environments: bool, yes: bool, dry_run: bool, as_json: bool
) -> None:
    """Free the saved files that no run needs, after asking. No run is removed.

    \b
      samerun prune --dry-run
      samerun prune --environments --yes
    """
    plan = plan_pruning(spare_hours * 3600, environments=environments)
    garbage = plan.garbage
    files = len(garbage.objects) + len(garbage.leftovers)
    size_bytes = garbage.size_bytes + plan.workspace_bytes
    cached = f" and {count(len(plan.workspaces), 'folder')} of the cache" * bool(plan.workspaces)
    what = f"{count(files, 'file')} that no run needs{cached}, freeing {size_text(size_bytes)}"
    files += len(plan.workspaces)
    if files:
        click.echo(f"This removes {what}.", err=True)
    if garbage.spared_bytes:
        spared = size_text(garbage.spared_bytes)
        click.echo(
            f"{spared} that no run needs was used lately, and stays (--spare-hours).", err=True
        )
    is_done = bool(files) and not dry_run and (yes or options.confirmed("removed"))
    if is_done:
        prune(plan)
    if as_json:
        sizes = {"size_bytes": size_bytes, "spared_bytes": garbage.spared_bytes}
        options.print_json({"files": files, **sizes, "removed": is_done, "gaps": []})
    else:
        print(f"Removed {what}." if is_done else "Nothing was removed.")
