"""A real Slurm of one node. It has no authentication, so it gets a network of its own."""

import os

import pytest

from support.environments import program

SETTINGS = """
    ClusterName=test
    SlurmctldHost=node(127.0.0.2)
    AuthType=auth/none
    CredType=cred/none
    ProctrackType=proctrack/linuxproc
    TaskPlugin=task/none
    MpiDefault=none
    SelectType=select/cons_tres
    SlurmdParameters=config_overrides
    SchedulerParameters=requeue_delay=0
    StateSaveLocation={folder}/state
    SlurmdSpoolDir={folder}/spool
    SlurmctldPidFile={folder}/slurmctld.pid
    SlurmdPidFile={folder}/slurmd.pid
    SlurmctldLogFile={folder}/slurmctld.log
    SlurmdLogFile={folder}/slurmd.log
    NodeName=node NodeAddr=127.0.0.2 CPUs=4
    PartitionName=all Nodes=node Default=YES
"""
START = """
    hostname node; ip link set lo up; ip address add 127.0.0.2/8 dev lo
    slurmctld -D >/dev/null 2>&1 &
    slurmd -D >/dev/null 2>&1 &
    until sinfo --noheader --format=%t 2>/dev/null | grep -q idle; do sleep 0.1; done
"""


def in_slurm(project, script):
    """Run a shell script beside the daemons. They end with it, as their process namespace does."""
    for name in ("slurmctld", "slurmd", "srun", "ip"):
        program(name)
    if os.geteuid():
        pytest.skip("needs root, as slurmd does")
    folder = project.outside / "slurm"
    project.outside.write(
        {
            "slurm/slurm.conf": SETTINGS.format(folder=folder),
            "slurm/cgroup.conf": "CgroupPlugin=cgroup/v1",
        }
    )
    private = (program("unshare"), "--net", "--uts", "--pid", "--fork", "--mount-proc")
    return project.call(
        *private, "sh", "-ec", START + script, env={"SLURM_CONF": folder / "slurm.conf"}
    )
