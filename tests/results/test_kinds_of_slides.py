"""Reviewing scenes of one file, OME-Zarr folders, and corrections that are kept in an archive."""

import gzip
import shutil

import pytest
import shapely
import tifffile

import histobridge
from tests.helpers import RED, TISSUE, disc, one_line_error, painted
from tests.results import corrections
from tests.results.cohort import FIX, FIXED, A, B
from tests.slides.test_zarr import write_zarr

VIEWERS = pytest.mark.parametrize("viewer", corrections.VIEWERS)


def picture(centres):
    return painted(400, 120, *((disc(*at, 15), RED) for at in centres), ground=TISSUE)


@pytest.fixture
def scenes(cohort, monkeypatch):
    for path in (cohort.a, cohort.b):
        path.unlink()
    with tifffile.TiffWriter(cohort.slides / "scan.ome.tif", ome=True) as tiff:
        for pixels in (picture(B)[:100], picture(A)):
            size = {"PhysicalSizeX": 1, "PhysicalSizeY": 1}
            tiff.write(pixels, photometric="rgb", tile=(128, 128), metadata=size)
    monkeypatch.setattr(corrections, "entry_of", lambda results, _: entries(results)[1])
    return cohort


def entries(results):
    return histobridge.read_project(results / "qupath")


@VIEWERS
@pytest.mark.parametrize("name", ["scan.series-1", "scan.ome.tif#1", "slides/scan.ome.tif#1"])
def test_a_scene_is_reviewed_alone(scenes, viewer, name, monkeypatch):
    monkeypatch.chdir(scenes.home)
    scenes.segment()
    scenes.correct(viewer, "scan.series-1", **FIX)
    one_line_error(scenes.review("--accept", "scan", status=2), "several", status=2)
    scenes.review("--accept", name, "--into", scenes.study)
    assert scenes.learned("scan.series-1") == FIXED and scenes.counted("scan.series-0") == B
    assert len(histobridge.open_study(scenes.study).slides) == 1


@VIEWERS
def test_scenes_are_found_after_their_file_has_moved(scenes, viewer):
    scenes.segment()
    scenes.correct(viewer, "scan.series-1", **FIX)
    (moved := scenes.home / "archive/case").mkdir(parents=True)
    (scenes.slides / "scan.ome.tif").rename(moved / "other.ome.tif")
    scenes.review("--slides", moved.parent)
    scenes.review("--accept-all", "--into", scenes.study)
    assert scenes.learned("other.series-1") == FIXED and scenes.learned("other.series-0") == B
    assert [each.slide_path.name for each in entries(scenes.results)] == [
        "other.ome.tif#0",
        "other.ome.tif#1",
    ]


def test_a_copy_of_the_project_gives_each_scene_its_entry(scenes):
    scenes.segment()
    shutil.copytree(scenes.results / "qupath", scenes.home / "copy/qupath")
    corrections.correct_in_qupath(scenes.home / "copy", "", **FIX)
    scenes.review("--annotations", scenes.home / "copy/qupath")
    assert scenes.counted("scan.series-1") == FIXED and scenes.counted("scan.series-0") == B


@VIEWERS
def test_an_ome_zarr_folder_is_reviewed(cohort, viewer, monkeypatch):
    monkeypatch.setattr(corrections, "entry_of", lambda results, _: entries(results)[0])
    cohort.a.unlink()
    store = write_zarr(cohort.slides / "a.ome.zarr", picture(A), 1)
    cohort.segment()
    cohort.correct(viewer, **FIX)
    store = store.rename(store.with_name("c.ome.zarr"))
    cohort.review("--accept", f"{store}/", "--into", cohort.study)
    assert cohort.learned("c") == FIXED


def test_corrections_are_found_below_a_folder_and_their_parts_count_singly(cohort):
    """B7, C3, C4"""
    cohort.segment()
    objects = histobridge.read_annotations(cohort.results / "a.geojson")
    two = shapely.MultiPolygon([disc(35, 90, 15), disc(95, 90, 15)])
    drawn = histobridge.Annotations.of([two], classes="Red")
    file = cohort.home / "returned/case 1/a.geojson"
    histobridge.write_annotations(histobridge.Annotations.concatenate([objects, drawn]), file)
    file.with_suffix(".geojson.gz").write_bytes(gzip.compress(file.read_bytes()))
    file.unlink()
    row = cohort.row("--annotations", cohort.home / "returned")
    assert (row["accepted"], row["added"]) == (6, 2)
