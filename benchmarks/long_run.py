"""Logs as many steps as its argument says, and prints the process's peak memory in MiB."""

import logging
import os
import random
import resource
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
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
