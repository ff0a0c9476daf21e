"""Follows what git says with `--progress`, as it fetches and checks out."""

import contextlib
import re

from ..model.progress import Progress
from ..probes.following import following_stderr

#: The stages that git counts on this side. What a server says of its own is not shown.
_STAGES = "Receiving objects|Unpacking objects|Resolving deltas|Updating files|Filtering content"
_COUNTED = re.compile(rf"(?m)^({_STAGES}): +\d+% \((\d+)/(\d+)\)")
_NO_ERROR = re.compile(r"(?m)^(?:.*: +\d+% \(\d+/\d+\)|remote: (?:Enumerating|Total) ).*")


def following_git(progress: Progress) -> contextlib.AbstractContextManager[int]:
    def report(said: str) -> None:
        for stage, done, total in _COUNTED.findall(said)[-1:]:
            progress.update(stage, int(done), int(total))

    return following_stderr(report, lambda said: _NO_ERROR.sub("", said))
