"""Real repositories, environments and terminals for the tests to work in."""
