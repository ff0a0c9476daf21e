"""`samerun ls` and `samerun show`."""
