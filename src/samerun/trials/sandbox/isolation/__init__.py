"""Keeps a Trial from changing the user's files, caches and servers."""
