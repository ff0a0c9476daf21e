import click

from ..environments.active import active_python
from ..workflows.env.report import Environment, build_report
from . import options
from .printing import print_json


@click.command(short_help="Describe the Python environment, for a bug report.")
@click.option(
    "--python",
    metavar="PATH",
    help="Describe this Python interpreter or environment folder.  [default: the active "
    "environment]",
)
@options.as_json
def command(python: str | None, as_json: bool) -> None:
    """Describe the Python environment and the machine in Markdown, for a bug report.

    \b
      samerun env
      samerun env --python .venv
      samerun env --json > mine.json    then: samerun diff mine.json now

    The description leaves out your user name, home folder and host name. No run is recorded.
    """
    environment = Environment(build_report(active_python(python)))
    if as_json:
        print_json(environment.to_dict())
    else:
        print(environment, end="")
