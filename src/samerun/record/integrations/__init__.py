"""Hooks in other libraries. Each is installed once the program has imported its library."""
