"""`samerun ranks`."""
