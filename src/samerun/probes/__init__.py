"""Read-only looks at the world. A probe returns a value or raises; its caller notes the gap."""
