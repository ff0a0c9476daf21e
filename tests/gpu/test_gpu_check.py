"""The logic of `scripts/gpu-check`, on a CPU."""

import sys
import time

import pytest
from gpu.checks import probes_agree_with_nvidia_smi
from gpu.cost import cost_of, judged
from gpu.project import OWN_SAMERUN, CheckFailedError, NoVerdictError, Project

from support.environments import CHECKOUT, TESTS_OWN
from support.gpus import uuid_of


def test_each_kind_of_check_passes_on_a_cpu(project):
    project.activate(TESTS_OWN)
    command = (CHECKOUT / "scripts/gpu-check", "--device", "cpu", "--quick", "--minutes", "30")
    process = project.start(*command, env={"PYTHON": sys.executable})
    table, progress = process.communicate()
    results = [line.split(" | ")[1] for line in table.splitlines() if line.startswith("| ")]
    assert (process.returncode, results) == (0, ["Result"] + ["passed"] * 11), table + progress
    assert table.startswith("samerun ")


def test_a_probe_that_disagrees_with_nvidia_smi_fails(with_gpus, tmp_path):
    smi = with_gpus.outside / "driver/nvidia-smi"

    def check_against(memory_mib):
        project = Project(tmp_path / str(memory_mib), "cuda", OWN_SAMERUN, time.monotonic() + 600)
        project.variables.update(
            {name: str(with_gpus.variables[name]) for name in ("LD_LIBRARY_PATH", "FAKE_DRIVER")},
            PATH=f"{smi.parent}:{project.variables['PATH']}",
        )
        rows = (f"echo 'Fake H100, {uuid_of(n)}, 9.0, 550.54, {memory_mib}'" for n in (0, 1))
        smi.write_text("\n".join(("#!/bin/sh", *rows)))
        smi.chmod(0o755)
        return probes_agree_with_nvidia_smi(project)

    assert check_against(81920) == "2 × Fake H100"
    with pytest.raises(CheckFailedError, match="against 40960"):
        check_against(40960)


def test_a_command_that_fails_or_hangs_fails_its_check_and_the_rest_is_given_up(tmp_path):
    project = Project(tmp_path, "cpu", OWN_SAMERUN, time.monotonic() + 600)
    with pytest.raises(CheckFailedError, match=r"(?s)ended with code 4.*out of memory"):
        project.run("sh", "-c", "echo out of $0 >&2; exit 4", "memory")
    project.deadline = time.monotonic() + 1
    with pytest.raises(CheckFailedError, match="had not ended in time"):
        project.run("sleep", "600")
    with pytest.raises(NoVerdictError, match="no time was left"):
        project.run("true")


def test_the_cost_counts_rare_slow_blocks_and_noise_gives_no_verdict():
    plain = [0.5] * 40
    assert cost_of(plain, [0.6] + [0.5] * 39) == pytest.approx((0.005, 0))
    assert judged(0.005, 0, "note") == "note"
    with pytest.raises(CheckFailedError):
        judged(*cost_of(plain, [0.8] + [0.5] * 39), "")
    with pytest.raises(NoVerdictError, match="vary too much"):
        judged(*cost_of(plain, [0.45, 0.55] * 20), "")
