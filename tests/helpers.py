"""Small slides, annotation files and models for tests."""

import os
import sys
from pathlib import Path

import numpy as np
import shapely
import tifffile

from histobridge import Annotations, write_annotations
from histobridge.formats.qupath.project_writer import NewEntries
from histobridge.raster.grid import Grid, mosaic

GLASS, TISSUE, RED, BLUE = (240, 240, 240), (200, 140, 190), (230, 20, 20), (20, 20, 230)
ODD_STEMS = {"long": "n" * 230}
if sys.platform == "linux":  # the others refuse a name that is not Unicode
    ODD_STEMS["latin-1"] = os.fsdecode("Müller".encode("latin-1"))


class ArrayRaster:
    """An array in memory as a raster. It is zero beyond its edges."""

    def __init__(self, pixels, grid=None):
        self.pixels = pixels
        self.grid = grid or Grid(pixels.shape[1], pixels.shape[0])

    def read(self, window):
        fill = np.zeros(self.pixels.shape[2:], self.pixels.dtype)
        return mosaic(window, [(self.grid.window, self.pixels)], fill)


def write_slide(path, pixels, mpp=1.0, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if mpp:
        options |= {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "centimeter"}
    options = {"tile": (128, 128), "compression": "zlib", "photometric": "rgb", **options}
    tifffile.imwrite(path, pixels, **options)
    return path


def disc(x, y, radius):
    return shapely.Point(x, y).buffer(radius, quad_segs=32)


def inside(geometry, width, height, downsample=1):
    """The pixel-centre rule, straight from GEOS."""
    y, x = (np.mgrid[:height, :width] + 0.5) * downsample
    return shapely.contains_xy(geometry, x, y)


def painted(width, height, *shapes, ground=GLASS):
    pixels = np.full((height, width, 3), ground, np.uint8)
    for geometry, color in shapes:
        pixels[inside(geometry, width, height)] = color
    return pixels


def annotate(path, *objects, **columns):
    """Write (class, geometry) pairs as XML or GeoJSON."""
    classes, geometries = zip(*objects, strict=True)
    write_annotations(Annotations.of(geometries, classes=list(classes), **columns), path)
    return path


def annotated_slide(path, *objects, seed=0, mpp=1.0):
    """All tissue, and different for each seed."""
    pixels = np.random.default_rng(seed).integers(90, 160, (200, 300, 3), np.uint8)
    write_slide(path, pixels, mpp)
    if objects:
        annotate(path.with_suffix(".xml"), *objects)
    return path


def one_line_error(outcome, *words, status=1):
    errors = [line for line in outcome.err.splitlines() if line.startswith("error: ")]
    assert outcome.status == status, outcome
    assert len(errors) == 1 and "Traceback" not in outcome.err, outcome.err
    assert all(str(word) in errors[0] for word in words), errors[0]


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write_color_model(folder, classes=("Red", "Blue"), **settings):
    """A model whose answer is known: red pixels are the first class and blue ones the second."""
    import torch

    from histobridge.models.card import Architecture, ModelCard, NetworkCard
    from histobridge.models.folder import CARD, save_network
    from histobridge.support.records import write_record

    network = torch.nn.Conv2d(3, 3, 1)
    with torch.no_grad():
        network.weight[..., 0, 0] = 10 * torch.tensor([[0, 0, 0], [1, -1, -1], [-1, -1, 1]])
        network.bias[:] = torch.tensor([2, 0, 0])
    folder.mkdir()
    card = NetworkCard(architecture=Architecture(), outputs=3, margin=8)
    save_network(network, card, folder, "model")
    colors = dict(zip(classes, (RED, BLUE), strict=True))
    settings = {"mpp": 1.0, "networks": {"model": card}, **settings}
    write_record(folder / CARD, ModelCard(classes=list(classes), colors=colors, **settings))
    return folder


def write_project(folder, images):
    """A QuPath project of (slide, annotations) pairs."""
    with NewEntries(Path(folder) / "project.qpproj", None) as entries:
        for slide, annotations in images:
            entries.add(slide, annotations)
        entries.commit()
    return Path(folder) / "project.qpproj"
