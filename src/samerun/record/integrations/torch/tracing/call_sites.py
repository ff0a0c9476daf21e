"""The module and the line that an operation belongs to.

Both are read from the stack. Module hooks would be simpler, but they change what `torch.compile`
compiles, and turn some of torch's fast paths off.
"""

import binascii
import bisect
import sys
from types import FrameType
from typing import Any

from .....model.named_tuple import NamedTuple
from .....probes.python.ipython import cell_lines
from ....files.callers import CallerFinder
from ....hooks.dispatcher import Dispatcher

_RECORDER = Dispatcher.dispatch.__code__
#: The sequence number of the nodes that add to `.grad`, which no forward operation made.
_ACCUMULATES = 2**64 - 1


class CallSite(NamedTuple):
    module: Any = None
    location: str | None = None
    #: The file's real path, and the line in it.
    line: tuple[str, int] | None = None
    library: str | None = None
    is_backward: bool = False
    #: It is `backward` that calls, to make the gradient of the loss.
    starts_backward: bool = False


class CallSites:
    def __init__(self, torch: Any, callers: CallerFinder) -> None:
        self._torch, self._callers = torch, callers
        self._module_call = torch.nn.Module._call_impl.__code__
        #: The sequence numbers of autograd's nodes, rising, and where each was made.
        self._nodes: list[int] = []
        self._made_at: list[CallSite] = []

    def current(self) -> CallSite | None:
        """None if it is samerun that calls, as for a fingerprint."""
        if (found := self._from_stack()) is None:
            return None
        site, outer = found
        if (node := self._torch._C._current_autograd_node()) is not None:
            site = self._in_backward(site, outer, node._sequence_nr())
        # An operation's node is made just before it is called.
        latest = self._torch.autograd._get_sequence_nr() - 1
        if not self._nodes or latest > self._nodes[-1]:
            self._nodes.append(latest)
            self._made_at.append(site)
        return site

    def _in_backward(self, site: CallSite, outer: CallSite, number: int) -> CallSite:
        """A hook, a custom function or a recomputation has its own stack. All else has none."""
        place = bisect.bisect(self._nodes, number) - 1
        forward = self._made_at[place] if place >= 0 and number != _ACCUMULATES else outer
        module = forward.module if site.module is None else site.module
        if not site.location:
            site = forward._replace(library=site.library or forward.library)
        return site._replace(module=module, is_backward=True, starts_backward=False)

    def _from_stack(self) -> tuple[CallSite, CallSite] | None:
        """What the stack says within autograd's engine, or without one, and outside it."""
        sites: list[CallSite] = []
        module = location = line = library = None
        starts_backward = False
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            code = frame.f_code
            if code is _RECORDER:
                return None
            if code is self._module_call:
                module = frame.f_locals["self"] if module is None else module
            elif code.co_name == "_engine_run_backward":
                sites.append(CallSite(module, location, line, library))
                module = location = line = library = None
            elif code.co_name == "_make_grads":
                starts_backward = bool(frame.f_back and frame.f_back.f_code.co_name == "backward")
            elif location is None:
                owner, name = self._callers.owner_of(code.co_filename)
                if owner == "user":
                    location, line = f"{name}:{frame.f_lineno}", (code.co_filename, frame.f_lineno)
                elif owner == "package" and not library and not name.startswith("torch/"):
                    library = f"{name}:{frame.f_lineno}"
            frame = frame.f_back
        sites.append(CallSite(module, location, line, library, starts_backward=starts_backward))
        return sites[0], sites[-1]


def line_hashes(lines: set[tuple[str, int]]) -> dict[tuple[str, int], int]:
    texts: dict[str, list[bytes]] = {}
    for path in {path for path, _ in lines}:
        try:
            with open(path, "rb") as file:
                texts[path] = file.read().splitlines()
        except OSError:
            texts[path] = cell_lines(path)
    return {
        (path, number): binascii.crc32(b"".join(texts[path][number - 1 : number]).strip())
        for path, number in lines
    }
