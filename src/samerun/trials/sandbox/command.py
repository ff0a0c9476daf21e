"""The command and the variables with which a Trial is started."""

import contextlib
import os
import re
import socket
from collections.abc import Mapping, Sequence

from uv import find_uv_bin

from ...analysis.gpu_use import gpus_to_show
from ...analysis.variable_names import at_launch, is_of_the_machine, is_of_the_moment
from ...environments.venv import Venv
from ...model.change import Change
from ...model.errors import SamerunError
from ...model.gpus import GPU_VARIABLES, gpu_variables, hides_gpus, limited_to, selects_gpus
from ...model.mlflow_store import is_own_store, own_store
from ...model.named_tuple import NamedTuple
from ...model.paths import is_python
from ...model.setup import REDACTED, Setup
from ...probes.python.interpreter import find_program
from ..trial import Trial
from .path_map import PathMap

PORT = "{port}"
#: Tools whose `run` only picks an environment, and those of their options that take a value.
_ENVIRONMENT_RUNNERS = (
    "uv",
    "poetry",
    "pdm",
    "pipenv",
    "hatch",
    "pixi",
    "conda",
    "mamba",
    "micromamba",
)
_RUNNER_OPTIONS_WITH_VALUE = ("-p", "--python", "--prefix", "-n", "--name", "-e", "-w", "--with")
_OFFLINE = {
    "WANDB_MODE": "offline",
    "COMET_START_ONLINE": "0",
    "NEPTUNE_MODE": "offline",
    "CLEARML_OFFLINE_MODE": "1",
    "DVC_NO_ANALYTICS": "1",
}
#: They would lead to the user's environment, or to the tracker's own run.
_DROPPED = (
    "PYTHONHOME",
    "PYTHONDONTWRITEBYTECODE",
    "WANDB_SERVICE",
    "WANDB_RUN_ID",
    "MLFLOW_RUN_ID",
)


class Variables(NamedTuple):
    values: dict[str, str]
    #: The names of those that were set for the Trial's own sake.
    own_names: tuple[str, ...]
    unrestored: list[Change]


def with_secrets(command: tuple[str, ...], secrets: Mapping[str, str]) -> tuple[str, ...]:
    """Each placeholder is filled with the secret that is named after the option before it."""
    words, missing, used = list(command), dict[str, str](), set[str]()
    for place, word in enumerate(command):
        *parts, last = word.split(REDACTED)
        filled = ""
        for part in parts:
            name = _name_before(" ".join((*command[:place], filled + part))) or str(place)
            used.add(name)
            if name not in secrets:
                missing[name] = word
            filled += part + secrets.get(name, "")
        words[place] = filled + last
    if missing:
        options = " ".join(f"--secret {name}=VALUE" for name in missing)
        where = " and ".join(dict.fromkeys(missing.values()))
        raise SamerunError(
            f"the command held a secret, which was not saved; give {options}, "
            f"whose VALUE fills in {where}"
        )
    if unknown := sorted(secrets.keys() - used):
        raise SamerunError(f"--secret {unknown[0]}: the command has no secret of that name")
    return tuple(words)


def secrets_in(command: Sequence[str], redacted: Sequence[str]) -> dict[str, str]:
    """Those with which `with_secrets` turns the redacted command back into the whole."""
    secrets = {}
    for place, (word, masked) in enumerate(zip(command, redacted, strict=True)):
        parts, filled = masked.split(REDACTED), ""
        values = re.fullmatch("(.*?)".join(map(re.escape, parts)), word, re.DOTALL)
        for part, value in zip(parts, values.groups() if values else (), strict=False):
            secrets[_name_before(" ".join((*redacted[:place], filled + part))) or str(place)] = (
                value
            )
            filled += part + value
    return secrets


def _name_before(text: str) -> str | None:
    found = re.search(
        r"""(?:(?<!\S)--?|(?<![\w.-]))(\w[\w.-]*)[= ]["']?(?:\S*://\S*)?$""", text[-300:]
    )
    return found and (None if found[1].endswith(".py") else found[1])


def _key(word: str) -> str:
    """The name in `--name=value` or `name=value`."""
    return found[1] if (found := re.match(r"([\w.+~/-]+)=", word)) else ""


def command_of(trial: Trial, path_map: PathMap, venv: Venv) -> tuple[str, ...]:
    setup, python = trial.setup, trial.setup.python
    words = _without_environment_runner(with_secrets(setup.command, trial.secrets), setup, venv)
    if any(program.command[1:2] == setup.command[:1] for program in setup.programs):
        words = ("python", *words)  # Its `#!` line may name the user's interpreter.
    moved = [
        venv.executable
        if python and word == python.executable
        else path_map.rewrite_paths(_key(word) or (before if before.startswith("-") else ""), word)
        for before, word in zip(("", *words), words, strict=False)
    ]
    program, own = moved[0], os.path.join(venv.bin, os.path.basename(moved[0]))
    if is_python(program) and ("/" in program or not os.path.exists(own)):
        moved[0] = venv.executable
    elif os.path.isabs(program) and not program.startswith(path_map.root) and os.path.exists(own):
        moved[0] = own
    return tuple(moved)


