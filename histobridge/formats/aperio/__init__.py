"""Aperio ImageScope XML, and HALO's close relative of it."""
