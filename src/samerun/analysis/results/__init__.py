"""Whether two Results are the same. Start at `compare.py`, which has the rules."""
