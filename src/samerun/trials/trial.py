"""What is asked of a Trial."""

from collections.abc import Mapping
from typing import NamedTuple

from ..environments.build import BuiltEnvironment
from ..model.run import Attempt
from ..model.setup import Python


class Trial(NamedTuple):
    """Plain values only, so that it can be sent to whatever runs it."""

    #: Its Setup is what to build; its outputs say where the command is going to write.
    attempt: Attempt
    #: The `objects` folders that hold the attempt's files.
    objects: tuple[str, ...]
    #: The store for the new run, and the run that this one is linked to.
    store: str
    parent: str | None = None
    #: Requirements and variables that replace the recorded ones.
    requirements: tuple[str, ...] = ()
    variables: Mapping[str, str] = {}
    #: The values of redacted arguments, by the name of their option.
    secrets: Mapping[str, str] = {}
    #: Where files and folders are to be found now, by the absolute path that the run knew.
    inputs: Mapping[str, str] = {}
    #: Another place in which to look for the project's data, such as a colleague's own clone.
    project_now: str | None = None
    #: Paths outside its folder that it may write to.
    writable: tuple[str, ...] = ()
    allow_network: bool = False
    #: Entries of caches that it has turned out to need, and that are therefore not hidden.
    downloads: tuple[str, ...] = ()
    #: Files that its view is to have, each with where it lies.
    handed_on: Mapping[str, str] = {}
    #: An environment to use as it is, in place of building one.
    python: Python | None = None
    #: The environment that was built for it, and the packages that moved for its `requirements`.
    built: BuiltEnvironment | None = None
    moved: tuple[str, ...] = ()
