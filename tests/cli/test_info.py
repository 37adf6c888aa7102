import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import shapely
import tifffile

import histobridge
from tests.helpers import (
    RED,
    TISSUE,
    annotate,
    one_line_error,
    painted,
    write_color_model,
    write_slide,
)
from tests.slides.test_zarr import write_zarr

STORED = Path(__file__).parents[1] / "data/format-1"
SQUARE = shapely.box(20, 20, 60, 60)


def write_images(path, *images):
    """An OME-TIFF of (name, width, µm across, µm down)."""
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for name, width, across, down in images:
            pixels = np.random.default_rng(width).integers(0, 255, (100, width, 3), np.uint8)
            sizes = {"Name": name, "PhysicalSizeX": across, "PhysicalSizeY": down}
            tiff.write(pixels, photometric="rgb", metadata=sizes)
    return path


def test_every_stored_model_fits_a_screen_and_json_keeps_its_card(cli, tmp_path):
    shutil.unpack_archive(STORED / "models.tar.xz", tmp_path, filter="data")
    cards = sorted(tmp_path.rglob("model.json"))
    assert len(cards) == 8
    for path in cards:
        card, lines = json.loads(path.read_bytes()), cli("info", path.parent).out.splitlines()
        assert len(lines) <= 20 and max(map(len, lines)) <= 100
        assert {"finds: Red", "works at: 1 µm per pixel", "trained on: 1 slide"} <= set(lines)
        scores = card["validation"]["classes"]["Red"]
        assert lines[-1].split()[:3] == ["Red", "10", f"{scores['dice']:.3f}"]
        whole = json.loads(cli("info", path.parent, "--json").out)
        assert card.keys() <= whole.keys() and whole["recipe"] == card["recipe"]


def test_results_show_their_settings_as_flags_and_steps(cli, tmp_path):
    slide = write_slide(tmp_path / "a.tif", painted(99, 99, (SQUARE, RED), ground=TISSUE))
    model, out = write_color_model(tmp_path / "m"), tmp_path / "out"
    cli("segment", slide, "--model", model, "--out", out, "--min-area", 50, "--keep-glass")
    lines = cli("info", out).out.splitlines()
    assert "clean-up: Red, Blue: drop objects under 50 µm²" in lines
    assert "settings: --keep-glass" in lines
    assert json.loads(cli("info", out, "--json").out)["settings"]["keep_glass"] is True


def test_a_files_images_are_listed_and_series_picks_one(cli, tmp_path):
    images = ("macro", 120, 16, 16), ("first", 300, 2, 4), ("second", 210, 2, 2)
    path = write_images(tmp_path / "s.ome.tif", *images)
    outcome = cli("info", path)
    assert "(2 µm across and 4 µm down)" in outcome.out and not outcome.err
    assert [line.split()[:3] for line in outcome.out.splitlines()[-3:]] == [
        ["0", "macro", "macro"],
        ["1", "scene", "first"],
        ["2", "scene", "second"],
    ]
    second = json.loads(cli("info", path, "--series", 2, "--json").out)
    assert (second["series"], second["width"], second["mpp"]) == (2, 210, 2)
    assert histobridge.describe(f"{path}#2")["width"] == 210
    one_line_error(cli("info", path, "--series", 3), "no series 3", "1, 2")
    one_line_error(cli("info", STORED / "results", "--series", 1), "--series", status=2)


@pytest.mark.parametrize("name", ["s.ome.zarr", "converted"])
def test_an_ome_zarr_folder_is_a_slide(tmp_path, name):
    found = histobridge.describe(write_zarr(tmp_path / name, painted(300, 200), 0.5))
    assert (found["kind"], found["width"], found["mpp"]) == ("slide", 300, 0.5)


def test_a_mask_and_compressed_annotations_are_named_as_that(tmp_path):
    assert histobridge.describe(STORED / "study/masks/a.mask.ome.tif")["kind"] == "mask"
    plain = annotate(tmp_path / "a.geojson", ("Tumor", SQUARE))
    (tmp_path / "a.geojson.gz").write_bytes(gzip.compress(plain.read_bytes()))
    assert histobridge.describe(tmp_path / "a.geojson.gz")["classes"][0]["area_px"] == 1600


def test_a_folder_shows_its_slides_and_what_is_passed_over(cli, tmp_path):
    one_line_error(cli("info", tmp_path), "holds no slides")
    write_slide(tmp_path / "case 1/a.tif", painted(300, 200), 0.5)
    write_images(tmp_path / "b.ome.tif", ("one", 300, 2, 2), ("two", 210, 2, 2))
    for name in ("c.vsi", "notes.txt", "case 1/a.jpg"):
        (tmp_path / name).write_bytes(b"?")
    found = histobridge.describe(tmp_path)
    assert found["passed_over"] == ["case 1/a.jpg", "notes.txt"]
    assert {each["slide"]: each["width"] for each in found["slides"]} == {
        "b.ome.tif#0": 300,
        "b.ome.tif#1": 210,
        "c.vsi": None,
        "case 1/a.tif": 300,
    }
    printed = cli("info", tmp_path).out
    assert "4 slides, 1 with a problem" in printed and "bioformats2raw" in printed
    one_line_error(cli("info", tmp_path / "c.vsi"), "Olympus", "bioformats2raw")
