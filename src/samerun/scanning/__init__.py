"""Finds the secrets in all that is to leave the machine."""
