"""The suite file's keys, and what each may hold."""

import difflib
import posixpath
import re
import shlex
from collections.abc import Callable
from typing import Any, get_args

from ..analysis.metrics.scrape import parse_rule
from ..analysis.metrics.statistics import MAX_SEEDS
from ..model.errors import SamerunError
from ..model.resources import ExecutorSettings, Resources
from .suite import Criterion, Experiment, Suite, Summary
from .toml import Fields, Setting, load_toml

PYPROJECT_FILE = "pyproject.toml"

#: At the top, they are the defaults of `prepare` and of every experiment.
_SHARED_KEYS = (
    "seeds",
    "vary_seeds",
    "env",
    "data",
    "scrape",
    "timeout",
    "cpus",
    "threads",
    "gpus",
    "memory",
    "allow_network",
)
_KEYS = ("experiments", "install", "python", "prepare", "ignore", "executor", *_SHARED_KEYS)
_EXPERIMENT_KEYS = ("command", "metrics", "tags", "cwd", *_SHARED_KEYS)
_CLUSTERS = ("ray", "slurm")
_EXECUTOR_KEYS = ("address", "partition", "account", "retries", "jobs", *_CLUSTERS)
_PLACEHOLDERS = ("seed", "port", "cpus", "gpus")
_DEFAULTS = Experiment("", (), (), seeds=(0, 1, 2, 3, 4), resources=Resources(), threads=0)
_TOLERANCE = 0.01
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_BYTES = {f"{p}{end}": 1024**n for n, p in enumerate("kmgt", 1) for end in ("", "b", "ib")}
#: With these options, a step that fails is hidden neither by the next one nor by `| tee`.
SHELL = ("bash", "-eo", "pipefail", "-c")
#: A command that has any of these outside quotes needs a shell.
_SHELL_SYNTAX = re.compile(r"[|&;<>()$`*?\n#]|(?:^|\s)~|^\s*\w+=")
_METRIC = 'metrics.val_loss = { better = "lower" }'


def parse_suite(content: bytes, file_name: str) -> Suite | None:
    """None for a `pyproject.toml` that has no `[tool.samerun]`."""
    table, keys = load_toml(content, file_name), tuple[str, ...]()
    if is_shared := posixpath.basename(file_name).endswith(PYPROJECT_FILE):
        keys = ("tool", "samerun")
    if (inner := samerun_table(table)) is None and is_shared:
        return None
    top = Setting(table if inner is None else inner, file_name, keys).fields(
        _KEYS, "[tool.samerun]"
    )
    defaults = _with_shared_keys(top, _DEFAULTS)
    executor = top.get("executor", lambda setting: setting, Setting({}, file_name)).fields(
        _EXECUTOR_KEYS, "[executor]"
    )
    experiments = top.get("experiments", lambda s: s.entries("[experiments.tiny]"), {})
    return Suite(
        experiments=tuple(_experiment(name, one, defaults) for name, one in experiments.items()),
        install=top.get("install", _words, None),
        python=top.get("python", _python, None),
        prepare=top.get("prepare", lambda setting: _prepare(setting, defaults), None),
        ignore=top.get("ignore", Setting.texts, Suite._field_defaults["ignore"]),
        executor=_executor_settings(executor),
        executor_options={
            name: executor.get(name, _options, dict[str, Any]()) for name in _CLUSTERS
        },
    )


def samerun_table(pyproject: dict[str, Any]) -> Any:
    """The value of `[tool.samerun]`, or None."""
    tools = pyproject.get("tool")
    return tools.get("samerun") if isinstance(tools, dict) else None


def select_experiments(suite: Suite, wanted: tuple[str, ...]) -> tuple[Experiment, ...]:
    """The experiments with any of these names or tags; all, if none is given."""

    def labels(experiment: Experiment) -> list[str]:
        return [label.lower() for label in (experiment.name, *experiment.tags)]

    known = dict.fromkeys(label for one in suite.experiments for label in labels(one))
    for word in wanted:
        if word.lower() not in known:
            problem = f"--only {word}: no experiment has that name or tag"
            raise SamerunError(f"{problem}; there are {', '.join(known)}")
    chosen = {word.lower() for word in wanted} or known.keys()
    return tuple(one for one in suite.experiments if not chosen.isdisjoint(labels(one)))


