"""The one line that a record keeps of an exception."""

import pytest

from samerun.record.hooks.exit_status import ending_of

RULE = "-" * 75


@pytest.mark.parametrize(
    ("message", "summary"),
    [
        ("no such key\nTraceback (most recent call last):\nOSError", "no such key"),
        (f"\n{RULE}\ntrain.py FAILED\n{RULE}\nFailures:", "train.py FAILED"),
        (
            f"\n{RULE}\nException encountered\nTraceback (most recent call last)\n"
            "\x1b[31mKeyError\x1b[0m: 'lr'\n\x1b[0m\n",
            "KeyError: 'lr'",
        ),
        ("???", "???"),
    ],
)
def test_a_rule_is_no_summary(message, summary):
    assert ending_of(ValueError(message)).error == f"ValueError: {summary}"
