"""Metrics: their names, their curves, and how they are read from printed output."""
