"""Which cached runs a comparison can reuse."""
