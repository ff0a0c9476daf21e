"""From a Setup to a recorded run of it, in a folder and an environment of its own."""
