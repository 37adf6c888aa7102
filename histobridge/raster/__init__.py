"""Pixel grids, tiles, and the two directions between polygons and pixels."""
