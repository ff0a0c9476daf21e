import click

from ..workflows.env.report import Environment, active_python, build_report
from . import options


@click.command(short_help="Describe the environment, for a bug report.")
@click.option("--python", metavar="PATH", help="An interpreter, or an environment's folder.")
@options.as_json
def command(python: str | None, as_json: bool) -> None:
    """Describe the active environment, ready to paste into a bug report.

    It names no user, home folder or host, and writes nothing.

    \b
      samerun env
      samerun env --python .venv
      samerun env --json > mine.json      for: samerun diff mine.json now
    """
    found = Environment(build_report(active_python(python)))
    if as_json:
        options.print_json(found.to_dict())
    else:
        print(found, end="")
