import os

import click

from ..model.codec import encode
from ..render.html import page
from ..text.ansi import printable
from ..text.plural import count
from ..workflows.share.report import build_runs_page, check_report_path, save
from . import options
from .printing import print_json


@click.command(short_help="Write an HTML report on one or more runs.")
@options.runs_argument
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE.html",
    type=click.Path(),
    help="The HTML file to write.",
)
@options.scrape
@options.as_json
def command(runs: tuple[str, ...], output: str, scrape: tuple[str, ...], as_json: bool) -> None:
    """Write an HTML report with the runs' curves, and how each run differs from the first.

    \b
      samerun report baseline last -o report.html

    The report is a single file that opens in a browser without a network connection.

    Each RUN is a run's name or id, last, last~1 (the one before last), or the path of a pack.
    """
    check_report_path(output)
    report = build_runs_page(runs, scrape)
    save(page(report), output)
    if as_json:
        ids = [entry.stored.run.info.id for entry in report.entries]
        print_json({"report": os.path.abspath(output), "runs": ids, "gaps": encode(report.gaps)})
    else:
        facts = [count(len(report.entries), "run"), count(len(report.charts), "metric")]
        if report.gaps:
            facts.append(count(len(report.gaps), "gap"))
        print(printable(f"Wrote {output}: {', '.join(facts)}"))
