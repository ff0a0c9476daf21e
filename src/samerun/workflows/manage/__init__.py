"""`samerun rm` and `samerun prune`."""
