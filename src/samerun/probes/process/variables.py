"""A process's environment variables."""

import os


def initial_variables(pid: int | None = None) -> dict[str, str] | None:
    """The variables that a process was started with, whatever it set since; None without /proc."""
    try:
        with open(f"/proc/{pid or 'self'}/environ", "rb") as file:
            entries = os.fsdecode(file.read()).split("\0")
    except OSError:
        return None
    # Programs that rename themselves in `ps` overwrite this memory; little of it then parses.
    return dict(entry.partition("=")[::2] for entry in entries if "=" in entry[1:]) or None


def inherited_variables() -> dict[str, str]:
    """This process's variables, less the locale that Python gives itself at start (PEP 538)."""
    variables, initial = dict(os.environ), initial_variables()
    if initial is not None:
        variables.pop("LC_CTYPE", None)
        variables.update({name: initial[name] for name in initial.keys() & {"LC_CTYPE"}})
    return variables
