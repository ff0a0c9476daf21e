"""A stand-in for the NVIDIA driver: a real library with NVML's interface, and two GPUs."""

import subprocess

from support.environments import program
from support.project import Folder

FAKE_NVML = """
    #include <stdio.h>
    #include <stdlib.h>
    #include <unistd.h>
    typedef unsigned u;
    int nvmlInit_v2(void) { if (getenv("FAKE_HANG")) sleep(600); return getenv("FAKE_SICK") ? 9 : 0; }
    int nvmlSystemGetDriverVersion(char *s, u n) { snprintf(s, n, "%s", getenv("FAKE_DRIVER")); return 0; }
    int nvmlSystemGetCudaDriverVersion(int *v) { *v = 12040; return 0; }
    int nvmlDeviceGetCount_v2(u *n) { *n = 2; return 0; }
    int nvmlDeviceGetHandleByIndex_v2(u i, long *d) { *d = 0x700000000000 + i; return 0; }
    int nvmlDeviceGetName(long d, char *s, u n) { snprintf(s, n, "Fake H100"); return 0; }
    int nvmlDeviceGetUUID(long d, char *s, u n) { snprintf(s, n, "GPU-%lx", d); return 0; }
    int nvmlDeviceGetMemoryInfo(long d, unsigned long long *m) { m[0] = 80ULL << 30; m[2] = 1; return 0; }
    int nvmlDeviceGetCudaComputeCapability(long d, int *a, int *b) { *a = 9; *b = 0; return 0; }
    int nvmlDeviceGetMaxPcieLinkGeneration(long d, u *g) { *g = 5; return 0; }
    int nvmlDeviceGetMaxPcieLinkWidth(long d, u *w) { *w = 16; return 0; }
    int nvmlDeviceGetNvLinkState(long d, u link, u *on) { *on = link < 4; return link < 6 ? 0 : 3; }
"""


def install_fake_driver(project):
    driver = Folder(project.outside / "driver").write({"nvml.c": FAKE_NVML})
    build = [program("cc"), "-shared", "-fPIC", "-o", "libnvidia-ml.so.1", "nvml.c"]
    subprocess.run(build, cwd=driver.path, check=True)
    project.variables.update(LD_LIBRARY_PATH=driver.path, FAKE_DRIVER="550.54")
    return project
