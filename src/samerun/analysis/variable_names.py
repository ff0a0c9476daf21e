"""A Setup's environment variables, and what their names say of them."""

import re

from ..model.chance import SEED_OFFSET
from ..model.gpus import GPU_VARIABLES, is_hiding
from ..model.setup import Setup, updated


def _names(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns.split()).replace("*", ".*"))


_OF_A_TERMINAL = _names(
    "_ __CF* SHELL SHLVL PWD OLDPWD PS[0-4] R?PROMPT(|2|_COMMAND|_DIRTRIM|_EOL_MARK) "
    "HIST(FILE|FILESIZE|SIZE|CONTROL|IGNORE|TIMEFORMAT) TERM(|_*|CAP|INFO*|INAL*|INATOR*) "
    "COLOR(TERM|FGBG) COLUMNS LINES LS_COLORS LSCOLORS NO_COLOR FORCE_COLOR CLICOLOR* "
    "LESS(|OPEN|CLOSE|CHARSET|HISTFILE|_TERMCAP*) PAGER EDITOR VISUAL BROWSER MAIL MANPATH "
    "INFOPATH MOTD_SHOWN TMUX* STY WINDOW(|ID|PATH) ZELLIJ* SSH_* GPG_* DISPLAY WAYLAND_DISPLAY "
    "XAUTHORITY XDG_SESSION* XDG_RUNTIME_DIR XDG_SEAT XDG_VTNR DBUS_* DESKTOP_* GNOME_* KONSOLE_* "
    "KITTY_* ITERM_* LC_TERMINAL* ALACRITTY_* WEZTERM_* GHOSTTY_* TILIX_* VTE_* WT_* WSL_INTEROP "
    "VSCODE_* GIT_ASKPASS PYCHARM_* JPY_* STARSHIP_* _?P9K_* ZSH_* DIRENV_* SUDO_* KRB5CCNAME "
    "USER LOGNAME USERNAME HOSTNAME HOST INVOCATION_ID JOURNAL_STREAM SYSTEMD_* PYTEST_* "
    "ATUIN_* MCFLY_* FZF_* POSH_* _ZO_* WARP_* ZED_* CURSOR_TRACE_ID NVIM(|_*) VIM(|RUNTIME) "
    "VIM_(TERMINAL|SERVERNAME) MYVIMRC INSIDE_EMACS EMACS_* SECURITYSESSIONID SHELL_SESSION_* "
    "XPC_* LaunchInstanceID COMMAND_MODE SESSION_MANAGER KDE_* SWAYSOCK I3SOCK HYPRLAND_* "
    "GIO_LAUNCHED_* MANAGERPID XDG_(CURRENT_DESKTOP|ACTIVATION_TOKEN) BYOBU_* MOSH_* GNUTERM "
    "GIT_PAGER PYDEVD_USE_FRAME_EVAL "
    "VIRTUAL_ENV_PROMPT CONDA_PROMPT_MODIFIER CONDA_SHLVL PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE"
)
_OF_A_SCHEDULER = _names(
    "SLURM* SRUN_* SBATCH_* PBS_* LSB_* LSF_* SGE_* JOB_ID PMI_* PMIX_* OMPI_MCA_orte* "
    "OMPI_MCA_ess* OMPI_FILE_LOCATION HYDI_* "
    "TORCHELASTIC_* MASTER_ADDR (PET_)?MASTER_PORT KUBERNETES_* AWS_BATCH_* RAY_JOB_ID "
    "TRAINING_JOB_* GITHUB_* RUNNER_* ACTIONS_* Image(OS|Version) CI_* "
    "TMPDIR WANDB_SERVICE WANDB_RUN_ID MLFLOW_RUN_ID"
)
#: Launchers and libraries pass them among a job's processes.
_PLUMBING = _names(
    "PMI_* PMIX_* OMPI_MCA_* OMPI_FILE_LOCATION HYDI_* TORCHELASTIC_* MASTER_ADDR "
    "(PET_)?MASTER_PORT TMPDIR WANDB_SERVICE UV_RUN_RECURSION_DEPTH UV_INTERNAL_* "
    "_MLFLOW_TELEMETRY_SESSION_ID __KMP_REGISTERED_LIB_* RAY_JOB_ID RAY_RAYLET_PID "
    "__DASK_PARENT_PID _TORCHINDUCTOR_PYOBJECT_TENSOR_DATA_PTR "
    "(CLEARML|TRAINS)_(PROC_MASTER_ID|OFFLINE_MODE)"
)
#: What a scheduler has given a task. Scripts size their pools of workers by them.
_OF_A_SIZE = _names(
    "SLURM_(CPUS|GPUS|MEM)_(PER|ON)_* SLURM_GPUS SLURM_JOB_CPUS_PER_NODE NSLOTS NCPUS PBS_NP "
    "PBS_NUM_PPN LSB_DJOB_NUMPROC"
)
#: How many tasks and nodes a job has. Scripts scale rates by them, and launchers wait for as many.
_OF_A_COUNT = _names("SLURM_(NTASKS|NPROCS|NNODES|JOB_NUM_NODES|N?TASKS_PER_NODE) PBS_NUM_NODES")
#: They pick which task of an array this is, and scripts take seeds and settings from them.
_OF_A_TASK = _names(
    "SLURM_ARRAY_TASK_ID PBS_ARRAY_?I(D|NDEX) LSB_JOBINDEX SGE_TASK_ID *ARRAY_INDEX"
)
_NUMERIC = _names(
    "*_NUM_THREADS OMP_* MKL_* OPENBLAS_* KMP_* ATEN_* DNNL_* ONEDNN_* CUDA_* CUBLAS_* CUDNN_* "
    "NVIDIA_* NCCL_* TORCH_* PYTORCH_* TF_* XLA_* JAX_* NPY_* LD_PRELOAD LD_LIBRARY_PATH *SEED*"
)
_OF_A_RANK = _names(
    "(|LOCAL_|GROUP_|ROLE_|NODE_)(RANK|WORLD_SIZE) ROLE_NAME OMPI_* MPI_LOCAL* HYDRA_CONTROL_FD "
    "HYDI_* PMI_* PMIX_* ACCELERATE_TORCH_DEVICE TORCHINDUCTOR_CACHE_DIR PL_GLOBAL_SEED"
)
_OF_THE_MACHINE = _names(
    "HOME XDG_(CACHE|CONFIG|DATA|STATE)_HOME (HTTPS?|ALL|NO)_PROXY (https?|all|no)_proxy "
    "SSL_CERT_(FILE|DIR) *_CA_BUNDLE SAMERUN_IMAGE (APPTAINER|SINGULARITY)_CONTAINER "
    "SHIFTER_(RUNTIME|IMAGEREQUEST) JUPYTER_IMAGE_SPEC CI_JOB_IMAGE"
)


