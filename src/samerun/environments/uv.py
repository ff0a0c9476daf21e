"""Runs uv with the indexes that the user has set up, be it for uv or for pip."""

import configparser
import os
import re
import sys
import tempfile
from collections.abc import Collection, Mapping, Sequence

from uv import find_uv_bin

from ..probes.command import ProbeError, run_command
from ..probes.python.distribution import path_of_url

#: pip's settings, which uv does not read, with uv's variable for each and how that lists values.
_SETTINGS = {
    "index-url": ("UV_INDEX_URL", " "),
    "extra-index-url": ("UV_EXTRA_INDEX_URL", " "),
    "find-links": ("UV_FIND_LINKS", ","),
    "trusted-host": ("UV_INSECURE_HOST", " "),
    "cert": ("SSL_CERT_FILE", " "),
}
#: They would change which packages an environment gets.
_OVERRULING = ("UV_CONSTRAINT", "UV_OVERRIDE", "UV_VENV_SEED", "UV_PYTHON")
TIME_LIMIT_S = 3600
_COMPLAINT_WORDS = 120


def run_uv(arguments: Sequence[str], stdin: str = "", cwd: str | None = None) -> str:
    """What uv prints. By default it runs where no project's overrides can change a pin."""
    quiet = ["--quiet"] * (arguments[:2] != ["python", "find"])
    command, variables = _invocation([*arguments[:1], *quiet, *arguments[1:]], _OVERRULING)
    with tempfile.TemporaryDirectory() as empty:
        return run_command(
            command,
            cwd=cwd or empty,
            variables=variables,
            stdin=stdin.encode(),
            limit_s=TIME_LIMIT_S,
        ).decode()


def uv_messages(
    arguments: Sequence[str], cwd: str, own: Mapping[str, str], hidden: Collection[str]
) -> str:
    """What uv says on standard error, the only place where it tells the addresses that it chose."""
    command, variables = _invocation(arguments, (*_OVERRULING, *hidden))
    with tempfile.NamedTemporaryFile() as said:
        try:
            diverted = ["/bin/sh", "-c", 'exec "$@" 2>"$0"', said.name, *command]
            run_command(diverted, cwd=cwd, variables={**variables, **own}, limit_s=TIME_LIMIT_S)
        except ProbeError as error:
            words = re.sub(r"(?m)^Using .*", "", os.fsdecode(said.read())).split()
            raise ProbeError(" ".join(words[-_COMPLAINT_WORDS:]) or str(error)) from None
        return os.fsdecode(said.read())


def _invocation(
    arguments: Sequence[str], dropped: Collection[str]
) -> tuple[list[str], dict[str, str]]:
    settings = pip_settings({k: v for k, v in os.environ.items() if k not in dropped})
    variables = {**_as_uv_variables(settings), **os.environ}
    has_no_index = settings.get("no-index", "").lower() in ("1", "true", "yes", "on")
    offline = ["--no-index"] * (has_no_index and arguments[0] in ("pip", "sync"))
    command = [find_uv_bin(), "--color=never", *arguments, *offline]
    return command, {name: value for name, value in variables.items() if name not in dropped}


def index_variables() -> dict[str, str]:
    """Those that uv is given for pip's settings. An address among them may hold a password."""
    return _as_uv_variables(pip_settings(os.environ))


def pip_settings(variables: Mapping[str, str]) -> dict[str, str]:
    """From pip's files, in pip's order of precedence, and then its variables."""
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
    if "UV_EXTRA_INDEX_URL" in variables:  # pip looks in every index, and uv only in the first.
        variables["UV_INDEX_STRATEGY"] = "unsafe-first-match"
    return variables


def _absolute(value: str) -> str:
    return value if "://" in value else os.path.abspath(value)
