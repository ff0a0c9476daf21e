"""What a command's `uv run` asks to have installed."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence

from ..config.toml import load_toml
from ..model.named_tuple import NamedTuple
from .uv_options import OPTIONS_WITH_VALUE, SYNC_FLAGS, SYNC_OPTIONS

#: The options of `uv run` that add a requirement, and what `uv pip install` calls each.
_WITH_OPTIONS = {"--with": (), "-w": (), "--with-editable": ("-e",), "--with-requirements": ("-r",)}
#: A comma that separates two requirements, unlike those in `a[x,y]` and `a>1,<2`.
_BETWEEN_REQUIREMENTS = r",(?![^\[]*\])(?!\s*[<>=!~])"
#: A script's own requirements, as PEP 723 has them.
_INLINE = r"(?m)^# /// script\r?\n((?:#(?: .*)?\r?\n)+?)# ///\r?$"
_SCRIPT_FLAGS = ("--script", "-s")


class UvRun(NamedTuple):
    #: The folder that it is run in, within the project.
    cwd: str
    #: The options for `uv sync`, and the arguments for a `uv pip install` after it.
    sync: tuple[str, ...]
    added: tuple[str, ...]
    python: str | None
    uses_project: bool
    #: What each `uv run` runs, if that is a script; "" for anything else.
    scripts: tuple[str, ...] = ()
    #: It runs only scripts that list their own requirements.
    is_self_contained: bool = False


def parse_uv_run(command: Sequence[str], cwd: str) -> UvRun | None:
    """Returns None if the command has no `uv run`. Several in one shell command are merged."""
    options = list(_options(_words(command)))
    if not options:
        return None
    sync, added, python = list[str](), list[str](), None
    for name, value in dict.fromkeys(options):
        if name in _WITH_OPTIONS and value:
            several = filter(None, map(str.strip, re.split(_BETWEEN_REQUIREMENTS, value)))
            added += (word for one in several for word in (*_WITH_OPTIONS[name], one))
        elif name in SYNC_FLAGS or name in SYNC_OPTIONS:
            sync += filter(None, (name, value))
        elif name in ("--python", "-p"):
            python = value
    scripts = tuple(value or "" for name, value in options if name == "")
    uses_project = ("--no-project", None) not in options
    return UvRun(
        cwd=cwd,
        sync=tuple(sync),
        added=tuple(added),
        python=python,
        uses_project=uses_project,
        scripts=scripts if any(scripts) else (),
    )


def with_inline_requirements(uv_run: UvRun, read: Callable[[str], str]) -> UvRun:
    """Adds the requirements that the scripts list inline. `read` returns a script's text."""
    added, count = list(uv_run.added), 0
    for script in filter(None, uv_run.scripts):
        if found := re.search(_INLINE, read(script)):
            text = re.sub(r"(?m)^# ?", "", found[1])
            listed = load_toml(text.encode(), script).get("dependencies")
            added += map(str, listed if isinstance(listed, list) else ())
            count += 1
    return uv_run._replace(added=tuple(added), is_self_contained=0 < count == len(uv_run.scripts))


def without_extra_requirements(command: Sequence[str]) -> tuple[str, ...]:
    """Rewrites a command so that `uv run` makes no temporary environment of its own.

    The `--with` options are removed, and a script is run as `python SCRIPT`, so that uv ignores
    its inline requirements.
    """
    words = list(command)
    for name, value in _options(_words(command)):
        if name in _SCRIPT_FLAGS or (name == "" and value):
            words = _replaced(words, value or name, ("python", value) if value else ())
        if name not in _WITH_OPTIONS or value is None:
            continue
        if _is_shell_command(words):
            spelled = rf"""\s{name}(=|\s+)(["']?){re.escape(value)}\2(?!\S)"""
            words[-1] = re.sub(spelled, "", words[-1], count=1)
        elif f"{name}={value}" in words:
            words.remove(f"{name}={value}")
        else:
            del words[words.index(name) : words.index(name) + 2]
    return tuple(words)


def _replaced(words: list[str], old: str, new: tuple[str, ...]) -> list[str]:
    """Replaces the first `old` that follows a `uv run` and does not follow `python`."""
    if not _is_shell_command(words):
        place = words.index(old, words.index("run"))
        return [*words[:place], *new, *words[place + 1 :]]
    spelled = rf"""(\buv\s(?:[^;&|\n]|\\\n)*?)(?<!python)\s(["']?){re.escape(old)}\2(?![^\s;&|)])"""
    text = re.sub(spelled, lambda found: f"{found[1]} {shlex.join(new)}", words[-1], count=1)
    return [*words[:-1], text]


def _is_shell_command(command: Sequence[str]) -> bool:
    return len(command) > 2 and command[-2] == "-c" and command[0].endswith("sh")


def _words(command: Sequence[str]) -> list[str]:
    if _is_shell_command(command):
        lexer = shlex.shlex(command[-1].replace("\\\n", " "), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        try:
            return list(lexer)
        except ValueError:  # The shell will say what is wrong with it.
            return []
    return list(command)


def _options(words: list[str]) -> Iterator[tuple[str, str | None]]:
    """The options of each `uv run` with their values, from before and after the word `run`.

    That word counts as a flag. What is run comes last: its name is empty, and its value is the
    script's path, or None if it is no script.
    """
    valued = {*OPTIONS_WITH_VALUE, *_WITH_OPTIONS}
    for start in (n + 1 for n, word in enumerate(words) if os.path.basename(word) == "uv"):
        found: list[tuple[str, str | None]] = []
        rest = iter(words[start:])
        for word in rest:
            name, equals, value = word.partition("=")
            is_own = word == "run" and ("run", None) not in found
            if not is_own and (not word.startswith("-") or word in ("--", "-m", "--module")):
                script = next(rest, "") if word == "--" else word
                is_script = script.endswith(".py") or any(n in _SCRIPT_FLAGS for n, _ in found)
                found.append(("", script if is_script else None))
                break
            found.append((name, value if equals else next(rest, None) if name in valued else None))
        if ("run", None) in found:
            yield from found
