"""The answers of commands as terminal text, JSON, Markdown or HTML. Nothing is decided here."""
