"""Reads stored runs: their Setups, metrics, logs and Results. Start at `open.py`."""
