"""From the runs of both sides to a verdict on each metric, and on the whole."""
