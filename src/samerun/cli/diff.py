import sys

import click

from ..render.diff import diff_data, diff_text, next_step
from ..render.terminal import show
from ..workflows.diff import NOW, diff
from . import options


@click.command(short_help="Say what changed between two runs, and to what effect.")
@click.argument("a", default="last~1", shell_complete=options.complete_side)
@click.argument("b", required=False, shell_complete=options.complete_side)
@click.option("--patch", is_flag=True, help="Show the changes to code and to small inputs.")
@click.option("--all", "everything", is_flag=True, help="Also list what is no suspect, and why.")
@click.option("--exit-code", is_flag=True, help="Exit with 1 on a suspect or a divergence.")
@options.rtol
@options.ignore_metric
@options.scrape
@options.as_json
def command(
    a: str,
    b: str | None,
    patch: bool,
    everything: bool,
    exit_code: bool,
    rtol: float,
    ignore_metrics: tuple[str, ...],
    scrape: tuple[str, ...],
    as_json: bool,
) -> None:
    """Say whether two runs' results differ, and what changed between them.

    A defaults to last~1 and B to last. B may be `now`: what the same command would run today.
    Either may be a file saved from `samerun env --json`.

    \b
      samerun diff
      samerun diff baseline last --patch
      samerun diff baseline now
      samerun diff theirs.json now
    """
    if b is None:
        a, b = ("last", NOW) if a == NOW else (a, "last")
    result = diff(
        a,
        b,
        patches=patch,
        rtol=rtol,
        scrape=scrape,
        ignore_metrics=ignore_metrics,
    )
    if as_json:
        options.print_json(diff_data(result))
    else:
        show([*diff_text(result, everything=everything), *next_step(result, (a, b))])
    if exit_code and result.has_findings:
        sys.exit(1)
