"""Large inputs for the speed and scale benchmarks. It runs as a process of its own.

usage: python -m benchmarks.inputs FUNCTION ARGUMENTS...
"""

import json
import sys
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import shapely
import tifffile

import histobridge

CELL, TILE = 4096, 256


def write_repeated(path, cell, width, height, mpp, levels=(1, 4, 16), codec="jpeg"):
    """A slide that shows one picture again and again. Each of its tiles is encoded once."""
    encode = {
        "jpeg": lambda tile: imagecodecs.jpeg8_encode(tile, 85),
        "jpeg2000": lambda tile: imagecodecs.jpeg2k_encode(tile, 35, codecformat="j2k"),
    }[codec]
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for by in levels:
            small = cv2.resize(cell, None, fx=1 / by, fy=1 / by, interpolation=cv2.INTER_AREA)
            rows = [
                [encode(tile.copy()) for tile in np.hsplit(row, small.shape[1] // TILE)]
                for row in np.vsplit(small, small.shape[0] // TILE)
            ]
            shape = (height // by, width // by, 3)
            tiff.write(
                (
                    rows[y % len(rows)][x % len(rows[0])]
                    for y in range(-(-shape[0] // TILE))
                    for x in range(-(-shape[1] // TILE))
                ),
                shape=shape,
                dtype="uint8",
                tile=(TILE, TILE),
                compression=codec,
                photometric="rgb",
                subfiletype=int(by > 1),
                resolution=(1e4 / mpp / by,) * 2,
                resolutionunit="centimeter",
                metadata=None,
            )


def mosaic(source, out, across, down, codec="jpeg", levels="1,4,16"):
    """Copies of a real slide at 1 µm per pixel, side by side."""
    pixels = tifffile.imread(source)
    cell = np.pad(pixels, [(0, -side % CELL) for side in pixels.shape[:2]] + [(0, 0)], "edge")
    size = cell.shape[1] * int(across), cell.shape[0] * int(down)
    write_repeated(out, cell, *size, 1, [int(by) for by in levels.split(",")], codec)


def discs(out, width, height, per_side, radius, as_holes=""):
    """A synthetic slide of red discs at 0.5 µm per pixel, with their 16-sided outlines as XML.

    There are `per_side` squared in each cell. `as_holes` makes them the holes of one red sheet.
    """
    width, height, per_side, radius = map(int, (width, height, per_side, radius))
    rng, pitch = np.random.default_rng(0), CELL / per_side
    centres = (np.dstack(np.mgrid[:per_side, :per_side]).reshape(-1, 1, 2) + 0.5) * pitch
    centres += rng.uniform(-1, 1, centres.shape) * (pitch / 2 - 1.3 * radius - 4)
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    lengths = radius * rng.uniform(0.8, 1.2, (len(centres), 1, 2))
    rings = (centres + lengths * np.column_stack([np.cos(angles), np.sin(angles)])).round(1)
    ground, color = [(200, 140, 190), (230, 20, 20)][:: -1 if as_holes else 1]
    cell = np.full((CELL, CELL, 3), ground, np.uint8)
    cv2.fillPoly(cell, ((rings - 0.5) * 16).astype(np.int32), color, shift=4)
    write_repeated(out, cell, width, height, 0.5)
    corners = np.dstack(np.mgrid[:width:CELL, :height:CELL]).reshape(-1, 1, 1, 2)
    rings = (corners + rings).reshape(-1, 16, 2)
    rings = shapely.linearrings(rings[(rings.max(axis=1) < (width - 8, height - 8)).all(axis=1)])
    sheet = shapely.box(0, 0, width, height).exterior
    outlines = [shapely.polygons(sheet, rings)] if as_holes else shapely.polygons(rings)
    drawn = histobridge.Annotations.of(outlines, classes="Red")
    histobridge.write_annotations(drawn, Path(out).with_suffix(".xml"))
    print(len(rings))


def nuclei(folder, out, count):
    """MoNuSeg's real outlines, image beside image, on a blank slide, until there are `count`."""
    images = [histobridge.read_annotations(path) for path in sorted(Path(folder).glob("*.xml"))]
    placed, columns = [], 20
    while sum(map(len, placed)) < int(count):
        row, column = divmod(len(placed), columns)
        drawn = images[len(placed) % len(images)]
        outlines = shapely.simplify(drawn.geometries[drawn.has_area], 0.25)
        moved = shapely.transform(
            outlines, lambda xy, at=(column, row): xy + np.multiply(at, 1024) + 12
        )
        placed.append(moved[shapely.get_type_id(moved) == shapely.GeometryType.POLYGON])
    drawn = histobridge.Annotations.of(np.concatenate(placed)[: int(count)], classes="Nucleus")
    histobridge.write_annotations(drawn, Path(out).with_suffix(".geojson"))
    blank = np.full((TILE, TILE, 3), 200, np.uint8)
    write_repeated(out, blank, columns * 1024, (row + 1) * 1024, 0.25, [1])


def red_model(folder):
    """A graph of one layer that finds red, so that the scale benchmark measures all the rest."""
    import torch

    network = torch.nn.Conv2d(3, 1, 1)
    network.weight.data[0, :, 0, 0], network.bias.data[0] = torch.tensor([0, -30.0, 0]), 9.4
    Path(folder).mkdir()
    options = {"input_names": ["x"], "dynamic_axes": {"x": {2: "h", 3: "w"}}, "dynamo": False}
    torch.onnx.export(network, torch.zeros(1, 3, 8, 8), Path(folder, "model.onnx"), **options)
    described = {"classes": ["Red"], "mpp": 2, "margin": 0, "stride": 1, "tile": 1024}
    Path(folder, "model.json").write_text(json.dumps(described))


def synthetic_study(home):
    """A study of four synthetic biopsies, and a fifth in `test`."""
    from histobridge.demo.biopsies import make_biopsy

    for seed, name in enumerate(["test/0", *(f"train/{number}" for number in range(4))]):
        make_biopsy(Path(home, f"{name}.tif"), seed=seed, sections=2)
    histobridge.import_xml(Path(home, "train"), Path(home, "study"))


def biopsies(source, out, copies):
    """A synthetic biopsy at 2 µm per pixel, repeated to fill that many cells across and down."""
    pixels = tifffile.imread(source)
    cell = np.pad(pixels, [(0, -side % CELL) for side in pixels.shape[:2]] + [(0, 0)], "symmetric")
    write_repeated(out, cell, CELL * int(copies), CELL * int(copies), 2, (1, 2, 16))


def torchscript(model, out):
    """The model's weights, for peers whose environments have no histobridge."""
    import torch

    network = histobridge.load_model(model).network
    torch.jit.trace(network, torch.zeros(1, 3, 656, 656), check_trace=False).save(out)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
