"""The one line that a record keeps of an exception."""

import pytest
import torch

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
        ("\x1b[31mno such game\x1b[0m\nSee the list.", "no such game"),
        ("???", "???"),
    ],
)
def test_a_rule_is_no_summary(message, summary):
    assert ending_of(ValueError(message)).error == f"ValueError: {summary}"


def fail(_):
    try:
        raise OSError("on the way")
    except OSError as error:
        raise KeyError("label") from error


def test_a_loaders_error_is_that_of_its_worker():
    with pytest.raises(KeyError) as raised:
        next(iter(torch.utils.data.DataLoader([0], num_workers=1, collate_fn=fail)))
    expected = "KeyError: in DataLoader worker process 0: KeyError: 'label'"
    assert ending_of(raised.value).error == expected


def test_a_spawned_process_has_its_own_error():
    with pytest.raises(torch.multiprocessing.ProcessRaisedException) as raised:
        torch.multiprocessing.start_processes(fail, start_method="fork")
    assert ending_of(raised.value).error == "ProcessRaisedException: Process 0: KeyError: 'label'"
