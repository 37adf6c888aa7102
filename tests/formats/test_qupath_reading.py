import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import shapely

from histobridge.errors import InputError
from histobridge.formats import read_annotations
from histobridge.formats.qupath import read_project
from histobridge.slides.info import SlideInfo

KINDS = {
    "PathAnnotationObject": "annotation",
    "PathDetectionObject": "detection",
    "PathCellObject": "cell",
    "PathTileObject": "tile",
    "TMACoreObject": "tma_core",
}
OPENSLIDE = "qupath.lib.images.servers.openslide.OpenslideServerBuilder"


def assert_as_qupath_says(found, table):
    with table.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    assert len(found) == len(rows)
    row_of = {object_id: row for row, object_id in enumerate(found.ids)}
    for place, expected in enumerate(rows):
        row = row_of[expected["id"]] if expected["id"] else place
        assert found.classes[row] == expected["class"]
        assert found.kinds[row] == KINDS[expected["object"]]
        tolerance = 1e-3 if expected["roi"] == "EllipseROI" else 1e-5
        assert found.geometries[row].area == pytest.approx(float(expected["area"]), rel=tolerance)
        if "name" in expected:
            assert found.names[row] == expected["name"]
            assert found.planes[row].tolist() == [int(expected[axis]) for axis in "czt"]
            assert found.locked[row] == (expected["locked"] == "true")
            corner = float(expected["x"]), float(expected["y"])
            assert found.geometries[row].bounds[:2] == pytest.approx(corner, abs=1e-3)
            assert (
                found.parents[row] == row_of.get(expected["parent"] or None, -1)
                or not expected["id"]
            )


@pytest.mark.parametrize("entry", [1, 2, 3])
def test_golden_projects_give_qupaths_own_values(golden, entry):
    found = read_project(golden / "project")[entry - 1].read()
    assert_as_qupath_says(found, golden / f"expected/{entry}.tsv")


@pytest.mark.parametrize("name", ["v03_geometry", "v04_with_geojson", "v06_cells_with_geojson"])
def test_real_projects_give_qupaths_own_values(data, name):
    folder = data / "formats/qupath-project" / name
    assert_as_qupath_says(read_project(folder)[0].read(), folder / "expected-1.tsv")


def test_every_entry_of_every_real_project_reads(data):
    entries = [e for f in (data / "formats/qupath-project").iterdir() for e in read_project(f)]
    assert sum(len(entry.read()) for entry in entries) == 6 + 7 + 131
    assert [entry.slide_path for entry in entries if entry.uri.startswith("https")] == [None] * 25


@pytest.mark.parametrize("entry", [1, 2, 3])
def test_golden_geojson_agrees_with_the_project(golden, entry):
    def summary(found):
        rows = zip(found.names, found.classes, found.kinds, found.planes.tolist(), strict=True)
        return sorted(zip(rows, shapely.area(found.geometries), strict=True))

    exported = read_annotations(golden / f"expected/{entry}.geojson")
    stored = read_project(golden / "project")[entry - 1].read()
    for (ours, area), (theirs, their_area) in zip(summary(stored), summary(exported), strict=True):
        assert (ours, area) == (theirs, pytest.approx(their_area, rel=2e-3))
    assert stored.colors == exported.colors


def test_cells_have_the_nuclei_and_measurements_that_qupath_exported(data):
    folder = data / "formats/qupath-project/v06_cells_with_geojson"
    ours, theirs = read_project(folder)[0].read(), read_annotations(folder / "Single_cells.geojson")
    ours, theirs = ours[np.argsort(ours.ids)], theirs[np.argsort(theirs.ids)]
    np.testing.assert_allclose(shapely.area(ours.nuclei), shapely.area(theirs.nuclei), rtol=5e-3)
    assert ours.measurements.keys() == theirs.measurements.keys()
    for name, values in theirs.measurements.items():
        np.testing.assert_allclose(ours.measurements[name], values, rtol=1e-6)


def test_a_moved_project_finds_its_images_and_knows_its_entries(golden):
    entries = read_project(golden / "project/project.qpproj")
    assert [entry.slide_path.parent for entry in entries] == [golden / "images"] * 5
    assert [entry.mpp for entry in entries[:2]] == [0.5, None]
    assert entries[0].metadata["patient"] == "P-001"
    assert len(entries[3].read()) == 0
    assert entries[4].read().geometries[0].bounds == (100, 50, 110, 60)


