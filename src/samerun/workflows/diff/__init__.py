"""`samerun diff`. Start at `diff.py`."""
