"""The suite file that users write: where it is, what it may hold, and its mistakes."""
