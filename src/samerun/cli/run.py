import os

import click

from ..model.errors import SamerunError
from ..probes.project import find_store
from ..record.core.channel import print_notice
from ..record.launcher.launcher import LaunchOptions, launch
from ..record.launcher.signals import exit_like
from . import options


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--name", help="A name to find the run by.")
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="A label; may be repeated.")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    type=click.Path(exists=True),
    help="A file or folder to record even if no hook sees it being read.",
)
@options.scrape
@click.option(
    "--resume",
    metavar="RUN",
    shell_complete=options.complete_run,
    help="Add an attempt to this run.",
)
@click.option(
    "--fingerprint-every",
    type=click.IntRange(0, 10**9),
    metavar="N",
    help="Checksum torch's weights every N optimizer steps; 0 for never.",
)
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND...")
def command(
    name: str | None,
    tags: tuple[str, ...],
    inputs: tuple[str, ...],
    scrape: tuple[str, ...],
    resume: str | None,
    fingerprint_every: int | None,
    words: tuple[str, ...],
) -> None:
    """Run a command and record it. Exits as the command does.

    \b
      samerun run -- python train.py --lr 0.1
      samerun run --name baseline --scrape f1 -- ./train.sh
      samerun run --resume baseline -- python train.py --from out/last.pt
    """
    if resume is not None and (name or tags):
        raise SamerunError("--resume keeps the run's name and tags; leave out --name and --tag")
    folder = None if resume is None else _run_to_resume(resume)
    outcome = launch(LaunchOptions(words, name, tags, inputs, scrape, folder, fingerprint_every))
    if os.isatty(2):  # A pipe or file gets exactly what the command wrote.
        print_notice(f"recorded run {outcome.run_id}" + (f" ({name})" if name else ""))
    exit_like(outcome.returncode)


def _run_to_resume(reference: str) -> str:
    from ..store.catalog import find_run, read_info

    folder = find_run(find_store(), reference)
    read_info(folder)  # Nothing is added to a run that is damaged, or of a newer format.
    return folder
