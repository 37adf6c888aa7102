"""Outlines drawn over slide pixels, for people to look at."""

from collections.abc import Mapping

import cv2
import numpy as np
import shapely
import simplejpeg
from PIL import Image, ImageDraw, ImageFont

from histobridge.annotations import Annotations, Color
from histobridge.geometry import Geometries
from histobridge.raster.grid import Grid, Window
from histobridge.support.arrays import Array, batches

TISSUE_COLOR = (0, 105, 125)

_FRACTION_BITS = 3


def draw_outlines(
    image: Array, grid: Grid, window: Window, geometries: Geometries, color: Color, width: int = 1
) -> None:
    """Draw in place on the pixels of `window`. The geometries are in slide pixels."""
    for rows in batches(len(geometries)):
        rings = shapely.get_rings(shapely.get_parts(geometries[rows]))
        # OpenCV puts whole numbers at pixel centres.
        points = shapely.get_coordinates(rings) / grid.scale - np.add(window[:2], 0.5)
        points = (points * 2**_FRACTION_BITS).round().astype(np.int32)
        lines = np.split(points, np.cumsum(shapely.get_num_coordinates(rings)))[:-1]
        cv2.polylines(image, lines, True, color, width, cv2.LINE_AA, _FRACTION_BITS)


def draw_classes(
    image: Array, grid: Grid, window: Window, annotations: Annotations, width: int = 1
) -> None:
    for name in annotations.class_names:
        geometries = annotations.geometries[annotations.classes == name]
        draw_outlines(image, grid, window, geometries, annotations.color_of(name), width)


def with_legend(image: Array, entries: Mapping[str, Color]) -> Array:
    """The image above a white strip that names each colour."""
    line = 22
    strip = Image.new("RGB", (max(image.shape[1], 320), line * len(entries) + 8), "white")
    draw, font = ImageDraw.Draw(strip), ImageFont.load_default(15)
    for row, (name, color) in enumerate(entries.items()):
        draw.rectangle((8, line * row + 7, 24, line * row + 21), color, "black")
        draw.text((32, line * row + 5), name, "black", font)
    padding = ((0, 0), (0, strip.width - image.shape[1]), (0, 0))
    return np.vstack([np.pad(image, padding, constant_values=255), np.asarray(strip)])


def to_jpeg(image: Array, quality: int = 85) -> bytes:
    return simplejpeg.encode_jpeg(np.ascontiguousarray(image), quality, colorsubsampling="420")
