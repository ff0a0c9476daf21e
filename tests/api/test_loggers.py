"""`samerun.get_logger` and `Run.log_environment`."""

import os
import re

import pytest

from support.environments import TESTS_OWN


def printed(api, script, **variables):
    api.write({"train.py": script})
    done = api.call("python", "train.py", env=variables)
    assert done.stderr == ""
    return done.stdout


def test_a_line_has_time_level_rank_and_place_and_the_root_logger_is_left_alone(api):
    script = """
        import logging, samerun
        logging.getLogger("torch.nn.parallel.distributed").setLevel("DEBUG")
        samerun.get_logger()
        samerun.get_logger().info("100%% of %s", "it")
        assert (logging.root.handlers, logging.root.level) == ([], logging.WARNING)
        logging.basicConfig(level="INFO")
        samerun.get_logger(level="ERROR")
        samerun.get_logger().warning("hidden")
        logging.getLogger("torch.distributed.distributed_c10d").info("a barrier")
        assert logging.getLogger("torch.nn.parallel.distributed").level == logging.DEBUG
    """
    line = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d INFO \[rank 0\] train\.py:4  100% of it\n"
    assert re.fullmatch(line, printed(api, script))


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, ["first", "error", "all"]),
        ({"RANK": 1, "SLURM_PROCID": 0, "SLURM_STEP_ID": 0}, ["error", "chosen", "all"]),
        ({"RANK": 0, "SLURM_PROCID": 1, "SLURM_STEP_ID": 0}, ["first", "error", "all"]),
        ({"SLURM_PROCID": 2, "SLURM_STEP_ID": 0}, ["error", "all"]),
        ({"SLURM_PROCID": 0, "OMPI_COMM_WORLD_RANK": 1}, ["error", "chosen", "all"]),
        ({"LOCAL_RANK": 1, "NODE_RANK": 0}, ["error", "chosen", "all"]),
    ],
)
def test_which_ranks_print(api, variables, expected):
    script = """
        import samerun
        samerun.get_logger().warning("first")
        samerun.get_logger().error("error")
        samerun.get_logger("b", rank=1).info("chosen")
        samerun.get_logger("c", rank="all").info("all")
    """
    sizes = {"WORLD_SIZE": 3, "SLURM_NTASKS": 3, "OMPI_COMM_WORLD_SIZE": 3}
    assert re.findall(r"  (\w+)\n", printed(api, script, **variables, **sizes)) == expected


def test_the_process_group_tells_the_rank_where_no_variable_does(project):
    project.activate(TESTS_OWN)
    script = """
        import os, samerun, torch
        logger = samerun.get_logger()
        def work(rank):
            torch.distributed.init_process_group("gloo", f"file://{os.getcwd()}/group", rank=rank, world_size=2)
            logger.info("from %d", rank)
            torch.distributed.barrier()
            torch.distributed.destroy_process_group()
        if __name__ == "__main__":
            torch.multiprocessing.start_processes(work, nprocs=2, start_method="fork")
    """
    project.write({"train.py": script})
    done = project.call("python", "train.py", env={"GLOO_SOCKET_IFNAME": "lo"})
    assert re.findall(r"from \d", done.stdout) == ["from 0"]


ENVIRONMENT = """
    import samerun
    run = samerun.start(config={"model": {"width": 8}, "note": "a|b\\x1b[31m"})
    run.log_environment(%s)
"""


def test_rank_0_logs_the_whole_environment(api):
    text = printed(api, ENVIRONMENT % "", HF_TOKEN="open-sesame-1", NCCL_DEBUG="INFO")
    shown = api.show()
    assert f"train.py:3  Run: id {shown['id']}, commit {api.git('rev-parse', 'HEAD')}" in text
    assert "| Config | Value |\n| --- | --- |\n| model.width | 8 |\n| note | a\\|b" in text
    assert "\nsamerun @ file://" in text
    assert "\nHF_TOKEN=<redacted>\n" in text
    assert "\nNCCL_DEBUG=INFO\n" in text
    assert text.endswith(f"Node {os.uname().nodename}: first rank 0, no scheduler\n")
    assert "sesame" not in text
    assert "\x1b" not in text


def test_other_ranks_log_only_their_node_and_the_variables_if_chosen(api):
    def titles(option, local_rank):
        variables = {
            "RANK": 8 + local_rank,
            "LOCAL_RANK": local_rank,
            "WORLD_SIZE": 16,
            "MASTER_ADDR": "here",
            "SLURM_PROCID": 1,
            "SLURM_NTASKS": 2,
            "SLURM_STEP_ID": 0,
        }
        return re.findall(r"train\.py:3  (.*)", printed(api, ENVIRONMENT % option, **variables))

    assert titles("", 0) == [f"Node {os.uname().nodename}: first rank 8, scheduler rank 1"]
    assert titles("", 1) == []
    assert titles("variables_rank=9", 1) == ["Variables of rank 9:"]
    assert titles("variables_rank='all'", 2) == ["Variables of rank 10:"]
