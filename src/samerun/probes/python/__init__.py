"""A Python interpreter, and the packages that it has installed."""
