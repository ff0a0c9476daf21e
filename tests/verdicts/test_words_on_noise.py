"""What a verdict says of noise must be true of the noise that was measured."""

import pytest

from samerun.model.result import Divergence, Judgement, Noise
from samerun.model.run import Ending
from samerun.render.terminal.changes import verdict_lines
from samerun.render.terminal.check import check_text
from samerun.workflows.check.check import Check


@pytest.mark.parametrize(
    ("finding", "is_allowed_for"), [("within", True), ("chance", False), ("unsettled", False)]
)
def test_check_promises_to_allow_only_for_what_counts_as_noise(finding, is_allowed_for):
    answer = Check(problem="it ended early", noise=Noise(finding, 3, 32, size=0.01))
    text = " ".join(map(str, check_text(answer, everything=False)))
    assert "apart by 0.01" in text
    assert ("allow for such noise" in text) == is_allowed_for


@pytest.mark.parametrize(
    ("part", "lead"),
    [("metrics", "loss diverged at step 3"), ("initial-weights", "Diverged: the initial weights")],
)
def test_initial_weights_lead_only_if_they_differ_by_more_than_noise(part, lead):
    divergence = Divergence("loss", 3, 1.0, 2.0, first="initial-weights")
    noise = Noise("beyond", 3, 32, ratio=50, step=3, part=part, metric="loss")
    judgement = Judgement("diverged", "value", divergence, noise=noise)
    assert verdict_lines(judgement, ("A", "B"), (Ending("finished"),) * 2)[0].startswith(lead)
