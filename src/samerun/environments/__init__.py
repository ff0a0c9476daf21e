"""Builds Python environments, with uv and conda."""
