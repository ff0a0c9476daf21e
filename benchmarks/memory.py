"""What recording adds to the peak memory of training on a CPU. It needs torch."""

import sys
from collections.abc import Iterator
from pathlib import Path

from measure import Row, cost, report, repository

LIMIT_MB = 64
MB_PER_MIB = 1.048576
#: Arguments: the kind of model, and its millions of parameters.
TRAINING = """
import math, sys, torch
from torch import nn

kind, size = sys.argv[1], float(sys.argv[2]) * 1e6
torch.set_num_threads(1)
if kind == "channels_last":
    width = round(math.sqrt(size / 2 / 9))
    model = nn.Sequential(*(nn.Conv2d(width, width, 3, padding=1) for _ in range(2)))
    model, batch = model.to(memory_format=torch.channels_last), torch.randn(1, width, 2, 2)
else:
    width = round(math.sqrt(size / 12))
    model = nn.Sequential(*(nn.Linear(width, width) for _ in range(12)))
    batch = torch.randn(4, width)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(8):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
if kind == "torch.save":
    torch.save(model.state_dict(), "../model.pt")
"""


def all_rows(scratch: Path) -> Iterator[Row]:
    folder = repository(scratch / "project", 0, {"train.py": TRAINING})
    for kind in ("Linear", "channels_last", "torch.save"):
        for millions in (10, 50, 200):
            command = [sys.executable, "train.py", kind, str(millions)]
            plain_mb = cost(command, folder).peak_mib * MB_PER_MIB
            recorded_mb = cost(["samerun", "run", "--", *command], folder).peak_mib * MB_PER_MIB
            what = f"Peak memory, `{kind}`, {millions} million parameters"
            yield Row(
                what, recorded_mb, f"a plain run + {LIMIT_MB} MB", plain_mb + LIMIT_MB, "MB", 1
            )


if __name__ == "__main__":
    report(all_rows)
