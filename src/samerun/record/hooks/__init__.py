"""The ways in which the recorder learns what a process does, without changing it."""
