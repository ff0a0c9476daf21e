import os

from samerun.model.setup import Input, Output
from samerun.record.core.event_writer import make_began
from samerun.store.journal import JOURNAL, JournalFollower, JournalWriter, journal_line


def test_a_follower_gives_each_whole_event_once(tmp_path):
    first, second = (JournalWriter(str(tmp_path), make_began("helper"), print) for _ in range(2))
    follower = JournalFollower(str(tmp_path), [Output])
    assert follower.new_events() == []

    first.add(Output("/a"))
    second.add(Output("/b"))
    first.add(Input("/not-asked-for", 0))
    first.add(Output("/c"))
    assert follower.new_events() == [Output("/a"), Output("/b"), Output("/c")]

    line = journal_line(Output("/d"), 0.0)
    with open(os.path.join(second.folder, JOURNAL), "ab", buffering=0) as file:
        file.write(b"damaged\n" + line[:20])
        assert follower.new_events() == []
        file.write(line[20:])
    assert (follower.new_events(), follower.new_events()) == ([Output("/d")], [])
