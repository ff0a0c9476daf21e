"""The Trial of a command that has never been recorded: the working tree, as it is now."""

import os
import time
from collections.abc import Mapping, Sequence

from ...environments.active import active_python
from ...git.refs import WORKING_TREE, Ref
from ...model.errors import SamerunError
from ...model.paths import is_python
from ...model.progress import Progress
from ...model.setup import Python, Seed, Setup
from ...probes.process.variables import inherited_variables
from ...probes.project import find_store, project_root
from ...probes.python.interpreter import find_program
from ...record.core.launch_context import without_recorder
from ...scanning.scanner import SecretScanner
from ...trials.sandbox.command import secrets_in
from ...trials.trial import Trial
from ..compare.sides.packages import ActiveEnvironment
from ..compare.sides.sources import Project, SideSources


def trial_of_command(command: Sequence[str], scrape: tuple[str, ...], progress: Progress) -> Trial:
    """It saves the project's code. Raises if the command cannot be started."""
    cwd, store, redactor = os.getcwd(), find_store(), SecretScanner()
    root, variables = project_root(cwd), without_recorder(inherited_variables())
    python, stored_variables = _python_of(command, root, variables), redactor.variables(variables)
    store.create()
    project = Project(root, store, store.objects, variables, redactor, progress)
    code = SideSources(WORKING_TREE, Ref(WORKING_TREE), project, folder="")
    installed = ActiveEnvironment(code, python).install(progress)
    hash_seed, words = variables.get("PYTHONHASHSEED", ""), redactor.command(command)
    setup = Setup(
        command=words,
        cwd=cwd,
        python=python,
        packages=installed.packages,
        installations=installed.installations,
        sources=tuple(code.sources.values()),
        manifests={path: tree.manifest for path, tree in code.trees.items()},
        time=time.time(),
        variables=stored_variables,
        seeds={"hash": Seed(int(hash_seed), drawn=False)} if hash_seed.isdecimal() else {},
        scrape=scrape,
    )
    return Trial(
        setup,
        objects=(store.objects.path,),
        store=store.path,
        secrets=secrets_in(command, words),
        sees_whole_project=True,
        python=python,
    )


def _python_of(command: Sequence[str], root: str, variables: Mapping[str, str]) -> Python:
    """The one that the command names, or whose environment holds it. Else the active one."""
    program = find_program(command[0], variables.get("PATH", os.defpath), os.getcwd())
    if program is None:
        raise SamerunError(f"{command[0]}: no such command, or it is not executable")
    if is_python(program):
        return active_python(program)
    is_uv_run = (os.path.basename(program), *command[1:2]) == ("uv", "run")
    folder = f"{root}/.venv" if is_uv_run else os.path.dirname(os.path.dirname(program))
    return active_python(folder if os.path.isfile(f"{folder}/pyvenv.cfg") else None)
