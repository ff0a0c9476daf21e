"""Logs as many steps as its argument says, and prints the process's peak memory in MiB."""

import logging
import os
import random
import re
import sys

import samerun

with open(os.devnull, "w") as nowhere:
    logger = logging.getLogger("benchmark")
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.StreamHandler(nowhere))
    with samerun.start(sinks=[logger]) as run:
        steps = samerun.StepLogger(run, params=10**9, seq_len=1024, logger=logger)
        for step in range(int(sys.argv[1])):
            steps.train(step, loss=random.random(), samples=32, lr=1e-3, grad_norm=1.0)
# Not `ru_maxrss`, which starts at that of the process that this one was forked from.
with open("/proc/self/status") as status:
    print(int(re.search(r"VmHWM:\s*(\d+)", status.read())[1]) / 1024)
