import os

import click

from ..model.codec import encode
from ..render.html import page
from ..text.ansi import printable
from ..text.plural import count
from ..workflows.share.report import build_runs_page, check_report_path, save
from . import options


@click.command(short_help="Write an HTML page on some runs, to send to a team.")
@click.argument(
    "runs", nargs=-1, required=True, metavar="RUN...", shell_complete=options.complete_run
)
@click.option("-o", "--output", required=True, metavar="FILE.html", type=click.Path())
@options.scrape
@options.as_json
def command(runs: tuple[str, ...], output: str, scrape: tuple[str, ...], as_json: bool) -> None:
    """Write one HTML file with the runs' curves, and how each differs from the first.

    It opens in any browser, with no network.

    \b
      samerun report baseline last -o report.html
    """
    check_report_path(output)
    found = build_runs_page(runs, scrape)
    save(page(found), output)
    if as_json:
        ids = [entry.stored.run.info.id for entry in found.entries]
        options.print_json(
            {"report": os.path.abspath(output), "runs": ids, "gaps": encode(found.gaps)}
        )
    else:
        facts = [count(len(found.entries), "run"), count(len(found.charts), "metric")]
        facts += [count(len(found.gaps), "gap")] * bool(found.gaps)
        print(printable(f"Wrote {output}: {', '.join(facts)}"))
