"""A folder of results: its record, exports, reviews, tables and report."""
