"""It behaves as `typing`'s does, whichever way its first instance comes to be."""

import copy
import pickle
import signal
import subprocess
import sys
import typing

import pytest

from samerun.model.named_tuple import NamedTuple


def define(base):
    class Point(base):
        """A point."""

        x: int
        count: int = 2  # As a method of tuples is named.
        label: "str | None" = None

        @property
        def twice(self):
            return 2 * self.x

    Point.__qualname__ = "Point"
    return Point


@pytest.mark.parametrize(
    "use",
    [
        lambda cls: (cls._fields, cls._field_defaults, cls.__doc__, typing.get_type_hints(cls)),
        lambda cls: (repr(cls(1)), cls(1).count, cls(1).twice, hash(cls(1))),
        lambda cls: cls(label="a", x=1)._asdict(),
        lambda cls: cls._make([1, 5, "a"])._replace(x=3),
        lambda cls: (cls(1).__match_args__, copy.deepcopy(cls(1))),
        lambda cls: hasattr(cls(1), "__dict__"),
    ],
)
def test_a_first_use_gives_what_typing_does(use):
    assert use(define(NamedTuple)) == use(define(typing.NamedTuple))


def test_a_pickle_can_hold_the_first_instance(monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "Point", define(NamedTuple), raising=False)
    pickled = pickle.dumps(sys.modules[__name__].Point(1, label="a"))
    monkeypatch.setattr(sys.modules[__name__], "Point", define(NamedTuple))
    assert pickle.loads(pickled).label == "a"


def test_a_missing_field_is_refused_the_first_time_too():
    with pytest.raises(TypeError, match="'x'"):
        define(NamedTuple)(count=1)


def test_an_unknown_field_is_not_replaced():
    with pytest.raises(TypeError, match="no field y"):
        define(NamedTuple)(1)._replace(y=2)


def test_a_first_instance_at_exit_leaves_python_to_die_of_ctrl_c():
    script = (
        "import atexit; from samerun.model.events import Ended\n"
        "atexit.register(Ended); raise KeyboardInterrupt"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert ended.returncode == -signal.SIGINT
