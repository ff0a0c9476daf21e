"""Whether two Results are the same. Every command asks `judge.compare_results`."""
