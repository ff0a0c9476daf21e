"""Finds a project's suite."""

import os
from collections.abc import Mapping
from typing import Any

from ..model.errors import SamerunError
from ..model.paths import SUITE_FILE
from ..model.resources import ExecutorSettings
from ..probes.project import project_root
from ..probes.system_files import names_in
from ..store.files import read_whole
from .suite import Suite

#: Without its executor, such a flag would leave a cluster's work to run on the login node.
_FLAGS = {
    "address": ("--address", ("ray",)),
    "partition": ("--partition", ("slurm",)),
    "account": ("--account", ("slurm",)),
    "options": ("--executor-option", ("ray", "slurm")),
}


def read_suite(folder: str, ref: str | None = None) -> Suite | None:
    """The suite of the checkout in `folder`, if any. Errors name the `ref` that it is from."""
    from .suite_file import PYPROJECT_FILE, parse_suite  # A local replay reads none.

    spelled = {name.lower(): name for name in names_in(folder)}
    for name in filter(None, map(spelled.get, (SUITE_FILE, PYPROJECT_FILE))):
        path = os.path.join(folder, name)
        if not os.path.isfile(path):
            raise SamerunError(f"{name} is not a file")
        if suite := parse_suite(read_whole(path), f"{ref}:{name}" if ref else name):
            return suite
    return None


def executor_settings_for(given: Mapping[str, Any], suite: Suite | None = None) -> ExecutorSettings:
    """The executor's settings: those `given` on the command line, over those of the suite.

    With no `suite`, the current project's is read, unless the executor is the local one.
    """
    executor = given.get("executor", "local")
    for name, (flag, executors) in _FLAGS.items():
        if name in given and executor not in executors:
            raise SamerunError(f"{flag} needs --executor {' or '.join(executors)}")
    if suite is None and executor != "local":
        suite = read_suite(project_root(os.getcwd()))
    suite = suite or Suite(experiments=())
    options = {**suite.executor_options.get(executor, {}), **given.get("options", {})}
    return suite.executor._replace(**{**given, "options": options})
