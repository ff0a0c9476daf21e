"""What a run logs: its config, its metrics and its printed output."""
