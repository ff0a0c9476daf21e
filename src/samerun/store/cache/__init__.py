"""What can be worked out or built again, kept outside the store to save time."""
