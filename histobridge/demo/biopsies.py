"""Synthetic kidney biopsies with exact annotations. They are drawings, not tissue."""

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

HEALTHY, SCLEROTIC = "Non-sclerotic", "Sclerotic"
COLORS = {HEALTHY: (0, 200, 0), SCLEROTIC: (255, 200, 0)}
MPP = 2.0
GLASS = (243, 242, 245)

_SECTION_PITCH, _HEIGHT = 1000, 2200
_STROMA, _MEMBRANE = (222, 170, 208), (176, 72, 150)
_TUBULE, _TUFT, _SCAR, _NUCLEUS = (216, 150, 198), (196, 112, 178), (190, 84, 160), (84, 52, 132)


def make_biopsy(
    path: Path, *, seed: int, sclerotic_share: float = 0.3, sections: int = 3, glomeruli: int = 26
) -> Annotations:
    """Write a pyramidal TIFF and its ImageScope XML. `glomeruli` is the number per section."""
    rng = np.random.default_rng(seed)
    image = np.full((_HEIGHT, _SECTION_PITCH * sections, 3), GLASS, np.uint8)
    outlines, classes = [], []
    for section in range(sections):
        core = blob(
            (_SECTION_PITCH * (section + 0.5), _HEIGHT / 2),
            (350, 1000),
            rng,
            0.04,
            rng.normal(0, 0.04),
        )
        is_scarred = rng.permutation(glomeruli) < round(sclerotic_share * glomeruli)
        placed = _place(core, is_scarred, rng)
        _draw_cortex(image, core, rng)
        for outline, scarred in zip(placed, is_scarred, strict=True):
            _draw_glomerulus(image, outline, bool(scarred), rng)
        outlines += placed
        classes += [SCLEROTIC if scarred else HEALTHY for scarred in is_scarred]
    annotations = Annotations.of(outlines, classes=classes, colors=COLORS, mpp=MPP)
    save_slide(path, image, annotations, rng)
    return annotations


def _place(
    core: shapely.Polygon, is_scarred: Array, rng: np.random.Generator
) -> list[shapely.Polygon]:
    """Glomeruli well apart, except that every eighth presses against the one before."""
    placed: list[shapely.Polygon] = []
    for _ in range(100_000):
        if len(placed) == len(is_scarred):
            return placed
        radius = rng.uniform(30, 42) if is_scarred[len(placed)] else rng.uniform(40, 55)
        centre = rng.uniform(core.bounds[:2], core.bounds[2:])
        touches = len(placed) % 8 == 7
        if touches:
            direction = rng.uniform(0, 2 * np.pi)
            gap = 0.94 * (radius + np.sqrt(placed[-1].area / np.pi))
            centre = np.add(
                placed[-1].centroid.coords[0],
                gap * np.array([np.cos(direction), np.sin(direction)]),
            )
        squash = rng.uniform(1, 1.12)
        outline = blob(
            tuple(centre), (radius * squash, radius / squash), rng, 0.015, rng.uniform(0, 3)
        )
        others = np.array(placed[:-1] if touches else placed, object)
        if core.contains(outline.buffer(8)) and not shapely.dwithin(outline, others, 16).any():
            placed.append(outline.difference(placed[-1]) if touches else outline)
    raise ValueError("too many glomeruli for one section")


def _draw_cortex(image: Array, core: shapely.Polygon, rng: np.random.Generator) -> None:
    fill(image, core, _STROMA)
    for centre in scatter(core.buffer(-20), 1 / 420, rng):
        axes, angle = rng.uniform((10, 9), (24, 13)), rng.uniform(0, 180)
        # A few tubules hold a cast, which looks like a small scar.
        lumen = _SCAR if rng.random() < 0.02 else GLASS
        for share, color in ((1, _MEMBRANE), (0.88, _TUBULE), (rng.uniform(0.2, 0.6), lumen)):
            size = (axes * share).astype(int).tolist()
            cv2.ellipse(image, centre, size, angle, 0, 360, color, -1, cv2.LINE_AA)
    dots(image, core, 1 / 110, 1, _NUCLEUS, rng)
    for centre in scatter(core.buffer(-60), 1 / 200_000, rng):  # arteries
        radius = int(rng.integers(25, 45))
        for inset in range(0, radius // 2, 3):
            cv2.circle(
                image, centre, radius - inset, _STROMA if inset % 2 else _MEMBRANE, -1, cv2.LINE_AA
            )
        cv2.circle(image, centre, radius // 2, GLASS, -1, cv2.LINE_AA)


def _draw_glomerulus(
    image: Array, outline: shapely.Polygon, scarred: bool, rng: np.random.Generator
) -> None:
    fill(image, outline, _MEMBRANE)
    fill(image, outline.buffer(-2), _SCAR if scarred else GLASS)
    tuft = outline.buffer(-rng.uniform(5, 8))
    if scarred:
        dots(image, tuft, 1 / 60, 3, _TUFT, rng)
        dots(image, tuft, 1 / 300, 1, _NUCLEUS, rng)
    else:
        fill(image, tuft, _TUFT)
        dots(image, tuft, 1 / 70, 2, GLASS, rng)
        dots(image, tuft, 1 / 40, 1, _NUCLEUS, rng)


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
