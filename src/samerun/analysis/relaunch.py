"""One command for a job whose ranks were started by something that samerun was inside of."""

from ..model.errors import SamerunError
from ..model.paths import is_python
from ..model.run import Attempt
from .variable_names import is_of_a_rank


def as_one_command(attempt: Attempt) -> Attempt:
    """torchrun stands in for the launchers. Raises where it would not give the ranks their due."""
    setup, ranks = attempt.setup, attempt.ranks
    if not attempt.is_launched_from_outside:
        return attempt
    main = next((p for p in attempt.processes if p.is_rank and p.rank == 0), None)
    if len({rank.host for rank in ranks}) > 1:
        raise SamerunError("the run spanned several hosts, and a replay uses one")
    if main is None or "RANK" not in main.variables or not setup.torch:
        raise SamerunError("its ranks were started by a scheduler, outside the recorded command")
    program, *arguments = main.command
    flags = arguments[:1] == ["-u"]
    torchrun = (
        "-m",
        "torch.distributed.run",
        "--standalone",
        f"--nproc-per-node={ranks[0].world_size}",
    )
    variables = {name: value for name, value in setup.variables.items() if not is_of_a_rank(name)}
    variables.setdefault("OMP_NUM_THREADS", str(setup.torch.num_threads))  # Or torchrun sets 1.
    command = (program if is_python(program) else "python", *torchrun, *arguments[flags:])
    return attempt._replace(
        setup=setup._replace(command=command, variables=variables, launch_variables={})
    )
