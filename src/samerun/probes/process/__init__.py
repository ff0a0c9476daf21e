"""A process: its rank, its job, its variables, and whether it is alive."""
