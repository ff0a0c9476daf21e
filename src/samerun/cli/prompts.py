"""Asks for confirmation before something is removed, or someone else's code is run."""

import sys

import click

from ..model.errors import SamerunError


def confirmed(action: str) -> bool:
    """Ask whether to continue. `action` completes the error "nothing was ..."."""
    click.echo("Continue? [y/N] ", nl=False, err=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer:
        click.echo(err=True)
        raise SamerunError(
            f"nothing was {action}, since no answer came; pass --yes to skip the question"
        )
    return answer.strip().lower() in ("y", "yes")
