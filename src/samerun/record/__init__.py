"""All that runs around and inside training. It imports only the standard library."""
