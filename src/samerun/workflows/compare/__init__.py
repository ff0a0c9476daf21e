"""Runs a project's suite on two refs and judges one against the other. It begins in `contest`."""
