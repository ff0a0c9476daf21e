"""Runs uv with the indexes that the user has set up, be it for uv or for pip."""

import configparser
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence

from uv import find_uv_bin

from ..probes.child import ask
from ..probes.distribution import path_of_url

#: pip's settings, which uv does not read, with uv's variable for each and how that lists values.
_SETTINGS = {
    "index-url": ("UV_INDEX_URL", " "),
    "extra-index-url": ("UV_EXTRA_INDEX_URL", " "),
    "find-links": ("UV_FIND_LINKS", ","),
    "trusted-host": ("UV_INSECURE_HOST", " "),
    "cert": ("SSL_CERT_FILE", " "),
}
_TIME_LIMIT_S = 600


def run_uv(arguments: Sequence[str], stdin: str) -> str:
    """What uv prints. It runs in an empty folder, where no project's overrides can change a pin."""
    settings = pip_settings(os.environ)
    variables = {**_as_uv_variables(settings), **os.environ}
    no_index = ["--no-index"] * (settings.get("no-index", "").lower() in ("1", "true", "yes", "on"))
    with tempfile.TemporaryDirectory() as folder:
        command = [find_uv_bin(), *arguments, *no_index, "--quiet", "--color=never"]
        return ask(
            command, cwd=folder, variables=variables, stdin=stdin.encode(), limit_s=_TIME_LIMIT_S
        ).decode()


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
