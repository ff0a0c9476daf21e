"""What the preloaded library adds to opening a file, and to a run that is bound by its data loader.

It is given an interpreter with torch and OpenCV, and needs a C compiler.
"""

import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from measure import Row, report, repository
from samerun.record.native.library import find_library

ROUNDS = 9
#: So many in a folder are still logged one by one.
FOLDERS, FILES = 40, 250
OPENS = r"""
#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
int main(void) {
    for (int pass = 0; pass < 2; pass++) {
        char path[64];
        clock_t began = clock();
        for (int n = 0; n < FOLDERS * FILES; n++) {
            sprintf(path, "../data/%d/%d.jpg", n / FILES, n % FILES);
            close(open(path, O_RDONLY));
        }
        printf("%f\n", (clock() - began) * 1e6 / CLOCKS_PER_SEC / (FOLDERS * FILES));
    }
}
"""
MAKE_IMAGES = f"""
import cv2, numpy, os
image = cv2.resize(numpy.random.randint(0, 255, (32, 32, 3), "uint8"), (256, 256))
content = cv2.imencode(".jpg", image)[1].tobytes()
for folder in range({FOLDERS}):
    os.makedirs(f"../data/{{folder}}")
    for n in range({FILES}):
        open(f"../data/{{folder}}/{{n}}.jpg", "wb").write(content)
"""
LOADER = f"""
import resource, cv2, torch
class Images(torch.utils.data.Dataset):
    def __len__(self):
        return {FOLDERS * FILES}
    def __getitem__(self, n):
        return cv2.imread(f"../data/{{n % {FOLDERS}}}/{{n // {FOLDERS}}}.jpg")[::8, ::8].copy()
for batch in torch.utils.data.DataLoader(Images(), batch_size=50, num_workers=1):
    pass
print(1000 * sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))
"""


def numbers(command: list[str], project: Path, **variables: str) -> list[float]:
    printed = subprocess.check_output(command, cwd=project, env={**os.environ, **variables})
    return list(map(float, printed.split()))


def measure(scratch: Path) -> Iterator[Row]:
    python, project = sys.argv[1], repository(scratch / "project", 0, {"loader.py": LOADER})
    subprocess.run([python, "-c", MAKE_IMAGES], cwd=project, check=True)
    sizes = (f"-DFOLDERS={FOLDERS}", f"-DFILES={FILES}")
    subprocess.run(
        ["cc", "-O2", *sizes, "-xc", "-", "-o", scratch / "opens"], input=OPENS.encode(), check=True
    )
    preloaded = {"LD_PRELOAD": find_library(), "SAMERUN_FILE_LOG": str(scratch)}
    opens = [str(scratch / "opens")]
    rounds = [
        (numbers(opens, project), numbers(opens, project, **preloaded)) for _ in range(ROUNDS)
    ]
    for index, (what, limit_us) in enumerate((("a new path", 10), ("a repeated path", 1))):
        added = statistics.median(ours[index] - bare[index] for bare, ours in rounds)
        yield Row(f"Added to `open`, for {what}", added, "the limit", limit_us, "µs", 1)

    alone, recorded = [python, "loader.py"], ["samerun", "run", "--", python, "loader.py"]
    times = [(numbers(alone, project)[0], numbers(recorded, project)[0]) for _ in range(ROUNDS)]
    bare, ours = map(min, zip(*times, strict=True))
    yield Row("A loader of 10,000 JPEG files", ours, "the same, unrecorded", bare, "ms", 1.01)


report(measure)
