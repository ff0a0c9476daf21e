"""Rebuilds the conda packages of an environment, with whichever client is installed."""

import os
import shutil
from collections.abc import Sequence

from ..model.errors import BuildError
from ..probes.command import ProbeError, run_command
from .uv import TIME_LIMIT_S

_CLIENTS = ("micromamba", "mamba", "conda")


def create_conda_environment(prefix: str, explicit_list: Sequence[str]) -> None:
    # Where conda is a shell function, only these variables lead to the program.
    names = (*_CLIENTS, os.environ.get("MAMBA_EXE"), os.environ.get("CONDA_EXE"))
    client = next(filter(None, map(shutil.which, filter(None, names))), None)
    if client is None:
        raise BuildError(
            "the run was in a conda environment, and no conda client is installed",
            "install micromamba, mamba or conda, or use --current-env",
        )
    with open(listing := f"{prefix}.txt", "w") as file:
        file.writelines(f"{line}\n" for line in explicit_list)
    unlisted = {"CONDA_REGISTER_ENVS": "false", "MAMBA_REGISTER_ENVS": "false"}
    try:
        run_command(
            [client, "create", "--yes", "--quiet", "--prefix", prefix, "--file", listing],
            variables={**os.environ, **unlisted},
            limit_s=TIME_LIMIT_S,
        )
    except ProbeError as error:
        problem = f"{os.path.basename(client)} could not install the run's packages: {error}"
        raise BuildError(problem, "check its channels, or use --current-env") from None