def test_a_loose_data_file_undoes_its_own_crop(latest):
    found = read_annotations(latest / "project/data/5/data.qpdata")
    assert found.geometries[0].bounds == (100, 50, 110, 60)


def edit(folder, change):
    path = folder / "project/project.qpproj"
    document = json.loads(path.read_text("utf-8"))
    change(document["images"])
    path.write_text(json.dumps(document))
    return path


@pytest.mark.parametrize(
    ("provider", "arguments", "size", "corner"),
    [
        (OPENSLIDE, [], (512, 384), (110, 210)),
        (OPENSLIDE, ["--no-crop"], (1000, 2000), (10, 10)),
        ("BioFormatsServerBuilder", ["--series", "0"], (1000, 2000), (10, 10)),
        ("BioFormatsServerBuilder", ["--series", "2"], (100, 200), None),
        (OPENSLIDE, [], (64, 64), None),
    ],
)
def test_the_bounds_offset_follows_qupaths_reader(latest, provider, arguments, size, corner):
    def change(images):
        builder = images[0]["serverBuilder"]
        builder.update(providerClassName=provider, args=arguments)
        builder["metadata"].update(width=size[0], height=size[1])

    entry = read_project(edit(latest, change))[0]
    slide = SlideInfo(Path("a.mrxs"), 1000, 2000, 0.25, "mirax", (100, 200, 512, 384))
    if corner:
        assert entry.read(slide).geometries[0].bounds[:2] == corner
    else:
        with pytest.raises(InputError, match="QuPath showed"):
            entry.read(slide)


def test_a_data_file_that_may_be_from_before_the_bounds_gets_a_warning(latest):
    old = Path(__file__).parents[1] / "data/qupath-golden/0.2.3/project/data/1/data.qpdata"
    slide = SlideInfo(Path("a.mrxs"), 1000, 2000, 0.25, "mirax", (100, 200, 512, 384))
    assert any("`offset`" in note for note in read_annotations(old, slide=slide).notes)


def test_bad_entries_are_refused_by_name_and_the_others_read(latest):
    def change(images):
        images[0]["serverBuilder"] = {
            "builderType": "sliced",
            "builder": images[0]["serverBuilder"],
        }
        images[4]["serverBuilder"]["region"] = None

    (latest / "project/data/2/data.qpdata").write_bytes(b"\xac\xed\0\5s")
    entries = read_project(edit(latest, change))
    for place, cause in ((0, "sliced"), (1, "damaged"), (4, "damaged")):
        with pytest.raises(InputError, match=cause):
            entries[place].read()
    assert len(entries[2].read()) == 4


@pytest.mark.parametrize(
    ("uri", "there"),
    [
        ("file:/Z:/My%20Slides/shapes.tif", "z:\\my slides\\"),
        ("file:////server/share/shapes.tif", "\\\\server\\share"),
        ("file://server/share/shapes.tif", "\\\\SERVER\\share"),
        ("file:///mnt/lab/shapes.tif", "/mnt/lab"),
    ],
)
def test_paths_of_other_machines(latest, uri, there):
    path = edit(latest, lambda images: images[0]["serverBuilder"].update(uri=uri))
    slide = latest / "images/shapes.tif"
    assert read_project(path)[0].slide_path is None
    assert read_project(path, path_map={str(slide.parent): there})[0].slide_path == slide
    assert read_project(path, path_map={str(slide.parent): there[:-2]})[0].slide_path is None


def test_slides_are_found_by_name_and_namesakes_by_their_folders(latest, tmp_path):
    def change(images):
        images[0]["serverBuilder"]["uri"] = "file:/C:/old/a/HE.tif"
        images[2]["serverBuilder"]["uri"] = "file:/C:/old/b/HE.tif"
        images[3]["serverBuilder"]["uri"] = "file:/C:/old/c/HE.tif"

    for name in ("new/a/HE.tif", "new/b/he.TIF"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    moved = shutil.move(latest / "images", tmp_path / "new/scans")
    found = [e.slide_path for e in read_project(edit(latest, change), slides=tmp_path / "new")]
    assert (found[0].parent.name, found[2].parent.name, found[3]) == ("a", "b", None)
    assert found[1].parent == moved
