"""`samerun floor`. Start at `floor.py`."""
