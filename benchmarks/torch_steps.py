"""Prints the CPU seconds of 1,000 steps of about 20 ms under DDP, and those spent in the hooks.

Two runs differ by several percent on a shared machine, so the hooks are timed within one run: all
calls into the recorder, from the process group's creation to the closing of the record.
"""

import sys
import time

import torch
import torch.distributed as dist
from torch import nn

recorder = sys._samerun_interfaces[1]
watch, spent, depth = recorder._watch, 0.0, 0
report = watch.report


def timed(*arguments):
    global spent, depth
    began, depth = time.process_time(), depth + 1
    report(*arguments)
    depth -= 1
    spent += 0 if depth else time.process_time() - began


torch.optim.SGD([torch.zeros(1)])  # It imports much, which is no part of training.
watch.report = timed
torch.set_num_threads(1)
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
layer = nn.TransformerEncoderLayer(128, 4, 512, dropout=0, batch_first=True)
model = nn.parallel.DistributedDataParallel(nn.TransformerEncoder(layer, 4))
optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
batch = torch.randn(int(sys.argv[1]), 64, 128)
began = time.process_time()
for _ in range(1000):
    model(batch).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
total = time.process_time() - began
timed(lambda session: session.wind_up())
print(total, spent)
