"""The paths that a failed Trial's own words name."""

import pytest

from samerun.model.setup import Setup
from samerun.trials.diagnosis import missing_paths


@pytest.mark.parametrize(
    "line",
    [
        "FileNotFoundError: [Errno 2] No such file or directory: 'data/a'",
        "FileNotFoundError: [Errno 2] No such file or directory: b'data/a'",
        "Error: 'Failed to open local file 'data/a'. Detail: No such file' while reading",
        "couldn't open 'data/a', it's not found",
        "cat: data/a: No such file or directory",
        "/project/data/a does not exist",
    ],
)
def test_the_path_is_found_among_other_quotation_marks(line):
    assert missing_paths(Setup(cwd="/project"), line) == ["/project/data/a"]
