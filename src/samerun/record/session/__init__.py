"""The recording of one Python process, and how an attempt begins and ends."""
