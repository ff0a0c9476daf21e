"""Metrics by themselves: their names, their curves, and how they are read from printed text."""
