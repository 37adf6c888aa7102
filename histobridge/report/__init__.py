"""HTML reports on a folder of results."""
