"""The two mask jobs in dlup. It runs in an environment of its own.

usage: with_dlup.py rasterize IN.geojson WIDTH HEIGHT OUT.tif [by-tile]
       with_dlup.py vectorize MASK.tif OUT.geojson
"""

import json
import sys
from pathlib import Path

import numpy as np
import tifffile

TILE = 1024


def rasterize(source, width, height, out, by_tile=""):
    """The mask in one piece, or tile by tile."""
    from dlup.annotations import SlideAnnotations

    drawn, shape = SlideAnnotations.from_geojson(source), (int(height), int(width))
    drawn.reindex_polygons({polygon.label: 1 for polygon in drawn.polygons})

    def read(x, y, size):
        region = drawn.read_region((x, y), 1, size)  # the mask is blank unless this stays alive
        return np.uint8(region.polygons.to_mask().numpy())

    pixels = (
        (
            read(x, y, (TILE, TILE))
            for y in range(0, shape[0], TILE)
            for x in range(0, shape[1], TILE)
        )
        if by_tile
        else read(0, 0, shape[::-1])
    )
    tifffile.imwrite(out, pixels, shape=shape, dtype="uint8", tile=(TILE, TILE), compression="zlib")


def vectorize(mask, out):
    from dlup.geometry.measure import find_contours

    # It gives row and column, counted from the centre of the first pixel.
    rings = (
        np.array(each.get_exterior())[:, ::-1] + 0.5
        for each in find_contours(tifffile.imread(mask), 0.5)
    )
    found = [
        {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring.tolist()]}}
        for ring in rings
    ]
    Path(out).write_text(json.dumps({"type": "FeatureCollection", "features": found}))


globals()[sys.argv[1]](*sys.argv[2:])
