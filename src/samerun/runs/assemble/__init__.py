"""Folds the journals of an attempt into its Setup. Start at `attempt.py`."""
