"""Runs one reader under atheris: `python -m support.fuzz READER FOLDER LIBFUZZER_OPTION...`."""

import os
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["samerun", "zipfile", "tomllib"]):
    from support import project_files, readers

    name, folder = sys.argv[1], Path(sys.argv[2])
    os.environ["SAMERUN_CACHE_DIR"] = str(folder / "cache")
    packs = readers.Packs(folder)
    packs.read_records(b"")  # The commands are imported only when they are first called.

read, *seeds = {
    "suite": (readers.read_suite, readers.SUITE),
    "output": (readers.read_output, readers.OUTPUT),
    "project": (project_files.read_project_file, *project_files.SAMPLES),
    "native": (readers.read_native_log, readers.NATIVE_LOG),
    "rows": (readers.read_rows, readers.ROWS, readers.ROWS * 2),
    "trace": (readers.read_trace, readers.TRACE),
    "zip": (packs.read_zip, packs.whole),
    "records": (packs.read_records, b"seed"),
}[name]
(folder / "corpus").mkdir()
for number, seed in enumerate(seeds):
    (folder / f"corpus/{number}").write_bytes(seed)
atheris.Setup(
    [sys.argv[0], *sys.argv[3:], str(folder / "corpus")], lambda data: read(data) and None
)
atheris.Fuzz()