def _experiment(name: str, setting: Setting, defaults: Experiment) -> Experiment:
    fields = setting.fields(_EXPERIMENT_KEYS, f"[experiments.{name}]")
    command = _command(fields.require("command", 'command = "python train.py --seed {seed}"'))
    metrics = fields.require("metrics", _METRIC)
    criteria = tuple(_criterion(*entry) for entry in metrics.entries(_METRIC).items())
    if not criteria:
        metrics.fail(f"is empty; add {_METRIC}")
    experiment = _with_shared_keys(fields, defaults)
    return experiment._replace(
        name=name,
        command=command,
        criteria=criteria,
        threads=experiment.threads
        or max(experiment.resources.cpus // (experiment.resources.gpus or 1), 1),
        tags=fields.get("tags", Setting.texts, ()),
        cwd=fields.get("cwd", _project_path, "."),
    )


def _prepare(setting: Setting, defaults: Experiment) -> Experiment:
    """`prepare` runs on the submitting host, so it does not ask for a Trial's resources."""
    resources = Resources(time_limit_s=defaults.resources.time_limit_s)
    return defaults._replace(
        name="prepare",
        command=_command(setting),
        resources=resources,
        threads=1,
        vary_seeds=False,
        says_gpus=defaults.says_gpus and not defaults.resources.gpus,
    )


def _with_shared_keys(fields: Fields, defaults: Experiment) -> Experiment:
    def count(least: int) -> Callable[[Setting], int]:
        return lambda setting: setting.integer(least, 100_000)

    resources = defaults.resources
    return defaults._replace(
        seeds=fields.get("seeds", _seeds, defaults.seeds),
        vary_seeds=fields.get("vary_seeds", _boolean, defaults.vary_seeds),
        variables={**defaults.variables, **fields.get("env", _variables, {})},
        data=(*defaults.data, *fields.get("data", _paths, ())),
        scrape=(*defaults.scrape, *fields.get("scrape", _rules, ())),
        allow_network=fields.get("allow_network", _boolean, defaults.allow_network),
        says_gpus=fields.get("gpus", lambda _: True, defaults.says_gpus),
        threads=fields.get("threads", count(1), defaults.threads),
        resources=Resources(
            cpus=fields.get("cpus", count(1), resources.cpus),
            gpus=fields.get("gpus", count(0), resources.gpus),
            memory_bytes=fields.get("memory", _memory, resources.memory_bytes),
            time_limit_s=fields.get("timeout", _duration, resources.time_limit_s),
        ),
    )


def _criterion(name: str, setting: Setting) -> Criterion:
    if isinstance(setting.value, dict) and any(isinstance(v, dict) for v in setting.value.values()):
        setting.fail(f'holds a table; quote a name with a dot, as in metrics."{name}.loss"')
    fields = setting.fields(Criterion._fields[1:], _METRIC)
    better = fields.require("better", 'better = "lower" or better = "higher"')
    implied: Summary | None = fields.get("tail", lambda _: "tail", None)
    return Criterion(
        metric=name,
        better=better.choice("lower", "higher"),
        tolerance=fields.get("tolerance", _tolerance, _TOLERANCE),
        summary=fields.get("summary", lambda s: s.choice(*get_args(Summary)), implied),
        tail=fields.get(
            "tail", lambda s: _points(s, zero=False), Criterion._field_defaults["tail"]
        ),
        warmup=fields.get("warmup", lambda s: _points(s, zero=True), None),
    )


def _tolerance(setting: Setting) -> float:
    example = 'a share of the reference\'s value, such as 0.01 or "1%"'
    return setting.quantity({"": 1, "%": 0.01}, example, zero=True)


def _points(setting: Setting, *, zero: bool) -> float:
    example = "a number of points, such as 20, or a share below 1, such as 0.1"
    amount = setting.quantity({"": 1, "%": 0.01}, example, zero=zero)
    if amount >= 1 and (type(setting.value) is not int):
        setting.refuse(f"use {example}")
    return amount


def _boolean(setting: Setting) -> bool:
    if not isinstance(setting.value, bool):
        setting.refuse("use true or false, without quotes")
    return setting.value


def _duration(setting: Setting) -> float:
    return setting.quantity(_SECONDS, 'a number of seconds, or text such as "90m" or "2h"')


def _memory(setting: Setting) -> int:
    return int(setting.quantity(_BYTES, 'a size with its unit, such as "16G"'))


def _seeds(setting: Setting) -> tuple[int, ...]:
    if not isinstance(setting.value, list) or not 0 < len(setting.value) <= MAX_SEEDS:
        setting.refuse(f"list from 1 to {MAX_SEEDS:,} seeds, such as [0, 1, 2, 3, 4]")
    seeds = tuple(item.integer(0) for item in setting.items())
    if len(set(seeds)) < len(seeds):
        setting.refuse("list each seed once")
    return seeds


def _python(setting: Setting) -> str:
    if not isinstance(setting.value, str) or not re.fullmatch(r"3\.\d+(\.\d+)?", setting.value):
        setting.refuse('use a version in quotes, such as "3.11"')
    return setting.value


def _words(setting: Setting) -> tuple[str, ...]:
    """A list as it is, or text as a shell would split it."""
    if isinstance(setting.value, list):
        return tuple(map(_value, setting.items()))
    if "\N{NO-BREAK SPACE}" in setting.text():  # It looks like a separator, and is none.
        setting.refuse("replace its no-break spaces with plain ones, or give a list of arguments")
    try:
        return tuple(shlex.split(setting.text()))
    except ValueError as error:
        setting.refuse(f"mend its quoting ({str(error).lower()})")


def _command(setting: Setting) -> tuple[str, ...]:
    if not (words := _words(setting)) or not words[0]:
        setting.refuse('use a command, such as "python train.py"')
    _check_placeholders(setting, " ".join(words))
    text = setting.value.strip() if isinstance(setting.value, str) else ""
    unquoted = re.sub(r"""'[^']*'|"[^"$`]*\"""", "''", text)
    return (*SHELL, text) if _SHELL_SYNTAX.search(unquoted) else words


def _check_placeholders(setting: Setting, text: str) -> None:
    for word in re.findall(r"(?<![$%])\{(\w+)\}", text):
        alike = difflib.get_close_matches(word.lower(), _PLACEHOLDERS, 1, 0.75)
        if alike and word not in _PLACEHOLDERS:
            setting.fail(f"holds {{{word}}}; did you mean {{{alike[0]}}}?")


def _value(setting: Setting) -> str:
    if type(setting.value) not in (str, int, float) or "\0" in str(setting.value):
        setting.refuse("use text, in quotes")
    return str(setting.value)


def _variables(setting: Setting) -> dict[str, str | None]:
    """A table, or a list of `NAME=VALUE` and of bare names."""
    found: dict[str, str | None]
    if isinstance(setting.value, dict):
        found = {name: _value(value) for name, value in setting.entries("").items()}
    else:
        parts = (text.partition("=") for text in setting.texts())
        found = {name: value if equals else None for name, equals, value in parts}
    for name, value in found.items():
        if not re.fullmatch(r"[^\s=\0]+", name):
            setting.fail(f'has the name {name!r}; use one such as env = {{ DEBUG = "1" }}')
        _check_placeholders(setting, value or "")
    return found


def _paths(setting: Setting) -> tuple[str, ...]:
    paths = tuple(posixpath.normpath(text.replace("\\", "/")) for text in setting.texts())
    if any(set(path.split("/")) <= {"", ".", ".."} for path in paths):
        setting.refuse("that holds the code too; name the data within it")
    return paths


def _project_path(setting: Setting) -> str:
    path = posixpath.normpath(setting.text().replace("\\", "/"))
    if path.split("/")[0] in ("", ".."):
        setting.refuse("use a folder within the project, by its path from the top")
    return path


def _rules(setting: Setting) -> tuple[str, ...]:
    rules = setting.texts()
    try:
        for rule in rules:
            parse_rule(rule)
    except SamerunError as error:
        setting.fail(f"has a bad rule: {str(error).removeprefix('--scrape ')}")
    return rules


def _executor_settings(fields: Fields) -> ExecutorSettings:
    return ExecutorSettings(
        address=fields.get("address", Setting.text, None),
        partition=fields.get("partition", Setting.text, None),
        account=fields.get("account", Setting.text, None),
        retries=fields.get("retries", lambda s: s.integer(0), ExecutorSettings().retries),
        jobs=fields.get("jobs", lambda s: s.integer(1), None),
    )


def _options(setting: Setting) -> dict[str, Any]:
    entries = setting.entries('slurm = { constraint = "h100" }')
    return {name: entry.value for name, entry in entries.items()}
