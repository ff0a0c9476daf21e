"""From a Setup to an environment that can run it."""