def is_sameruns_own(name: str) -> bool:
    """Whether it tells samerun how to work, and leaves the training as it is."""
    return name.startswith("SAMERUN_") and name != SEED_OFFSET


def is_of_a_terminal(name: str) -> bool:
    return _OF_A_TERMINAL.fullmatch(name) is not None or is_sameruns_own(name)


def is_of_a_scheduler(name: str) -> bool:
    return _OF_A_SCHEDULER.fullmatch(name) is not None and not _OF_A_TASK.fullmatch(name)


def is_plumbing(name: str) -> bool:
    return _PLUMBING.fullmatch(name) is not None


def is_of_a_size(name: str) -> bool:
    return _OF_A_SIZE.fullmatch(name) is not None or is_of_a_count(name)


def is_of_a_count(name: str) -> bool:
    return _OF_A_COUNT.fullmatch(name) is not None


def is_of_a_rank(name: str) -> bool:
    """Whether a launcher sets it for each rank, or for each job."""
    return _OF_A_RANK.fullmatch(name) is not None


def is_of_the_moment(name: str, value: str) -> bool:
    """Whether it says which terminal, job or devices a run had. No other run has the same."""
    is_allotment = name in GPU_VARIABLES and not is_hiding(name, value)
    is_of_a_job = is_of_a_scheduler(name) and not is_of_a_size(name)
    return is_allotment or is_of_a_job or is_of_a_terminal(name)


def is_of_the_machine(name: str) -> bool:
    """Whether it says which container this is, or how to reach folders or the network here."""
    return _OF_THE_MACHINE.fullmatch(name) is not None


def changes_numbers(name: str) -> bool:
    return _NUMERIC.fullmatch(name) is not None


def _given(setup: Setup) -> dict[str, str]:
    """A hash seed that samerun drew is a seed's change, not a variable's."""
    is_drawn = "hash" in setup.seeds and setup.seeds["hash"].drawn
    return updated(setup.variables, {"PYTHONHASHSEED": None} if is_drawn else {})


def at_launch(setup: Setup) -> dict[str, str]:
    """The variables that the command was given."""
    changes = {k: v for k, v in setup.launch_variables.items() if k != "PYTHONHASHSEED"}
    return updated(_given(setup), changes)


def in_effect(setup: Setup) -> dict[str, str]:
    """Those that the training process had in the end."""
    return updated(_given(setup), setup.later_variables)
