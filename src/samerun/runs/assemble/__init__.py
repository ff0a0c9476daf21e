"""Builds an Attempt from the journals that its processes wrote. Start at `attempt.py`."""
