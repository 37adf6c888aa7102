"""Synthetic archives, and what became of them."""

import csv
import zlib

import shapely

from histobridge import read_project
from tests.helpers import annotated_slide


def add_case(folder, name, *classes):
    """A slide of its own at `name`, and an XML with a square of 400 px² for each class."""
    objects = [(each, shapely.box(40 * n, 0, 40 * n + 20, 20)) for n, each in enumerate(classes)]
    return annotated_slide(folder / f"{name}.tif", *objects, seed=zlib.crc32(name.encode()))


def classes_by_slide(project):
    entries = read_project(project)
    found = {"/".join(e.slide_path.parts[-2:]): sorted(e.read().classes) for e in entries}
    assert len(found) == len(entries)
    return found


def table(folder):
    with (folder / "conversion.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def statuses(folder):
    return sorted(((r["source"] or r["slide"]).split("/")[-1], r["status"]) for r in table(folder))
