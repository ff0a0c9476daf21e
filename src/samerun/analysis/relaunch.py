"""Rebuilds the launch command of a job in which torchrun started samerun, and not the reverse."""

from ..model.errors import SamerunError
from ..model.paths import is_python
from ..model.run import Attempt
from ..model.setup import Setup
from .variable_names import at_launch, is_of_a_count, is_of_a_rank

#: These libraries wait for other ranks if a variable gives a count of tasks.
_WAIT_FOR_PEERS = ("lightning", "pytorch_lightning", "lightning_fabric")


def withheld_counts(attempt: Attempt) -> list[str]:
    """The job's counts of tasks and nodes, where it is not safe to give them to one task."""
    is_waiting = attempt.ranks or any(module in attempt.setup.modules for module in _WAIT_FOR_PEERS)
    return list(filter(is_of_a_count, at_launch(attempt.setup))) if is_waiting else []


def runnable_setup(attempt: Attempt) -> Setup:
    """The attempt's Setup, with one command that starts all ranks. Raises if there is none."""
    setup = _with_torchrun(attempt) if attempt.is_launched_from_outside else attempt.setup
    withheld = withheld_counts(attempt._replace(setup=setup))
    return setup._replace(launch_variables={**setup.launch_variables, **dict.fromkeys(withheld)})


def _with_torchrun(attempt: Attempt) -> Setup:
    """torchrun stands in for the launcher that started the ranks."""
    setup, ranks = attempt.setup, attempt.ranks
    main = next((p for p in attempt.processes if p.is_rank and p.rank == 0), None)
    if len({rank.host for rank in ranks}) > 1:
        raise SamerunError("the run spanned several hosts, and a replay uses one")
    if main is None or "RANK" not in main.variables or not setup.torch:
        raise SamerunError("its ranks were started by a scheduler, outside the recorded command")
    program, *arguments = main.command
    if arguments[:1] == ["-u"]:
        del arguments[0]
    torchrun = (
        "-m",
        "torch.distributed.run",
        "--standalone",
        f"--nproc-per-node={ranks[0].world_size}",
    )
    variables = {name: value for name, value in setup.variables.items() if not is_of_a_rank(name)}
    variables.setdefault("OMP_NUM_THREADS", str(setup.torch.num_threads))  # Or torchrun sets 1.
    command = (program if is_python(program) else "python", *torchrun, *arguments)
    return setup._replace(command=command, variables=variables, launch_variables={})
