"""How far tests go. `scripts/faults` and `scripts/installs` run in full what others only sample."""

import os
import random

IS_FULL = os.environ.get("TEST_EXTENT") == "full"


def share(cases, count):
    """All the cases in a full run; otherwise `count` of them, the same each time."""
    cases = list(cases)
    return cases if IS_FULL else random.Random(0).sample(cases, min(count, len(cases)))
