"""Results as text for a terminal, or as JSON. Nothing is decided here."""
