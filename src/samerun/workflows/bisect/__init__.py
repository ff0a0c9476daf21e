"""`samerun bisect`. Start at `bisect.py`."""
