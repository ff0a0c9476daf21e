"""What leaves the machine: `samerun pack`, `export` and `report`."""
