"""Saves and hashes sources, packages and data as they are on disk."""
