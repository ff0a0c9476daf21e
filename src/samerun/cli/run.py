import click

from ..model.errors import SamerunError
from ..probes.project import find_store
from ..record.core.channel import print_notice
from ..record.launcher.launcher import LaunchOptions
from . import options
from .launching import launch_and_exit


@click.command(
    short_help="Run a training command and record it.",
    context_settings={"allow_interspersed_args": False},
)
@click.option(
    "--name",
    metavar="NAME",
    help="Name the run, so that other commands can refer to it by NAME as well as by its id.",
)
@click.option(
    "--tag",
    "tags",
    multiple=True,
    metavar="TAG",
    help="Label the run, for `samerun ls --tag`. Can be repeated.",
)
@click.option(
    "--group",
    metavar="GROUP",
    help="Put the run in a group, such as the seeds of one experiment, for `samerun ls --group-by "
    "group`.",
)
@click.option(
    "--input",
    "inputs",
    multiple=True,
    type=click.Path(exists=True),
    help="Record this file or folder as input data. Files that the command opens are recorded by "
    "default; use this for those that samerun cannot see being read. Can be repeated.",
)
@options.scrape
@click.option(
    "--resume",
    metavar="RUN",
    shell_complete=options.complete_run,
    help="Record the command as another attempt of RUN, not as a new run. Your script must load "
    "its own checkpoint.",
)
@click.option(
    "--resume-if-exists",
    metavar="NAME",
    help="Add an attempt to the newest run named NAME, or else begin a run of that name. This is "
    "for a job that is restarted with the same command line.",
)
@click.option(
    "--fingerprint-every",
    type=options.Number(click.IntRange(0, 10**9)),
    help="Checksum the weights every N optimizer steps; 0 turns this off.  [default: steps"
    " 0 to 16, then 24, 32, 48, ..., and the last]",
)
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND...")
def command(
    name: str | None,
    tags: tuple[str, ...],
    group: str | None,
    inputs: tuple[str, ...],
    scrape: tuple[str, ...],
    resume: str | None,
    resume_if_exists: str | None,
    fingerprint_every: int | None,
    words: tuple[str, ...],
) -> None:
    """Run a command, and record its code, packages, data, environment and metrics.

    \b
      samerun run -- python train.py --lr 0.1
      samerun run --name baseline --scrape kappa -- ./train.sh
      samerun run --resume baseline -- python train.py --from out/last.pt

    The command can be anything that starts Python, such as a shell script or torchrun. Your code
    needs no changes. samerun exits with the command's exit code.
    """
    if resume is not None and (name or tags or group):
        raise SamerunError(
            "--resume keeps the run's name, tags and group; leave out --name, --tag and --group"
        )
    if resume_if_exists is not None:
        if resume is not None or name not in (None, resume_if_exists):
            raise SamerunError("--resume-if-exists names the run; leave out --name and --resume")
        name, folder = resume_if_exists, _run_named(resume_if_exists)
    else:
        folder = None if resume is None else _run_to_resume(resume)
    launch_and_exit(
        LaunchOptions(
            command=words,
            name=name,
            tags=tags,
            group=group,
            inputs=inputs,
            scrape=scrape,
            resume=folder,
            fingerprint_every=fingerprint_every,
        )
    )


def _run_named(name: str) -> str | None:
    from ..store.catalog import newest_named

    if not name.strip():  # As from a variable that is not set.
        raise SamerunError("--resume-if-exists needs a name, and this one is empty")
    try:
        return newest_named(find_store(), name)
    except SamerunError as error:  # The job itself must go on.
        print_notice(f"no earlier run of {name} was looked for: {error}")
        return None


def _run_to_resume(reference: str) -> str:
    from ..store.catalog import find_run, read_info

    folder = find_run(find_store(), reference)
    read_info(folder)  # It raises for a run that is damaged, or of a newer format.
    return folder
