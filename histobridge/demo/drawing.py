"""Brushes for synthetic slides."""

from pathlib import Path

import cv2
import numpy as np
import shapely
import shapely.affinity
import tifffile

from histobridge.annotations import Annotations, Color
from histobridge.formats import write_annotations
from histobridge.support.arrays import Array
from histobridge.support.files import atomic_output

GLASS = (243, 242, 245)


def blob(
    centre: tuple[float, float],
    radii: tuple[float, float],
    rng: np.random.Generator,
    wobble: float,
    angle: float,
) -> shapely.Polygon:
    turn = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    reach = 1 + sum(
        wobble * rng.normal() * np.sin(k * turn + rng.uniform(0, 7)) * 2 / k for k in (3, 4, 5)
    )
    points = np.column_stack([np.cos(turn), np.sin(turn)]) * radii * np.reshape(reach, (-1, 1))
    return shapely.affinity.rotate(
        shapely.Polygon(points + centre), angle, centre, use_radians=True
    )


def fill(image: Array, shape: shapely.Geometry, color: Color) -> None:
    for part in [] if shape.is_empty else shapely.get_parts(shape):
        points = ((shapely.get_coordinates(part.exterior) - 0.5) * 8).round().astype(np.int32)
        cv2.fillPoly(image, [points], color, cv2.LINE_AA, 3)


def scatter(shape: shapely.Geometry, per_pixel: float, rng: np.random.Generator) -> list[list[int]]:
    points = rng.uniform(
        shape.bounds[:2], shape.bounds[2:], (int(shape.envelope.area * per_pixel), 2)
    )
    return points[shapely.contains_xy(shape, points)].astype(int).tolist()


def dots(
    image: Array,
    shape: shapely.Geometry,
    per_pixel: float,
    radius: int,
    color: Color,
    rng: np.random.Generator,
) -> None:
    for centre in scatter(shape, per_pixel, rng):
        cv2.circle(image, centre, radius, color, -1, cv2.LINE_AA)


def _scanned(image: Array, rng: np.random.Generator) -> Array:
    """Each slide gets its own stain strength, some blur and some noise."""
    strength = rng.uniform(0.8, 1.2) * rng.uniform(0.95, 1.05, 3)
    table = GLASS * (np.arange(256)[:, None] / GLASS) ** strength
    stained = cv2.LUT(
        cv2.GaussianBlur(image, (3, 3), 0.7), table.clip(0, 255).astype(np.uint8)[None]
    )
    return cv2.subtract(stained, rng.integers(0, 7, image.shape, np.uint8))


def save_slide(
    path: Path, image: Array, annotations: Annotations, rng: np.random.Generator
) -> None:
    """Write a pyramidal TIFF at the annotations' pixel size, and their XML beside it."""
    image, mpp = _scanned(image, rng), annotations.mpp or 1
    write_annotations(annotations, path.with_suffix(".xml"))
    with atomic_output(path) as partial, tifffile.TiffWriter(partial) as tiff:
        for factor in (1, 4):
            tiff.write(
                cv2.resize(image, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA),
                photometric="rgb",
                tile=(256, 256),
                compression="jpeg",
                compressionargs={"level": 88},
                resolution=(1e4 / mpp / factor,) * 2,
                resolutionunit="centimeter",
                subfiletype=int(factor > 1),
                metadata=None,
            )
