"""One file for each kind of Change."""
