"""A real Slurm for the length of one script."""

from support.clusters import cluster_command


def in_slurm(project, script):
    return project.call(*cluster_command("slurm"), "sh", "-ec", script)
