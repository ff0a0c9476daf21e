"""The process of `samerun run`, which starts the command and waits for it."""
