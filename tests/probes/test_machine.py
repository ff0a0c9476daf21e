"""The GPU is faked, as a library with NVML's interface. All else is this machine."""

import os
import platform

from samerun.model.setup import Gpu
from samerun.probes.host import gpu
from support.environments import program
from support.project import Folder, gap_text


def test_the_machine_is_described_with_the_affinity_of_the_training_process(project):
    core = str(min(os.sched_getaffinity(0)))
    project.write({"train.py": ""})
    project.run(program("taskset"), "-c", core, "python", "train.py", env={"SLURM_JOB_ID": "42"})
    machine = project.show()["machine"]
    assert (machine["host"], machine["architecture"]) == (platform.node(), platform.machine())
    assert machine["libc"] == " ".join(platform.libc_ver())
    assert (machine["cpu_affinity"], machine["cpu_count"]) == (1, os.cpu_count())
    assert (machine["scheduler"], machine["job_id"]) == ("slurm", "42")
    assert machine["cpu_features"]
    assert machine["memory_bytes"] > 2**28


def test_gpus_are_described_and_a_new_driver_is_a_suspect(with_gpus):
    machine = with_gpus.record("")["machine"]
    assert machine["gpus"][1] == {
        "name": "Fake H100",
        "uuid": "GPU-700000000001",
        "memory_bytes": 80 * 2**30,
        "capability": "9.0",
        "pcie": "gen 5 x16",
        "nvlinks": 4,
    }
    assert (machine["gpu_driver"], machine["cuda_version"]) == ("550.54", "12.4")
    assert "NVLink" in machine["interconnect"]
    with_gpus.record(env={"FAKE_DRIVER": "560.35"})
    assert ("machine", "gpu_driver") in with_gpus.suspects()


def test_a_sick_driver_is_a_gap(with_gpus):
    shown = with_gpus.record("", env={"FAKE_SICK": "1"})
    assert (shown["status"], shown["machine"]["gpus"]) == ("finished", [])
    assert "error 9" in gap_text(shown)


def test_only_active_network_ports_count_as_interconnect(tmp_path):
    ports = {
        "a": ("4: ACTIVE", "InfiniBand"),
        "b": ("4: ACTIVE", "Ethernet"),
        "c": ("1: DOWN", "x"),
    }
    for adapter, (state, layer) in ports.items():
        Folder(tmp_path / adapter / "ports/1").write({"state": state, "link_layer": layer})
    assert gpu.interconnect((Gpu("L4"),), str(tmp_path)) == ("InfiniBand", "PCIe", "RoCE")


def test_another_accelerator_is_noticed(tmp_path):
    Folder(tmp_path).write({"dev/kfd": ""})
    assert "an AMD GPU" in gpu.other_accelerators(str(tmp_path))
