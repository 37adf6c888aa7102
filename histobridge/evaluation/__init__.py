"""Pixel and object metrics."""
