"""The command that starts a job's ranks again, where the recorded command cannot.

That is so if a launcher started samerun, and not the reverse, and for a job on several nodes, whose
command names hosts that a Trial will not get. torchrun stands in for the launcher.
"""

import itertools

from ..model.errors import SamerunError
from ..model.paths import is_python
from ..model.rank import rank_from_variables
from ..model.run import Attempt
from ..model.setup import Setup
from .variable_names import at_launch, is_of_a_count, is_of_a_rank

#: It numbers torchrun's ranks as `srun` does. They then meet by themselves, on the next port.
_AS_SLURM_TASK = (
    "SLURM_PROCID=$RANK SLURM_LOCALID=$LOCAL_RANK SLURM_NODEID=$GROUP_RANK "
    'TORCHELASTIC_USE_AGENT_STORE=False MASTER_PORT=$((MASTER_PORT + 1)) exec "$0" "$@"'
)
#: These libraries wait for other ranks if a variable gives a count of tasks.
_WAIT_FOR_PEERS = ("lightning", "pytorch_lightning", "lightning_fabric")


def withheld_counts(attempt: Attempt) -> list[str]:
    """The job's counts of tasks and nodes, where it is not safe to give them to one task."""
    is_waiting = attempt.ranks or any(module in attempt.setup.modules for module in _WAIT_FOR_PEERS)
    if not is_waiting or (attempt.is_launched_from_outside and _is_slurm_task(attempt.setup)):
        return []
    return list(filter(is_of_a_count, at_launch(attempt.setup)))


def runnable_setup(attempt: Attempt) -> Setup:
    """The attempt's Setup, with one command that starts all ranks. Raises if there is none."""
    if (kernels := sum(process.has_cells for process in attempt.processes)) > 1:
        raise SamerunError(
            f"it has the cells of {kernels} kernels; `samerun.start()` gives each its own run"
        )
    setup = _with_torchrun(attempt) if attempt.is_launched_from_outside else attempt.setup
    withheld = withheld_counts(attempt._replace(setup=setup))
    return setup._replace(launch_variables={**setup.launch_variables, **dict.fromkeys(withheld)})


def torchrun_variables(setup: Setup, node: int, address: str, port: int) -> dict[str, str]:
    """torchrun's options for one of several nodes. As variables, they leave one command for all."""
    return {
        "PET_NNODES": str(len(setup.ranks_per_node)),
        "PET_NODE_RANK": str(node),
        "PET_NPROC_PER_NODE": str(setup.ranks_per_node[node]),
        "PET_RDZV_BACKEND": "static",
        "PET_MASTER_ADDR": address,
        "PET_MASTER_PORT": str(port),
    }


def hash_seed_of_node(setup: Setup, node: int) -> str | None:
    """The one that its lowest rank had. All ranks of a Trial's node get the same."""
    rank = sum(setup.ranks_per_node[:node])
    return next((one.hash_seed for one in setup.programs if one.rank == rank), None)


def _is_slurm_task(setup: Setup) -> bool:
    """Whether `srun` started the ranks themselves, and no launcher lay between."""
    given = rank_from_variables(setup.variables)
    is_mpi = any(name.startswith(("OMPI_COMM_", "HYDI_")) for name in setup.variables)
    return (
        bool(given and given.by == "scheduler" and "SLURM_PROCID" in setup.variables) and not is_mpi
    )


def _with_torchrun(attempt: Attempt) -> Setup:
    setup, size = attempt.setup, attempt.ranks[0].world_size
    main = next((p for p in attempt.processes if p.is_rank and p.rank == 0), None)
    if main is None or not setup.torch:
        raise SamerunError("its ranks were started outside the recorded command, and use no torch")
    if "RANK" not in main.variables and not _is_slurm_task(setup):
        raise SamerunError("its ranks were numbered neither by torchrun's variables nor by Slurm's")
    _check_placement(attempt)
    program, *arguments = main.command
    if arguments[:1] == ["-u"]:
        del arguments[0]
    if _is_slurm_task(setup):
        arguments = ["--no-python", "sh", "-c", _AS_SLURM_TASK, "python", *arguments]
    if not setup.ranks_per_node:
        arguments = ["--standalone", f"--nproc-per-node={size}", *arguments]
    variables = {name: value for name, value in setup.variables.items() if not is_of_a_rank(name)}
    variables.setdefault("OMP_NUM_THREADS", str(setup.torch.num_threads))  # Or torchrun sets 1.
    python = program if is_python(program) else "python"
    command = (python, "-m", "torch.distributed.run", *arguments)
    return setup._replace(command=command, variables=variables, launch_variables={})


def _check_placement(attempt: Attempt) -> None:
    """torchrun gives each node the ranks that follow those of the one before."""
    ranks, nodes = attempt.ranks, len(attempt.setup.ranks_per_node)
    if nodes and len(ranks) != ranks[0].world_size:
        raise SamerunError("some of its ranks left no record, so their nodes are not known")
    if nodes and len(list(itertools.groupby(rank.host for rank in ranks))) != nodes:
        raise SamerunError(
            "its ranks were dealt out to the nodes in turn, which torchrun cannot do"
        )
