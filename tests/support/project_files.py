"""The readers of a project's own files and of a query, each as a function of any bytes."""

import contextlib

from samerun.analysis.changes.cosmetic import suspicion_of_edit
from samerun.analysis.changes.patches import cells_of
from samerun.analysis.syntax import parsed
from samerun.environments import index_files
from samerun.model.dotenv import format_dotenv, parse_dotenv
from samerun.model.errors import SamerunError
from samerun.record.files.shell_scripts import find_reads
from samerun.workflows.browse.keys import Keys
from samerun.workflows.browse.where import condition

SAMPLES = [
    b"export A='1 2'\nB=\"${A}/x\\n\" # A remark.\n",
    b"--extra-index-url https://me:${WORD}@index.invalid/simple\n-f wheels \\\n-r more.txt\n",
    b'[[tool.uv.index]]\nname = "own"\nurl = "../simple"\n[tool.uv.sources]\na = { index = "own" }\n',
    b'[[package]]\nname = "a"\nsource = { registry = "file:///wheels" }\n',
    b'cd "${1:-data}"; D=$(cat a.txt) && sort <b.txt | python t.py "$D"/*.csv >out <<END\nx\nEND\n',
    b'{"cells": [{"cell_type": "code", "source": ["%time\\n", "a = 1"]}]}',
    b'def f():\n    "Text."\n    print(sorted(os.listdir(x)))\n',
    b"created > 3 days ago",
    b"optim.lr <= 1e-3",
]


def read_project_file(content):
    """Every reader gets it, whichever kind of file it was meant to be."""
    text = content.decode("utf-8", "replace")
    format_dotenv(parse_dotenv(content))
    parsed(content)
    list(find_reads(text, "/nowhere", {}))
    for name in ("a.py", "a.json", "a.yaml"):
        suspicion_of_edit(name, "", text)
    (cells_of(text) or "").encode("utf-8", "surrogatepass")

    def read(path):
        return content if path.count("/") == 2 else None

    list(index_files.indexes_for_pip(["/nowhere/requirements.txt"], read))
    declared = list(index_files.indexes_in_settings("/nowhere", read))
    list(index_files.indexes_in_lock("/nowhere", read, declared))
    with contextlib.suppress(SamerunError):
        condition(text, Keys([]))
