"""Changes to environment variables."""

import re
from collections.abc import Iterator, Mapping

from ...model.change import Change
from ...model.setup import Setup
from .pair import OUTPUT_PATH, Likelihood, Pair, Ranked, change, differing


def _names(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns.split()).replace("*", ".*"))


_OF_A_TERMINAL = _names(
    "_ __CF* SHELL SHLVL PWD OLDPWD PS[0-4] PROMPT* HIST* TERM* COLOR* COLUMNS LINES LS_COLORS "
    "LSCOLORS NO_COLOR FORCE_COLOR CLICOLOR* LESS* PAGER EDITOR VISUAL BROWSER MAIL MANPATH "
    "INFOPATH MOTD_SHOWN TMUX* STY WINDOW* ZELLIJ* SSH_* GPG_* DISPLAY WAYLAND_DISPLAY XAUTHORITY "
    "XDG_SESSION* XDG_RUNTIME_DIR XDG_SEAT XDG_VTNR DBUS_* DESKTOP_* GNOME_* KONSOLE_* KITTY_* "
    "ITERM_* LC_TERMINAL* ALACRITTY_* WEZTERM_* VTE_* WT_* WSL_INTEROP VSCODE_* GIT_ASKPASS "
    "PYCHARM_* JPY_* STARSHIP_* DIRENV_* SUDO_* KRB5CCNAME USER LOGNAME USERNAME HOSTNAME HOST "
    "INVOCATION_ID JOURNAL_STREAM SYSTEMD_* PYTEST_* SAMERUN_* VIRTUAL_ENV_PROMPT "
    "CONDA_PROMPT_MODIFIER CONDA_SHLVL PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE"
)
_OF_A_SCHEDULER = _names(
    "SLURM* SRUN_* SBATCH_* PBS_* LSB_* LSF_* SGE_* JOB_ID PMI_* PMIX_* OMPI_MCA_orte* "
    "OMPI_MCA_ess* TORCHELASTIC_* MASTER_ADDR MASTER_PORT KUBERNETES_* AWS_BATCH_* RAY_JOB_ID "
    "TRAINING_JOB_* GITHUB_* RUNNER_* CI_* TMPDIR WANDB_SERVICE WANDB_RUN_ID MLFLOW_RUN_ID"
)
#: They pick which task of an array this is, and scripts take seeds and settings from them.
_OF_A_TASK = _names(
    "SLURM_ARRAY_TASK_ID PBS_ARRAY_?I(D|NDEX) LSB_JOBINDEX SGE_TASK_ID *ARRAY_INDEX"
)
_NUMERIC = _names(
    "*_NUM_THREADS OMP_* MKL_* OPENBLAS_* KMP_* ATEN_* DNNL_* ONEDNN_* CUDA_* CUBLAS_* CUDNN_* "
    "NVIDIA_* NCCL_* TORCH_* PYTORCH_* TF_* XLA_* JAX_* NPY_* LD_PRELOAD LD_LIBRARY_PATH *SEED*"
)


def launch_changes(pair: Pair) -> Iterator[Ranked]:
    """Of the variables that the command was given."""
    a, b = pair.a.setup, pair.b.setup
    for name, old, new in differing(_at_launch(a), _at_launch(b)):
        likelihood = Likelihood.NUMERIC if _NUMERIC.fullmatch(name) else Likelihood.UNKNOWN
        yield likelihood, _change(pair, name, old, new)


def own_changes(pair: Pair) -> Iterator[Change]:
    """Of the variables that the command or the training process set for itself."""
    a, b = pair.a.setup, pair.b.setup
    told = {name for name, _, _ in differing(_at_launch(a), _at_launch(b))}
    for name, old, new in differing(_in_effect(a), _in_effect(b)):
        if name not in told:
            yield _change(pair, name, old, new, detail="set by the command itself")


def _with(variables: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in {**variables, **changes}.items() if value is not None}


def _given(setup: Setup) -> dict[str, str]:
    """A hash seed that samerun drew is a seed's change, not a variable's."""
    is_drawn = "hash" in setup.seeds and setup.seeds["hash"].drawn
    return _with(setup.variables, {"PYTHONHASHSEED": None} if is_drawn else {})


def _at_launch(setup: Setup) -> dict[str, str]:
    changes = {k: v for k, v in setup.launch_variables.items() if k != "PYTHONHASHSEED"}
    return _with(_given(setup), changes)


def _in_effect(setup: Setup) -> dict[str, str]:
    return _with(_given(setup), setup.later_variables)


def _change(pair: Pair, name: str, old: str | None, new: str | None, **more: str) -> Change:
    cleared = None
    if _OF_A_TERMINAL.fullmatch(name):
        cleared = "a terminal's variable"
    elif _OF_A_SCHEDULER.fullmatch(name) and not _OF_A_TASK.fullmatch(name):
        cleared = "a scheduler's variable"
    elif _without_places(pair.a.setup, old) == _without_places(pair.b.setup, new):
        cleared = "it names the environment or a source, which are compared themselves"
    elif pair.are_output_paths(old, new):
        cleared = OUTPUT_PATH
    return change("variable", name, old, new, cleared, **more)


def _without_places(setup: Setup, value: str | None) -> list[str]:
    """A value, less what only says where the environment and the sources lie."""
    prefix = setup.python.prefix if setup.python else None
    entries = [] if value is None else value.split(":")
    entries = [entry for entry in entries if not prefix or entry not in (prefix, f"{prefix}/bin")]
    for number, source in enumerate(setup.sources):
        entries = [entry.replace(source.path, f"\0{number}") for entry in entries]
    return entries
