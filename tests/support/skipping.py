"""A pytest plugin with CI's two rules: a deadline for slow tests, and no other skip."""

import time

import pytest

TOO_LATE = pytest.mark.skip("it is slow, and the deadline has passed")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")
    parser.addoption(
        "--slow-until",
        type=int,
        metavar="TIME",
        help="begin no slow test after this time, in seconds since 1970",
    )


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    deadline = config.getoption("--slow-until")
    if deadline is None:
        return
    slow = [item for item in items if item.get_closest_marker("slow")]
    files = sorted({item.path for item in slow})
    # Each run begins with another file, so that a slow machine does not always miss the same tests.
    slow.sort(key=lambda item: (files.index(item.path) + deadline) % len(files))
    items[:] = [item for item in items if not item.get_closest_marker("slow")] + slow


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    deadline = item.config.getoption("--slow-until")
    if deadline is not None and item.get_closest_marker("slow") and time.time() > deadline:
        item.add_marker(TOO_LATE)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    too_late = TOO_LATE.mark in item.own_markers
    if report.skipped and item.config.getoption("--no-skips") and not too_late:
        report.outcome = "failed"
    return report
