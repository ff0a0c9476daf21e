import click

from ..render.formatting import size_text
from ..text.plural import count
from ..workflows.manage.cleaning import plan_pruning, prune
from . import options
from .printing import print_json
from .prompts import confirmed


@click.command(short_help="Free disk space that no run needs.")
@click.option(
    "--spare-hours",
    type=options.Number(click.FloatRange(min=0)),
    metavar="HOURS",
    default=1.0,
    show_default=True,
    help="Keep files that were used within this many hours, since a run that is starting may need "
    "them. Use 0 only if no run is starting.",
)
@click.option(
    "--environments",
    is_flag=True,
    help="Also remove the cached Python environments, unpacked packs and indexes. They are "
    "rebuilt when needed, but folders made by `replay --into` stop working.",
)
@options.yes
@options.dry_run
@options.as_json
def command(
    spare_hours: float, environments: bool, yes: bool, dry_run: bool, as_json: bool
) -> None:
    """Free disk space by removing saved files that no run needs any more.

    \b
      samerun prune --dry-run
      samerun prune --environments --yes

    samerun says how much it will free and asks first. It removes no run; use `samerun rm` for
    that.
    """
    plan = plan_pruning(spare_hours * 3600, environments=environments)
    garbage = plan.garbage
    files = len(garbage.objects) + len(garbage.leftovers)
    size_bytes = garbage.size_bytes + plan.workspace_bytes
    what = f"{count(files, 'file')} that no run needs"
    if plan.workspaces:
        what += f" and {count(len(plan.workspaces), 'folder')} of the cache"
    what += f", freeing {size_text(size_bytes)}"
    files += len(plan.workspaces)
    if files:
        click.echo(f"This removes {what}.", err=True)
    if garbage.spared_bytes:
        spared = size_text(garbage.spared_bytes)
        click.echo(f"Keeping {spared} that was used recently (see --spare-hours).", err=True)
    is_done = bool(files) and not dry_run and (yes or confirmed("removed"))
    if is_done:
        prune(plan)
    if as_json:
        sizes = {"size_bytes": size_bytes, "spared_bytes": garbage.spared_bytes}
        print_json({"files": files, **sizes, "removed": is_done, "gaps": []})
    else:
        print(f"Removed {what}." if is_done else "Nothing was removed.")
