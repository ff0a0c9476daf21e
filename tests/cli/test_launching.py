"""The usual command line of `samerun run` is read without click, and as click would read it."""

import sys

from hypothesis import given
from hypothesis import strategies as st

from samerun.cli.launching import options_if_plain
from samerun.cli.run import command

WORDS = st.sampled_from(["--name", "--tag", "--group", "--", "--help", "--scrape", "a", "b", ""])
LABELS = st.lists(st.tuples(st.sampled_from(["--name", "--tag", "--group"]), WORDS))


@given(LABELS, st.lists(WORDS, max_size=2), st.lists(WORDS, min_size=1))
def test_what_is_read_without_click_is_what_click_reads(labels, others, rest):
    words = [*(word for label in labels for word in label), *others, "--", *rest]
    options = options_if_plain(words)
    assert options or others
    if options:
        read = command.make_context("run", words).params
        labels = options.name, options.tags, options.group, options.command
        assert labels == (read["name"], read["tags"], read["group"], read["words"])


def test_neither_process_of_a_plain_run_imports_what_it_does_not_need(project):
    project.write({"train.py": ""})
    timed = "-X", "importtime"
    run = "-m", "samerun", "run", "--name", "a", "--", "python", *timed, "train.py"
    lines = project.call(sys.executable, *timed, *run).stderr.splitlines()
    imported = {line.rpartition(" ")[2] for line in lines}
    assert {"samerun.record.session.attempt", "_samerun.record.session.session"} <= imported
    assert imported.isdisjoint({"click", "_samerun.record.session.attempt"})
