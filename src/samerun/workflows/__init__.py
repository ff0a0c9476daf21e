"""One function per question that a user asks. Each returns a result and prints nothing."""
