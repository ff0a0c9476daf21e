"""The project that a working directory belongs to."""

import os

from ..store.store import Store
from . import git


def project_root(cwd: str) -> str:
    return git.top_level(cwd) or cwd


def find_store(cwd: str | None = None) -> Store:
    """The store for a working directory, by default the present one."""
    cwd = cwd or os.getcwd()
    return Store.of_project(git.main_checkout(project_root(cwd)), cwd)
