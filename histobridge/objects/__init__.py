"""From traced regions to objects that a person can count and edit."""
