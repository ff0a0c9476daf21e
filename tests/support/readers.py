"""The readers of what others hand to samerun, each as a function of any bytes.

Each must answer or raise a `SamerunError`. Tests give them a seeded sample, and `scripts/fuzz`
searches for more.
"""

import contextlib
import functools
import io
import json
import random
import re
import shutil
import struct
import tempfile
from pathlib import Path

from samerun.analysis.metrics.final_numbers import final_numbers
from samerun.analysis.metrics.scrape import scrape
from samerun.cli.group import samerun
from samerun.config.suite_file import parse_suite
from samerun.model.errors import SamerunError
from samerun.model.manifest import hash_bytes
from samerun.record.native.log import FileLog
from samerun.redaction.redactor import Redactor
from samerun.store import catalog, operations, pack, rows
from samerun.store.store import Store
from support.fixtures import FIXTURES, unpack_store

SUITE = b"""
seeds = [0, 1]
install = ["-e", ".[train]"]
python = "3.11"
prepare = "python data/prepare.py"
ignore = ["*.md"]
env = ["A=1", "B"]
[executor]
partition = "gpu"
slurm = { constraint = "h100" }
retries = 1
jobs = 2
[experiments.tiny]
command = "python train.py --seed {seed} | tee 'a log'"
tags = ["quick"]
cwd = "src"
env = { DEBUG = 1 }
data = ["data"]
scrape = ["f1=F1 (\\\\S+)"]
timeout = "90m"
memory = "16G"
cpus = 2
gpus = 0
threads = 1
metrics.loss = { better = "lower", tolerance = "1%", summary = "tail", tail = 20, warmup = 0.1 }
"""
OUTPUT = (
    b"\x1b[32mEpoch [2/5]\x1b[0m step 1,000 val loss: 1e-3 acc 98/100 {'loss': tensor(0.5)}\r\n"
    b" 40%|#   | 20/50 [00:01<00:00, loss=0.9]\x1b[A\n"
    b'--api-key abcdef https://me:word@host/a?token=x "password": "q8Zr2LmX0vTb" Bearer\n'
)
NATIVE_LOG = b"".join(
    struct.pack("=qqqIc19s", 10**18 + number, 4, 10**18, 7, access, b"cat") + b"/data/a"
    for number, access in enumerate((b"r", b"u", b"t"))
)
ROWS = b'{"step":1,"time_ms":2,"values":{"a":-0.25,"b":1e-07}}\n'
TRACE = (
    b'{"format":1,"operations":[["aten.mm","forward","compute",["fc","Linear","a.py:1",7,null],'
    b'{"alpha":"1"},[["float32",[2],[1],"cpu","ab","fc.weight","parameter",[0],false]],[],true]],'
    b'"sketches":{"ab":""},"omitted":0}'
)
_NUMBERS = [0, -1, 1, 2, 2**31, 2**63, -(2**63), 10**400]
_ODD_VALUES = {
    bool: [True, False],
    int: _NUMBERS,
    float: [*_NUMBERS, 1e18, 1e308, -1e308, 5e-324, "NaN", "Infinity", float("nan")],
    str: [
        "",
        ".",
        "..",
        "/",
        "a",
        "=",
        "(",
        "\0",
        "/\0",
        "\ud800",
        "/\ud800",
        "\n",
        "[/]",
        "a" * 5000,
    ],
    list: [[], [""], [0], [[]]],
    dict: [{}, {"": ""}, {"\ud800\0": "\0"}, {"a": json.loads("[" * 600 + "]" * 600)}],
    type(None): ["", 0, [], {}],
}
_NUMERIC_KEYS = b"time created size bytes step rank pid code signal count".split()
_QUESTIONS = (
    "show A", "show A --json", "metrics A", "metrics A --json", "metrics A --csv", "logs A",
    "ranks A", "ranks A --json", "freeze A", "freeze A --format conda", "diff B A --all --patch",
    "diff A B --json", "diff A A", "report A B -o PAGE",
)  # fmt: skip


def read_suite(content):
    for name in ("samerun.toml", "pyproject.toml"):
        with contextlib.suppress(SamerunError):
            parse_suite(content, name)


def read_output(content):
    for series in scrape([content]).values():
        assert len(list(series)) == series.summary().count
    for numbers in final_numbers(content).values():
        assert all(isinstance(one.value, float) for one in numbers)
    Redactor().content(content, "train.py")
    Redactor().command(content.decode("utf-8", "surrogateescape").split())


