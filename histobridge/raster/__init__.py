"""Slides, masks and rasterised polygons, all read by window."""
