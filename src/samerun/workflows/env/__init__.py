"""`samerun env` and `samerun freeze`."""
