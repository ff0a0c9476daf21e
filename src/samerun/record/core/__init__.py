"""What the launcher and the recorders share: the event writer, and their ways to talk."""
