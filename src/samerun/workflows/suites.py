"""Reads a project's suite file."""

from collections.abc import Mapping
from typing import Any

from ..model.placement import Placement


def placement_for(given: Mapping[str, Any]) -> Placement:
    """Where Trials are to run, by the command line's options."""
    return Placement(**given)
