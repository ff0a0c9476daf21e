import pytest

from support.extent import IS_FULL
from support.project import SAMERUN


@pytest.fixture(params=["launched", "alone"])
def train(request, api):
    """The command that records `train.py`: under `samerun run`, or by its own `samerun.start`."""
    return (*[SAMERUN, "run", "--"] * (request.param == "launched"), "python", "train.py")


@pytest.fixture
def figure(request, record_property):
    """Gives the table of a full run a row: a fault, how often it struck, and what was seen."""
    way = getattr(request.node, "callspec", None) and request.node.callspec.params.get("train")
    suffix = {"launched": ", under `samerun run`", "alone": ", with `start` alone", None: ""}[way]
    return lambda fault, times, seen: record_property("figure", (fault + suffix, times, seen))


def pytest_terminal_summary(terminalreporter):
    if IS_FULL:
        terminalreporter.line("\n| Fault | Times | Seen |\n|---|---|---|")
        for report in terminalreporter.stats.get("passed", ()):
            for _, row in report.user_properties:
                terminalreporter.line("| {} | {:,} | {} |".format(*row))
