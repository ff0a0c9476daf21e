"""What a user could do about a Trial that failed."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence

from ..analysis.gpu_use import needed_gpus, seen_gpus
from ..analysis.results.crashes import crash_alike, has_crashed
from ..model.change import Change
from ..model.gap import Gap
from ..model.paths import absolute, is_within
from ..model.run import Attempt
from ..model.setup import Setup, canonical_name
from ..text.plural import plural

_SHOWN_LINES = 15
_DENIED = re.compile(r"(?im)^.*(?:permission denied|cannot be opened|unable to open).*$")
_NOT_FOUND = re.compile(r"(?im)^.*(?:no such file|not found|does not exist).*$")
_NO_NETWORK = re.compile(
    r"(?im)^.*(?:network is unreachable|could(?:n't| not) (?:resolve|connect|reach)|name resolution"
    r"|failed to connect|unable to resolve|connection refused|a trial from reaching"
    r"|OfflineModeIs|LocalEntryNotFound).*$"
)
#: stty's own message is in the user's language, and a script may hide it.
_NO_TERMINAL = re.compile(r"\bstty\b|_curses\.error|Inappropriate ioctl for device")
#: A quotation mark within a word is an apostrophe, or begins a quotation within a quotation.
_QUOTED = r"""(?<!\w)b?['"‘]([^'"’\n]+)['"’](?!\w)"""  # noqa: RUF001
_PATH = re.compile(rf"{_QUOTED}|(?<![\w.])(/[^\s:,]+)|: ([\w./-]+): ")
#: What torchrun says around the line that names the failed rank. It fills a screen.
_TORCHRUN_REPORT = re.compile(
    r"(?m)^.*\bSending process \d+ closing signal \w+\n"
    r"|^(.*\bfailed \(exitcode: -?\d+\) local_rank: .*)\nTraceback (?s:.*)ChildFailedError(?s:.*)"
)


def last_lines(tail: str) -> str:
    """Those that are likely to show why it failed."""
    return "\n".join(_TORCHRUN_REPORT.sub(r"\1", tail).splitlines()[-_SHOWN_LINES:])


def likely_fix(
    recorded: Attempt,
    tried: Attempt,
    tail: str,
    unrestored: Sequence[Change],
    exists: Callable[[str], bool],
) -> str:
    """`tail` is the end of what the Trial printed, with paths as the recorded run knew them."""
    return next(_fixes(recorded, tried, tail, [c for c in unrestored if c.suspect], exists))


def _fixes(
    recorded: Attempt,
    tried: Attempt,
    tail: str,
    unrestored: list[Change],
    exists: Callable[[str], bool],
) -> Iterator[str]:
    if has_crashed(recorded.ending) and crash_alike(recorded.ending, tried.ending):
        yield "none is needed to see the failure again: the run itself ended in the same way"
    for path in refusals(tried, tail)[:1]:
        yield f"it was kept from writing to {path}; --allow-write {shlex.quote(path)} lets it" + (
            ", and so replaces what is there" if exists(path) else ""
        )
    if refusal := refused_connection(tried, tail):
        yield f"{refusal}; --allow-network lets it, and so lets it change what the server holds"
    for change in unrestored:
        if change.kind in ("input", "file") and change.b is None:
            option = shlex.quote(f"{change.name}=PLACE")
            yield f"{change.name} is missing; put it back, or say where it is: --input {option}"
        if change.kind == "variable" and change.name in tail:
            yield f"{change.name} held a secret, which was not saved; set it, and try again"
    for name in re.findall(r"KeyError: '(\w+)'", tail):
        if name in recorded.setup.variables:
            yield f"{name} belonged to that terminal or job; give it with --env {name}=VALUE"
    for path in filter(exists, missing_paths(recorded.setup, tail)):
        if any(is_within(path, source.path) for source in recorded.setup.sources):
            yield f"{path} is not on record; --input {shlex.quote(path)} puts today's in its place"
    if "EOFError" in tail and not recorded.setup.stdin:
        yield "it reads standard input, of which only a file is on record; record it with `< FILE`"
    for module in re.findall(r"No module named '(\w+)", tail):
        known = any(
            canonical_name(p.name) == canonical_name(module) for p in recorded.setup.packages
        )
        yield f"add the package that has {module}: --with {module if known else 'NAME'}"
    if (needed := needed_gpus(recorded)) > (given := len(seen_gpus(tried.setup))):
        yield f"the run needs {needed} {plural(needed, 'GPU')}, and you have {given or 'none'} here"
    for address in tried.blocked_connections[-1:]:
        yield f"if it cannot do without {address}, --allow-network lets it connect"
    if unrestored:
        yield f"{unrestored[0].kind} {unrestored[0].name} is not as it was; begin there"
    yield "look into it in a folder that stays: --into DIR --no-run"


def missing_paths(setup: Setup, tail: str) -> list[str]:
    """Paths that it said were not there."""
    return _paths(_NOT_FOUND, tail, setup.cwd or "/")


def refusals(tried: Attempt, tail: str) -> list[str]:
    """Paths that it could not write to. Where the kernel refused, only its own words tell."""
    said = _paths(_DENIED, tail, tried.setup.cwd or "/")
    return list(dict.fromkeys((*tried.blocked_writes[::-1], *said)))


def complaint_about_network(tail: str) -> str | None:
    """The last such line. Of native code and of the hub's offline mode, only their words tell."""
    return next((line.strip()[:300] for line in reversed(_NO_NETWORK.findall(tail))), None)


def complains_about_terminal(tail: str) -> bool:
    return bool(_NO_TERMINAL.search(tail))


def refused_connection(tried: Attempt, tail: str) -> str | None:
    """The refusal that a Trial failed of. Many libraries try a server, and then do without it."""
    end = last_lines(tail)
    for address in reversed(tried.blocked_connections):
        host = re.sub(r":\d+$", "", address)
        if host in end or complaint_about_network(end):
            return f"it was kept from reaching {address}"
    said = complaint_about_network(end) if tried.is_offline else None
    return said and f'it was kept from the network, and said "{said}"'


def connection_gaps(tried: Attempt) -> Iterator[Gap]:
    for address in tried.blocked_connections:
        yield Gap("trial", f"connecting to {address}", "refused; --allow-network lets it")


def _paths(lines: re.Pattern[str], tail: str, cwd: str) -> list[str]:
    """The path that each such line names last, the last line's first."""
    named = (_PATH.findall(line) for line in reversed(lines.findall(tail)))
    return [absolute("".join(found[-1]), cwd) for found in named if found]
