import sys

import click

from ..model.gap import of_kind
from ..model.result import ComparisonRules
from ..render.terminal.diff import diff_data, diff_text, next_step
from ..render.terminal.widgets import show
from ..workflows.diff.diff import NOW, diff
from . import options

_COULD_NOT_TELL = 3


@click.command(short_help="Say what changed between two runs, and to what effect.")
@click.argument("a", default="last~1", shell_complete=options.complete_side)
@click.argument("b", required=False, shell_complete=options.complete_side)
@click.option("--patch", is_flag=True, help="Show the changes to code and to small inputs.")
@click.option("--all", "everything", is_flag=True, help="Also list what is no suspect, and why.")
@click.option(
    "--exit-code",
    is_flag=True,
    help="Exit with 1 on a suspect or a divergence, and 3 if unverified.",
)
@options.judging
@options.scrape
@options.as_json
def command(
    a: str,
    b: str | None,
    patch: bool,
    everything: bool,
    exit_code: bool,
    rules: ComparisonRules,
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
    result = diff(a, b, patches=patch, scrape=scrape, rules=rules)
    if as_json:
        options.print_json(diff_data(result))
    else:
        show([*diff_text(result, everything=everything), *next_step(result, (a, b))])
    if exit_code and result.has_findings and not of_kind(result.judgement.gaps, "damaged"):
        sys.exit(1)
    if exit_code and result.judgement.problem:
        sys.exit(_COULD_NOT_TELL)