def _without_environment_runner(
    words: tuple[str, ...], setup: Setup, venv: Venv
) -> tuple[str, ...]:
    """`uv run` can be told to use the Trial's environment, unless it makes one for the moment."""
    tool, prefix = os.path.basename(words[0]), setup.python and setup.python.prefix
    is_steerable = tool == "uv" and not re.search(
        r"/(builds|environments|archive)-v\d", prefix or ""
    )
    if tool not in _ENVIRONMENT_RUNNERS or words[1:2] != ("run",) or is_steerable:
        return words
    for place, word in enumerate(words[2:], 2):
        if words[place - 1] not in _RUNNER_OPTIONS_WITH_VALUE:
            if word == "-m" or word.endswith(".py"):
                return "python", *words[place:]
            if "/" not in word and find_program(word, venv.bin, ""):
                return words[place:]
    return words


def variables_of(
    trial: Trial, path_map: PathMap, venv: Venv, folder: str, present: Mapping[str, str]
) -> Variables:
    setup, unrestored = trial.setup, []
    values = {name: value for name, value in present.items() if is_of_the_machine(name)}
    for name, value in at_launch(setup).items():
        if name in GPU_VARIABLES:
            continue
        if is_of_the_machine(name) or is_of_the_moment(name, value):
            found = present.get(name)
        else:
            found = present.get(name) if REDACTED in value else path_map.rewrite_paths(name, value)
            if found is None and name not in trial.variables:
                detail = "it held a secret, and is not set here"
                unrestored.append(Change("variable", name, value, None, detail=detail))
        if found is not None and "\0" not in name + found and name and "=" not in name:
            values[name] = found
    values.update(_gpu_variables(setup, present))
    if (seed := setup.seeds["hash"]).drawn and seed.value is not None:
        values["PYTHONHASHSEED"] = str(seed.value)
    values.update(
        {name: path_map.rewrite_paths(name, value) for name, value in trial.variables.items()}
    )

    own = _own_variables(values, path_map, venv, folder, present)
    # By such a name, every recorder of the Trial knows them for secrets wherever they turn up.
    own.update({f"SAMERUN_SECRET_{n}": value for n, value in enumerate(trial.secrets.values())})
    if "MASTER_PORT" in at_launch(setup) and "MASTER_PORT" not in trial.variables:
        own.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free_port()))
    kept = {name: value for name, value in values.items() if name not in _DROPPED}
    if "MLFLOW_EXPERIMENT_NAME" in kept:  # In the Trial's store, that name has another id.
        kept.pop("MLFLOW_EXPERIMENT_ID", None)
    return Variables({**kept, **own}, (*own, *(values.keys() - kept.keys())), unrestored)


def _gpu_variables(setup: Setup, present: Mapping[str, str]) -> dict[str, str]:
    """Those of the executor, cut down to as many GPUs as the Setup saw.

    The recorded ones hold if they hid the GPUs, or if the executor found nothing to choose.
    """
    recorded = gpu_variables(at_launch(setup))
    if hides_gpus(recorded) or not selects_gpus(present):
        return recorded
    count = gpus_to_show(setup)
    return limited_to(count, gpu_variables(present)) if count else gpu_variables(present)


def _own_variables(
    values: Mapping[str, str],
    path_map: PathMap,
    venv: Venv,
    folder: str,
    present: Mapping[str, str],
) -> dict[str, str]:
    searched = (venv.bin, values.get("PATH"), present.get("PATH", os.defpath))
    entries = os.pathsep.join(filter(None, searched)).split(os.pathsep)
    own = {
        "PATH": os.pathsep.join(dict.fromkeys([*entries, os.path.dirname(find_uv_bin())])),
        "VIRTUAL_ENV": venv.prefix,
        "UV_PROJECT_ENVIRONMENT": venv.prefix,
        "UV_NO_SYNC": "1",
        "GIT_CEILING_DIRECTORIES": folder,
        "PYTHONUNBUFFERED": "1",  # Or printed metrics would show only long after their step.
        **_OFFLINE,
        "WANDB_DATA_DIR": f"{folder}/wandb",
        "WANDB_CONFIG_DIR": f"{folder}/wandb",
        "TRACKIO_DIR": f"{folder}/trackio",
        "DVC_SITE_CACHE_DIR": f"{folder}/dvc",
        "MLFLOW_ALLOW_FILE_STORE": "true",
    }
    if values.get("WANDB_MODE") == "disabled":
        del own["WANDB_MODE"]
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
        if not is_own_store(values.get(name, ""), path_map.root):
            own[name] = own_store(folder)
    return own


def with_free_port(trial: Trial) -> Trial:
    """A Trial whose MASTER_PORT is `PORT` asks for one, there and wherever else that stands."""
    if trial.variables.get("MASTER_PORT") != PORT:
        return trial
    port, setup = str(free_port()), trial.setup
    setup = setup._replace(command=tuple(word.replace(PORT, port) for word in setup.command))
    return trial._replace(
        setup=setup,
        variables={name: value.replace(PORT, port) for name, value in trial.variables.items()},
    )


def free_port() -> int:
    """One whose successor is free too, for ranks that meet apart from their launchers."""
    while True:
        with socket.socket() as probe, socket.socket() as successor:
            probe.bind(("", 0))
            with contextlib.suppress(OSError, OverflowError):
                successor.bind(("", (port := int(probe.getsockname()[1])) + 1))
                return port
