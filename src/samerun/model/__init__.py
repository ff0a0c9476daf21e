"""Setup, Result and Change as frozen dataclasses, and their one JSON codec. No I/O."""
