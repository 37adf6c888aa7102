"""Segmenting slides with a model."""
