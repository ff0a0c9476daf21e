"""The reference and the candidate: their sources, packages and data."""
