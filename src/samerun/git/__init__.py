"""What the commands do with repositories: refs, checkouts and history."""
