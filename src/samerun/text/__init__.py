"""Plain text and Markdown. It needs only the standard library, so training code can use it."""
