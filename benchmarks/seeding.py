"""Prints the CPU microseconds of a generator that seeds itself, and of a call that gives a seed."""

import random
import time
import timeit

for call in (random.Random, lambda: random.seed(1)):
    rounds = timeit.repeat(call, timer=time.process_time, number=2_000, repeat=15)
    print(min(rounds) / 2_000 * 1e6)
