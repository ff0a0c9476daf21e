"""The stores and packs that released versions wrote. `tests/fixtures/write` says what they hold."""

import subprocess
from pathlib import Path

FIXTURES = Path(__file__).parents[1] / "fixtures"


def unpack_store(version, folder, name="store"):
    folder.mkdir()
    subprocess.run(["tar", "-xzf", FIXTURES / version / f"{name}.tar.gz", "-C", folder], check=True)
    return folder