def read_native_log(content):
    """It is read in two parts, as one that grows is. Returns the entries, or None if it is refused."""
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(SamerunError):
        log, entries = FileLog(folder), []
        for part in (content[: len(content) // 2], content):
            Path(folder, "host").write_bytes(part)
            entries += log.new_entries(is_final=part is content)
        return [(entry.access, entry.is_unchanged()) for entry in entries]
    return None


def read_rows(content):
    """The compiled reader must find what `json` does, if it finds anything."""
    batch = content * (1 + 8192 // (len(content) or 8192))
    with contextlib.suppress(*rows.BAD_ROW):
        if found := rows._parse_uniform(batch, False):
            expected = None
            with contextlib.suppress(*rows.BAD_ROW):
                expected = rows._parse_json(batch.splitlines(), False)
            assert _points(found) == _points(expected or ())


def _points(columns):
    return repr([(name, list(steps), list(values)) for name, (steps, values) in columns])


def read_trace(content):
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(SamerunError):
        Path(folder, operations.OPERATIONS).write_bytes(content)
        return operations.read_trace(folder)
    return None


class Packs:
    """It works in `folder`, which must hold the cache too."""

    def __init__(self, folder):
        self._path, self._unpacked = folder / "run.zip", folder / "cache/packs"
        stores = (
            unpack_store("0.1.0", folder / "store"),
            unpack_store("0.2.0", folder / "features", "features"),
        )
        self._runs = [
            (store, Path(run.folder))
            for store in stores
            for run in catalog.list_runs(Store(str(store)), [], trials=True)
        ]
        self.whole = (FIXTURES / "0.1.0/pack.zip").read_bytes()

    def read_zip(self, content):
        self._path.write_bytes(content)
        with contextlib.suppress(SamerunError):
            pack.open_pack(str(self._path))
        shutil.rmtree(self._unpacked, ignore_errors=True)

    def read_records(self, choices):
        """Ask all about a pack whose hashes are right, but some of whose values are odd."""
        chance = random.Random(choices)
        store, run = chance.choice(self._runs)
        paths = sorted(path for path in run.rglob("*") if path.is_file())
        files = {str(path.relative_to(store)): path.read_bytes() for path in paths}
        spoil = _spoiler(chance)
        for name in (name for name in files if name.endswith((".json", ".jsonl"))):
            lines = (spoil(line) for line in files[name].splitlines())
            files[name] = b"".join(line + b"\n" for line in lines)
        members = {}
        for path in sorted(store.glob("objects/*/*")):
            if (content := path.read_bytes()).startswith(b'{"format"'):
                content = spoil(content)
            old, new = (path.parent.name + path.name).encode(), hash_bytes(content)
            files = {name: text.replace(old, new.encode()) for name, text in files.items()}
            members[pack.object_member(new)] = [content]
        members |= {name: [text] for name, text in files.items() if pack.is_run_member(name)}
        pack.write_pack(str(self._path), run.name, members.items())
        runs = {"A": str(self._path), "B": str(run), "PAGE": str(self._path.with_suffix(".html"))}
        answered = sum(_ask([runs.get(w, w) for w in question.split()]) for question in _QUESTIONS)
        shutil.rmtree(self._unpacked, ignore_errors=True)
        return answered


def _spoiler(chance):
    """A few values in some lines, or else all the numbers under some keys."""
    if chance.random() < 0.5:
        return functools.partial(_spoiled, chance=chance, share=chance.choice([0.05, 0.2, 0.5]))
    number = json.dumps(chance.choice([*_NUMBERS[:2], 10**400, "NaN", 1e308])).encode()
    keys = b"|".join(chance.sample(_NUMERIC_KEYS, 4))
    return functools.partial(re.sub, rb'("\w*(?:%b)":)[\d.]+' % keys, rb"\g<1>" + number)


def _spoiled(line, chance, share):
    """Mostly a value keeps its type, since a line with a wrong one is skipped whole."""
    if chance.random() > share:
        return line
    holder = data = json.loads(line)
    while True:
        key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (holder[key] and isinstance(holder[key], dict | list)) or chance.random() < 0.3:
            break
        holder = holder[key]
    deed = chance.random()
    if deed < 0.1:
        del holder[key]
    else:
        kind = type(holder[key]) if deed < 0.9 else chance.choice(list(_ODD_VALUES))
        holder[key] = chance.choice(_ODD_VALUES[kind])
    return json.dumps(data, separators=(",", ":")).encode()


def _ask(arguments):
    """True for an answer, False for a clear error."""
    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", "replace") for _ in range(2)]
    with contextlib.redirect_stdout(streams[0]), contextlib.redirect_stderr(streams[1]):
        try:
            samerun.main(arguments, standalone_mode=False)
        except SamerunError:
            return False
        except SystemExit:
            pass
    return True
