"""Builds the folder in which a Trial runs. Start at `build.py`."""
