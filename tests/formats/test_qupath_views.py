"""Entries that show a slide turned, cropped, or through another reader."""

import json
from pathlib import Path

import numpy as np
import pytest
import shapely

from histobridge.annotations import Annotations
from histobridge.description import describe
from histobridge.errors import InputError
from histobridge.formats.qupath import read_project
from histobridge.formats.qupath.images import ImageView
from histobridge.slides.info import SlideInfo

SLIDE = SlideInfo(Path("mark.ome.tif"), 320, 240, 0.5)
SOURCE = Path("data.qpdata")


def described(width, height, across=0.5, down=0.5):
    sides = {"pixelWidth": across, "pixelHeight": down}
    calibration = {key: {"value": value, "unit": "µm"} for key, value in sides.items()}
    return {"width": width, "height": height, "pixelCalibration": calibration}


def rotated(degrees):
    return {"builderType": "rotated", "rotation": f"ROTATE_{degrees}"}


def flipped(flip):
    return {"builderType": "flipped", "flip": flip}


def cropped(*box):
    region = dict(zip(("x", "y", "width", "height"), box, strict=True))
    return {"builderType": "cropped", "region": region}


def affine(*values):
    transform = dict(zip(("m00", "m10", "m01", "m11", "m02", "m12"), values, strict=True))
    return {"builderType": "affine", "transform": transform}


def view_of(*wrappers, metadata=None):
    builder = {"builderType": "uri", "metadata": metadata or described(320, 240)}
    for wrapper in wrappers:
        builder = {**wrapper, "builder": builder}
    return ImageView.of(builder)


# Where the pixels of QuPath 0.7.0's own servers showed a mark that lies at (105, 70) in the file.
@pytest.mark.parametrize(
    ("wrappers", "seen", "is_whole"),
    [
        ([rotated(90)], (170, 105), True),
        ([rotated(180)], (215, 170), True),
        ([rotated(270)], (70, 215), True),
        ([flipped("HORIZONTAL")], (215, 70), True),
        ([flipped("VERTICAL")], (105, 170), True),
        ([flipped("BOTH")], (215, 170), True),
        ([cropped(50, 20, 200, 100), rotated(90)], (50, 55), False),
        ([rotated(270), cropped(10, 100, 120, 150), flipped("HORIZONTAL")], (60, 115), False),
        ([affine(2, 0, 0, 2, 0, 0)], (210, 140), True),
        ([affine(1, 0, 0, 1, -30, 15)], (75, 85), False),
        ([affine(0.8, 0.6, -0.6, 0.8, 144, 0)], (186, 119), True),
        ([affine(1, 0, 0.5, 1, 0, 0), rotated(90)], (170, 140), True),
    ],
)
def test_views_are_undone(wrappers, seen, is_whole):
    """C12"""
    view, drawn = view_of(*wrappers), Annotations.of([shapely.Point(seen)])
    placed = view.placed(drawn, SLIDE, SOURCE)
    np.testing.assert_allclose(shapely.get_coordinates(placed.geometries), [(105, 70)])
    back = view.shown(placed, SLIDE, SOURCE)
    np.testing.assert_allclose(shapely.get_coordinates(back.geometries), [seen])
    assert (view.outline(SLIDE, SOURCE) is None) == is_whole


def test_a_crop_of_a_turned_view_has_its_place_in_the_slide():
    view = view_of(rotated(270), cropped(10, 100, 120, 150))
    assert view.outline(SLIDE, SOURCE).equals(shapely.box(70, 10, 220, 130))


@pytest.mark.parametrize(
    "wrapper",
    [affine(1, 2, 2, 4, 0, 0), affine(np.nan, 0, 0, 1, 0, 0), rotated(45), cropped(999, 0, 9, 9)],
)
def test_a_view_that_cannot_be_undone_is_refused(wrapper):
    with pytest.raises(InputError, match="cannot be undone"):
        view_of(wrapper).placed(Annotations.of(), SLIDE, SOURCE)


def test_the_pixel_size_is_the_slides_whatever_the_view():
    assert view_of(metadata=described(320, 240, 2, 8)).mpp == 4
    corrected = affine(2, 0, 0, 2, 0, 0) | {"metadata": described(640, 480, 0.2, 0.2)}
    assert view_of(corrected).mpp == pytest.approx(0.4)


def test_missing_objects_are_not_no_objects(latest):
    """C7"""
    (latest / "project/data/1/data.qpdata").unlink()
    entries = read_project(latest / "project")
    with pytest.raises(InputError, match="missing, though QuPath saved 21 objects"):
        entries[0].read()
    assert [entry.was_saved for entry in entries] == [True, True, True, False, True]
    assert "missing" in describe(latest / "project")["images"][0]["problem"]
    summary = latest / "project/data/1/summary.json"
    summary.write_text(json.dumps({"hierarchy": {"nObjects": 1}}))
    assert len(entries[0].read()) == 0


@pytest.mark.parametrize("left", [None, 0, 900])
def test_a_save_that_was_cut_off_gives_its_backup(latest, left):
    file = latest / "project/data/1/data.qpdata"
    backup = file.rename(file.with_name("data.qpdata.bkp"))
    if left is not None:
        file.write_bytes(backup.read_bytes()[:left])
    found = read_project(latest / "project")[0].read()
    assert len(found) == 21 and "cut-off save" in " ".join(found.notes)
