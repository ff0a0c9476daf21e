"""The processes that build, run and supervise one Trial. Start at `main.py`."""
