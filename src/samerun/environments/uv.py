"""Runs uv with the indexes that the user has set up, be it for uv or for pip."""

import configparser
import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Collection, Mapping, Sequence

from uv import find_uv_bin

from ..model.progress import Progress
from ..probes.command import run_command
from ..probes.python.distribution import path_of_url
from ..probes.system_files import read_text
from .uv_progress import following_uv

#: pip's settings, which uv does not read, with uv's variable for each and how that lists values.
_SETTINGS = {
    "index-url": ("UV_INDEX_URL", " "),
    "extra-index-url": ("UV_EXTRA_INDEX_URL", " "),
    "find-links": ("UV_FIND_LINKS", ","),
    "trusted-host": ("UV_INSECURE_HOST", " "),
    "cert": ("SSL_CERT_FILE", " "),
}
#: These variables would change which packages an environment gets, so uv does not see them.
_IGNORED_VARIABLES = ("UV_CONSTRAINT", "UV_OVERRIDE", "UV_VENV_SEED", "UV_PYTHON")
_TRUE = ("1", "true", "yes", "on")
#: pip takes the best release of all its indexes. By default uv asks only the first that has any.
BEST_MATCH = "unsafe-best-match"
#: A CUDA extension can take hours to compile.
TIME_LIMIT_S = 12 * 3600


def run_uv(
    arguments: Sequence[str],
    stdin: str = "",
    *,
    cwd: str | None = None,
    variables: Mapping[str, str] | None = None,
    exit_codes: tuple[int, ...] = (0,),
    progress: Progress | None = None,
) -> str:
    """Returns uv's standard output, or raises `ProbeError` with its error message.

    By default uv runs in an empty folder, where no project's settings apply, and its variables
    are `uv_variables()`. `progress` is told of its downloads and builds.
    """
    command = [find_uv_bin(), "--color=never", *arguments]
    # With --quiet, `python find` would not print its answer.
    if progress is None and arguments[:2] != ["python", "find"]:
        command.insert(1, "--quiet")
    has_no_index = pip_settings(os.environ).get("no-index", "").lower() in _TRUE
    is_asking = arguments[0] in ("pip", "sync", "export") and "uninstall" not in arguments[:2]
    if has_no_index and is_asking and "--no-index" not in arguments:
        command.append("--no-index")
    following = following_uv(progress) if progress else contextlib.nullcontext(subprocess.PIPE)
    with tempfile.TemporaryDirectory() as empty, following as stderr:
        return run_command(
            command,
            cwd=cwd or empty,
            variables=uv_variables() if variables is None else variables,
            stdin=stdin.encode(),
            exit_codes=exit_codes,
            limit_s=TIME_LIMIT_S,
            stderr=stderr,
        ).decode()


def uv_variables(hidden: Collection[str] = ()) -> dict[str, str]:
    """This process's variables and pip's settings, as uv takes them, less the `hidden` ones."""
    dropped = {*_IGNORED_VARIABLES, *hidden}
    visible = {name: value for name, value in os.environ.items() if name not in dropped}
    variables = {**_as_uv_variables(pip_settings(visible)), **visible}
    return {name: value for name, value in variables.items() if name not in dropped}


def index_variables() -> dict[str, str]:
    """The variables that give uv pip's settings. A URL among them may hold a password."""
    return _as_uv_variables(pip_settings(os.environ))


def pip_settings(variables: Mapping[str, str]) -> dict[str, str]:
    """pip's settings, from its config files and `PIP_*` variables, in its order of precedence."""
    user = variables.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    folders = [
        f"{folder}/pip" for folder in (variables.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    ]
    folders += (
        "/etc",
        os.path.expanduser("~/.pip"),
        f"{user}/pip",
        variables.get("VIRTUAL_ENV", sys.prefix),
    )
    chosen = variables.get("PIP_CONFIG_FILE", "")
    settings = {}
    for path in [] if chosen == os.devnull else [*(f"{f}/pip.conf" for f in folders), chosen]:
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read(path, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError):
            continue
        for section in filter(parser.has_section, ("global", "install")):
            settings.update({key.replace("_", "-"): value for key, value in parser.items(section)})
    for name, value in variables.items():
        if name.startswith("PIP_"):
            settings[name[4:].lower().replace("_", "-")] = value
    return settings


def _as_uv_variables(settings: Mapping[str, str]) -> dict[str, str]:
    variables = {}
    for key, (name, separator) in _SETTINGS.items():
        values = settings.get(key, "").split()
        if key != "trusted-host":  # pip passes over a folder that is not there, and uv stops.
            values = [
                _absolute(v)
                for v in values
                if "://" in (p := path_of_url(v) or v) or os.path.exists(p)
            ]
        if values:
            variables[name] = separator.join(values)
    if "UV_EXTRA_INDEX_URL" in variables and not has_index_strategy():
        variables["UV_INDEX_STRATEGY"] = BEST_MATCH
    return variables


def has_index_strategy(*folders: str) -> bool:
    """Whether the user has told uv how to choose among indexes, for all or in these folders."""
    user = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    paths = [f"{user}/uv/uv.toml", "/etc/uv/uv.toml", os.environ.get("UV_CONFIG_FILE", "")]
    paths += (f"{folder}/{name}" for folder in folders for name in ("uv.toml", "pyproject.toml"))
    is_set = any(re.search(r"(?m)^[^#\n]*\bindex-strategy\s*=", read_text(p, -1)) for p in paths)
    return is_set or "UV_INDEX_STRATEGY" in os.environ


def _absolute(value: str) -> str:
    return value if "://" in value else os.path.abspath(value)
