"""What profilers print. Their times are named after the code that took them, such as `loss`."""

import re

#: Text that the heading of a profile must contain.
PROFILE_HINTS = ("profil", "timing", "timers", "time (")
#: It is put before the name of a time, which then suggests a measurement.
PROFILE_SECTION = "profile/"

_TIME = r"[a-z][\w/.-]* ?[:=] ?\d+\.\d+"
_TIMES = rf"{_TIME}(?:(?P<between>, | \| | ){_TIME}(?:(?P=between){_TIME})*)?"
_TITLE = r"(?<![a-z])(?:profil(?:e|er|ing)|timings?|timers|time \(m?s\))(?![a-z])[a-z ]{0,20}"
_HEADING = re.compile(rf"(?i){_TITLE}:\s*$")
_LINE_OF_TIMES = re.compile(rf"(?i)\s*{_TIMES}\s*")
_TITLED_TIMES = re.compile(rf"(?i){_TITLE}[:|] {_TIMES}\s*$")
#: In the table of `torch.profiler`, a share and a time follow each other twice.
_TORCH_PROFILER_ROW = re.compile(r"\d% +[\d.]+[mu]?s +[\d.]+%? +[\d.]+[mu]?s ")


def is_profile_heading(line: str) -> bool:
    """Whether the lines that follow may be times, as after `Learner profile tree view:`."""
    return _HEADING.search(line) is not None


def is_line_of_times(line: str) -> bool:
    """Whether a line has nothing but names and decimals, as those under such a heading do."""
    return _LINE_OF_TIMES.fullmatch(line) is not None


def start_of_times(line: str) -> int:
    """Where a title such as `Timing:` begins that only times follow, or else the line's end."""
    return found.start() if (found := _TITLED_TIMES.search(line)) else len(line)


def is_torch_profiler_row(line: str) -> bool:
    return _TORCH_PROFILER_ROW.search(line) is not None
