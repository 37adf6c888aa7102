"""Time reading large annotation files, beside the usual ways of reading them in Python.

    python -m benchmarks.formats [--objects 100000]

Each reader runs in a fresh process, timed after its imports, and must end with the same number
of objects and the same total area. With paquo installed and PAQUO_QUPATH_DIR naming a QuPath,
the .qpdata file is the one that QuPath saves, and paquo is timed too (without Java's start-up).
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import shapely
from lxml import etree
from PIL import Image

from histobridge.annotations import Annotations
from histobridge.formats import read_annotations, write_annotations
from histobridge.formats.qupath.project_writer import NewEntries
from histobridge.slides.info import SlideInfo

VERTICES = 32
CROSSED_SHARE = 0.25  # of hand-drawn outlines in public ImageScope files
QPDATA = Path("data", "1", "data.qpdata")


def nuclei(count: int) -> Annotations:
    random = np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, VERTICES, endpoint=False)
    radii = random.uniform(9, 12, (count, VERTICES, 1))
    centres = random.uniform(20, 80_000, (count, 1, 2))
    rings = (centres + radii * np.column_stack([np.cos(angles), np.sin(angles)])).round(2)
    measurements = {name: random.random(count).round(4) for name in ("Area", "Circularity")}
    return Annotations.of(
        shapely.polygons(rings), classes="Nucleus", kinds="detection", measurements=measurements
    )


def write_inputs(folder: Path, count: int) -> None:
    objects = nuclei(count)
    Image.new("RGB", (8, 8)).save(folder / "image.png")
    with NewEntries(folder / "project.qpproj", None) as entries:
        entries.add(SlideInfo(folder / "image.png", 8, 8), objects)
        entries.commit()
    write_annotations(objects, folder / "objects.geojson")
    write_annotations(objects, folder / "valid.xml")
    # Swapping two neighbouring vertices makes the small loop that an overshooting pen leaves.
    tree = etree.parse(folder / "valid.xml")
    for vertices in list(tree.iter("Vertices"))[:: round(1 / CROSSED_SHARE)]:
        vertices.insert(1, vertices[2])
    tree.write(folder / "crossed.xml")


def save_in_qupath(folder: Path) -> None:
    """QuPath adds an id and cached statistics to each object, which makes the file larger."""
    from paquo.projects import QuPathProject

    entry = QuPathProject(folder / "project.qpproj").images[0].java_object
    data = entry.readImageData()
    for detection in data.getHierarchy().getDetectionObjects():
        detection.getROI().getArea()
    entry.saveImageData(data)


def with_histobridge(path: Path) -> Any:
    return read_annotations(path).geometries


def with_json(path: Path) -> Any:
    with path.open() as file:
        return [shapely.geometry.shape(each["geometry"]) for each in json.load(file)["features"]]


def with_lxml(path: Path) -> Any:
    return [
        [
            (float(vertex.get("X", "")), float(vertex.get("Y", "")))
            for vertex in region.iter("Vertex")
        ]
        for region in etree.parse(path).iter("Region")
    ]


def with_paquo(path: Path) -> Any:
    from paquo.projects import QuPathProject

    project = QuPathProject(path.parents[2] / "project.qpproj")
    return [detection.roi for detection in project.images[0].hierarchy.detections]


def timed(reader: Callable[[Path], Any], path: Path) -> tuple[float, int, float]:
    if reader is with_paquo:
        import paquo.projects  # noqa: F401
    start = time.perf_counter()
    objects = reader(path)
    seconds = time.perf_counter() - start
    geometries = shapely.polygons(np.array(objects)) if reader is with_lxml else objects
    return seconds, len(objects), float(shapely.area(geometries).sum())


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=100_000)
    count = parser.parse_args().objects
    with TemporaryDirectory() as name:
        folder = Path(name)
        in_new_process(write_inputs, folder, count)
        rows = [
            (QPDATA, with_json, "objects.geojson"),
            (Path("objects.geojson"), with_json, "objects.geojson"),
            (Path("valid.xml"), with_lxml, "valid.xml"),
            (Path("crossed.xml"), with_lxml, "crossed.xml"),
        ]
        if os.environ.get("PAQUO_QUPATH_DIR"):
            in_new_process(save_in_qupath, folder)
            rows.insert(0, (QPDATA, with_paquo, str(QPDATA)))
        print(f"{count:,} outlines of {VERTICES} vertices\n")
        print("| File | MB | histobridge | Other reader | Its time | Ratio |\n" + "|---" * 6 + "|")
        for ours, reader, theirs in rows:
            seconds, found, area = in_new_process(timed, with_histobridge, folder / ours)
            other, other_found, other_area = in_new_process(timed, reader, folder / theirs)
            if not (found == other_found == count and np.isclose(area, other_area, rtol=0.01)):
                raise SystemExit(f"{reader.__name__} disagrees about {ours}")
            label = reader.__name__.removeprefix("with_")
            print(
                f"| {ours.name} | {(folder / ours).stat().st_size / 1e6:.0f} | {seconds:.2f} s | "
                f"{label} | {other:.2f} s | {other / seconds:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
