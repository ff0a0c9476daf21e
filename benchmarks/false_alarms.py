"""Counts the files of public projects that samerun takes for holding a secret.

    python benchmarks/false_alarms.py FOLDER

FOLDER has a git clone of each project. A file is *withheld* if a run would not save it, were it an
untracked file or an input, and *refused* if `pack` would stop at it. Each such file is listed, to
be judged by reading it.
"""

import argparse
import time
from pathlib import Path

from samerun.probes import git
from samerun.redaction.redactor import Redactor
from samerun.scanning.scanner import SecretScanner


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    redactor, scanner = Redactor(), SecretScanner()
    print("| Project | Commit | Files | MB | Withheld | Refused | Seconds |\n" + "|---" * 7 + "|")
    alarms = []
    for clone in sorted(found.parent for found in parser.parse_args().folder.glob("*/.git")):
        paths = [clone / name for name in git.tracked_files(str(clone))[0]]
        files = [path for path in paths if path.is_file() and not path.is_symlink()]
        withheld, refused, size_bytes, began = [], [], 0, time.perf_counter()
        for path in files:
            content, name = path.read_bytes(), str(path.relative_to(clone.parent))
            size_bytes += len(content)
            if redactor.is_credential_file(name) or redactor.content(content, name) != content:
                withheld.append(name)
            if scanner.finds_in_file(content, name):
                refused.append(name)
        print(
            f"| {clone.name} | {git.log(str(clone), '-1')[0][0][:7]} | {len(files):,} "
            f"| {size_bytes / 1e6:.1f} | {len(withheld)} | {len(refused)} "
            f"| {time.perf_counter() - began:.1f} |"
        )
        alarms += [f"withheld: {name}" for name in withheld]
        alarms += [f"refused: {name}" for name in refused]
    print("", *alarms, sep="\n")


if __name__ == "__main__":
    main()
