"""What `bisect` and `floor` are made of: Trials of states, judges of them, and ways to narrow."""
