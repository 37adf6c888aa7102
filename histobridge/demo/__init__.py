"""A first run on synthetic slides."""
