"""Narrows a cause down to a release, a commit or a file. Start at `dispatch.py`."""
