"""Pure functions over the model: they read no file and print nothing."""
