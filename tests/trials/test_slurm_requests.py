import pytest

from samerun.model.resources import ExecutorSettings, Resources
from samerun.trials.executors.slurm_requests import (
    chosen_options,
    cut_to_fit,
    flags,
    parse_node_types,
)

SINFO = "cpu*|64|2-00:00:00|(null)\ngpu|96|4:00:00|(null)\ngpu|32|4:00:00|gpu:a100:4(S:0-1)\n"


@pytest.mark.parametrize(
    ("resources", "partition", "options", "expected"),
    [
        (Resources(128, time_limit_s=1e6), None, {}, "--cpus-per-task=64 --time=2880"),
        (Resources(2, 0, 2**30, 61), None, {}, "--cpus-per-task=2 --mem=1024M --time=17"),
        (Resources(128, 2), "gpu", {}, "--cpus-per-task=32 --gres=gpu:2 --partition=gpu"),
        (Resources(1, 2, 1), None, {"gpus_per_node": "a100:2", "Mem-Per-CPU": "2G"}, "--cpus-per-task=1 --gpus-per-node=a100:2 --mem-per-cpu=2G"),
        (Resources(), None, {"exclusive": True, "contiguous": "false", "nice": 0}, "--cpus-per-task=1 --exclusive --nice=0"),
    ],
)  # fmt: skip
def test_needs_and_options_become_flags(resources, partition, options, expected):
    chosen = chosen_options(ExecutorSettings(partition=partition, options=options))
    nodes = parse_node_types(SINFO, chosen)
    assert " ".join(flags(cut_to_fit(resources, nodes), chosen, nodes)) == expected
