"""How QuPath opens our entries, and which image one of its own shows.

The series, sizes and levels here are those that QuPath 0.7.0's readers gave for such files.
"""

import json
import shutil
import zlib
from dataclasses import replace

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image

import histobridge
from histobridge.annotations import Annotations
from histobridge.description import describe
from histobridge.errors import InputError
from histobridge.formats.qupath import read_project
from histobridge.formats.qupath.class_list import offer_classes
from histobridge.formats.qupath.java import read_stream
from histobridge.formats.qupath.project import class_list, data_file
from histobridge.formats.qupath.qpdata_writer import write_qpdata
from histobridge.results import into
from histobridge.slides.slide import slide_info
from tests.formats.scans import HALF_MICRON, TILED, scan, write_czi, write_scn
from tests.helpers import RED, painted, write_project
from tests.slides.test_zarr import write_zarr

OPENSLIDE = "qupath.lib.images.servers.openslide.OpenslideServerBuilder"
BIO_FORMATS = "qupath.lib.images.servers.bioformats.BioFormatsServerBuilder"
SQUARE = Annotations.of([shapely.box(100, 100, 110, 110)], classes="A")


def ome(name="scan", across=0.5, down=0.5):
    return {"Name": name, "PhysicalSizeX": across, "PhysicalSizeY": down}


def pyramid(path, metadata=None, **options):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(scan(), subifds=metadata and 2, metadata=metadata, **TILED, **options)
        for step in (2, 4):
            tiff.write(scan()[::step, ::step], subfiletype=1, metadata=None, **TILED)
    return path


def several(path, *scenes, macro=True):
    with tifffile.TiffWriter(path) as tiff:
        if macro:
            tiff.write(scan()[:96, :128], metadata=ome("macro", 16, 16), **TILED)
        for number, pixels in enumerate(scenes):
            tiff.write(pixels, metadata=ome(f"scene {number}", 1, 1), **TILED)
    return path


def written(slide, folder, objects=SQUARE):
    """The entry's reader, and the entry."""
    project = write_project(folder / "project", [(slide_info(slide), objects)])
    return json.loads(project.read_text())["images"][0]["serverBuilder"], read_project(project)[0]


def opened_by_qupath(folder, file, *views):
    """A project whose entries are (series, width, height) of Bio-Formats, with SQUARE on each."""
    images = []
    for number, (series, width, height) in enumerate(views, 1):
        builder = {"builderType": "uri", "providerClassName": BIO_FORMATS, "uri": file.as_uri()}
        builder |= {"args": ["--series", str(series)]}
        builder |= {"metadata": {"width": width, "height": height}}
        images.append({"entryID": number, "imageName": f"image {number}", "serverBuilder": builder})
        write_qpdata(SQUARE, builder, data_file(folder / "own/project.qpproj", number))
    (folder / "own/project.qpproj").write_text(json.dumps({"images": images}))
    return folder / "own/project.qpproj"


@pytest.fixture
def added_to(tmp_path, monkeypatch):
    """Run `into` on entries without objects, where QuPath has nothing to merge."""
    worker = tmp_path / "worker.py"
    copy = "job and shutil.copy(job['addition'], job['output'])"
    worker.write_text(f"import json, shutil, sys; job = json.load(sys.stdin); {copy}")
    monkeypatch.setattr(into, "WORKER", worker)
    monkeypatch.setattr(into, "find_spec", bool)

    def add(project, slide, box):
        shutil.rmtree(project.parent / "data", ignore_errors=True)
        target, info = into.open_target(project, [slide]), slide_info(slide)
        target.check(info)
        colors = {"A": (1, 2, 3), "Never found": (4, 5, 6)}
        target.add(info, Annotations.of([box], classes="A", predicted=True, colors=colors))
        (entry,) = (each for each in read_project(project) if each.has_data)
        return entry.entry_id, into.read_qpdata(entry.data_file)[0].geometries[0].bounds

    return add


@pytest.mark.parametrize(
    ("name", "metadata", "reader"),
    [("a.ome.tif", ome(), BIO_FORMATS), ("a.tif", None, OPENSLIDE)],
)
def test_the_reader_is_the_one_that_sees_the_pyramid(tmp_path, name, metadata, reader):
    """D1"""
    builder, _ = written(pyramid(tmp_path / name, metadata), tmp_path)
    assert builder["providerClassName"] == reader
    assert [level["width"] for level in builder["metadata"]["levels"]] == [640, 320, 160]


def test_empty_tiles_need_bio_formats_and_no_offset(tmp_path):
    """D1"""
    tiles = iter([b"", b"", b"", zlib.compress(scan()[:128, :128].tobytes())])
    tifffile.imwrite(tmp_path / "a.tif", tiles, shape=(256, 256, 3), dtype="uint8", **TILED)
    builder, entry = written(tmp_path / "a.tif", tmp_path)
    assert (builder["providerClassName"], builder["metadata"]["width"]) == (BIO_FORMATS, 256)
    assert entry.read().geometries[0].bounds == (100, 100, 110, 110)


def test_openslide_is_not_named_where_it_shows_false_colours(data, tmp_path):
    builder, _ = written(data / "faults/slides/ycc_tagged_rgb.tif", tmp_path)
    assert builder["providerClassName"] == BIO_FORMATS


def test_a_czi_opens_with_bio_formats_and_its_scenes_lie_as_on_the_glass(tmp_path):
    """D1"""
    builder, _ = written(write_czi(tmp_path / "a.czi", (scan(), 0, 0)), tmp_path / "one")
    assert (builder["providerClassName"], builder["args"]) == (BIO_FORMATS, ["--series", "0"])
    slide = write_czi(tmp_path / "b.czi", (scan(), 0, 400), (scan(704, 576), 800, 0))
    builder, entry = written(slide, tmp_path / "two")
    assert [
        (part["resolutions"][0]["serverBuilder"]["args"][1], part["region"]["x"])
        for part in builder["regions"]
    ] == [("0", 0), ("1", 800)]
    assert entry.slide_path == slide and entry.read(slide).geometries[0] == SQUARE.geometries[0]
    entries = read_project(opened_by_qupath(tmp_path, slide, (0, 704, 576), (1, 704, 576)))
    assert [e.read(slide).geometries[0].bounds[:2] for e in entries] == [(100, 500), (900, 100)]


@pytest.mark.parametrize(("count", "name", "series"), [(1, "a.ome.tif", 1), (2, "a.ome.tif#2", 2)])
def test_an_entry_opens_its_own_image(tmp_path, count, name, series):
    several(tmp_path / "a.ome.tif", *[scan(), scan(left=300)][:count])
    builder, entry = written(tmp_path / name, tmp_path)
    assert builder["uri"].endswith("/a.ome.tif") and builder["args"] == ["--series", str(series)]
    assert entry.slide_path == tmp_path / name


def test_a_plain_tiff_is_numbered_without_its_reduced_pages(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(scan(), **TILED, **HALF_MICRON)
        tiff.write(scan()[::2, ::2], subfiletype=1, **TILED)
        tiff.write(scan(704, 900, 300), **TILED, **HALF_MICRON)
    builder, entry = written(tmp_path / "a.tif#2", tmp_path)
    assert builder["args"] == ["--series", "1"] and entry.slide_path.name == "a.tif#2"


def test_each_axis_has_its_pixel_size(tmp_path):
    """B4"""
    builder, entry = written(pyramid(tmp_path / "a.ome.tif", ome("a", 2, 8)), tmp_path)
    sides = builder["metadata"]["pixelCalibration"]
    assert (sides["pixelWidth"]["value"], sides["pixelHeight"]["value"], entry.mpp) == (2, 8, 4)


@pytest.mark.parametrize("options", [TILED, {}])
def test_a_print_resolution_gives_an_uncalibrated_entry(tmp_path, options):
    """D5"""
    tifffile.imwrite(tmp_path / "a.tif", scan(), resolution=(72, 72), **options)
    builder, _ = written(tmp_path / "a.tif", tmp_path)
    assert builder["metadata"]["pixelCalibration"]["pixelWidth"] == {"value": 1, "unit": "px"}


@pytest.mark.parametrize(
    ("pixels", "kind"), [(scan(), "BRIGHTFIELD_OTHER"), (scan()[..., 1], "OTHER")]
)
def test_an_entry_has_a_type_and_its_images_name(tmp_path, pixels, kind):
    """D2"""
    tifffile.imwrite(tmp_path / "a.tif", pixels)
    builder, entry = written(tmp_path / "a.tif", tmp_path)
    assert read_stream(entry.data_file.read_bytes(), {})[2] == kind
    assert builder["metadata"]["name"] == entry.name


def test_fluorescence_is_not_described_as_colour(tmp_path):
    channels = {"axes": "CYX", "Channel": {"Name": ["DAPI", "FITC", "Cy5"]}}
    stack = np.moveaxis(scan(), 2, 0)
    tifffile.imwrite(tmp_path / "a.ome.tif", stack, photometric="minisblack", metadata=channels)
    builder, entry = written(tmp_path / "a.ome.tif", tmp_path)
    assert "metadata" not in builder and b"BRIGHTFIELD" not in entry.data_file.read_bytes()


def test_a_new_class_list_has_qupaths_defaults_and_an_old_one_only_ours(tmp_path):
    """D3"""
    offer_classes(tmp_path, {"stroma": (0, 0, 1)})
    listed = {each["name"]: each["color"] for each in class_list(tmp_path)}
    assert listed["stroma"] & 0xFFFFFF == 1 and "Stroma" not in listed and "Ignore*" in listed
    (tmp_path / "classifiers/classes.json").write_text('{"pathClasses": [{"name": "Own"}]}')
    offer_classes(tmp_path, {"A:B": (0, 0, 1), "Own": (0, 0, 2)})
    assert [each["name"] for each in class_list(tmp_path)] == ["Own", "A: B"]


def test_regions_are_locked(tmp_path):
    """D4"""
    objects = Annotations.of([SQUARE.geometries[0]] * 3, classes=["Reviewed", "Region*", "A"])
    _, entry = written(pyramid(tmp_path / "a.tif"), tmp_path, objects)
    assert entry.read().locked.tolist() == [True, True, False]


def test_no_measurement_hides_behind_one_of_qupaths(tmp_path):
    """D7"""
    objects = Annotations.of(
        [SQUARE.geometries[0]] * 3,
        kinds=["annotation", "annotation", "detection"],
        measurements={"Area µm^2": [25, 70, 25], "Gleason": [3, 4, 5]},
        metadata=[{"Pattern": "3+4"}, None, None],
    )
    found = written(pyramid(tmp_path / "a.ome.tif", ome()), tmp_path, objects)[1].read()
    np.testing.assert_equal(
        found.measurements,
        {
            "Area µm^2": [np.nan, np.nan, 25],
            "Area µm^2 (stored)": [np.nan, 70, np.nan],
            "Gleason": [3, 4, 5],
        },
    )
    assert found.metadata[0] == {"Pattern": "3+4"}


def test_qupaths_entries_of_a_file_with_a_macro_first(tmp_path):
    """B1"""
    slide = several(tmp_path / "a.ome.tif", scan())
    own, macro = read_project(opened_by_qupath(tmp_path, slide, (1, 640, 512), (0, 128, 96)))
    assert own.slide_path == slide and len(own.read(slide)) == 1
    with pytest.raises(InputError, match="showed the macro"):
        macro.read(macro.slide_path)


def test_scenes_of_one_size_are_told_apart(tmp_path, added_to):
    file = several(tmp_path / "a.ome.tif", scan(), scan(left=300))
    project = opened_by_qupath(tmp_path, file, (0, 128, 96), (1, 640, 512), (2, 640, 512))
    macro, first, second = read_project(project)
    assert [each.slide_path.name for each in (first, second)] == ["a.ome.tif#1", "a.ome.tif#2"]
    for entry, slide in ((first, second.slide_path), (macro, macro.slide_path)):
        with pytest.raises(InputError, match="QuPath showed"):
            entry.read(slide)
    assert added_to(project, second.slide_path, shapely.box(1, 2, 3, 4)) == (3, (1, 2, 3, 4))
    assert "Never found" in [each["name"] for each in class_list(project.parent)]


def test_a_leica_scan_as_series_1(tmp_path, added_to):
    """D6"""
    slide = write_scn(tmp_path / "a.scn", (scan(), 300, 400))
    project = opened_by_qupath(tmp_path, slide, (0, 200, 200), (1, 640, 512))
    assert read_project(project)[1].read(slide).geometries[0].bounds == (400, 500, 410, 510)
    assert added_to(project, slide, shapely.box(301, 402, 303, 404)) == (2, (1, 2, 3, 4))


def test_one_scan_of_several_is_placed_but_takes_no_predictions(tmp_path, added_to):
    slide = write_scn(tmp_path / "a.scn", (scan(), 300, 400), (scan(704, 576), 1000, 1200))
    project = opened_by_qupath(tmp_path, slide, (2, 704, 576))
    assert read_project(project)[0].read(slide).geometries[0].bounds[:2] == (1100, 1300)
    with pytest.raises(InputError, match="only parts"):
        added_to(project, slide, shapely.box(1, 2, 3, 4))


def test_predictions_go_upright_where_they_can_and_turned_where_they_must(tmp_path, added_to):
    """C12"""
    slide = pyramid(tmp_path / "a.ome.tif", ome())
    project = opened_by_qupath(tmp_path, slide, (0, 640, 512), (0, 640, 512))
    document = json.loads(project.read_text())
    for image, expected in zip(
        document["images"], [(2, (1, 2, 3, 4)), (1, (508, 1, 510, 3))], strict=True
    ):
        turned = {"builderType": "rotated", "rotation": "ROTATE_90"}
        image["serverBuilder"] = turned | {"builder": image["serverBuilder"]}
        project.write_text(json.dumps(document))
        assert added_to(project, slide, shapely.box(1, 2, 3, 4)) == expected


def test_scenes_and_zarr_are_exported_and_reviewed(tmp_path, color_model):
    pictures = [painted(300, 200, (shapely.box(x, 50, x + 40, 90), RED)) for x in (20, 100, 200)]
    (tmp_path / "slides").mkdir()
    several(tmp_path / "slides/a.ome.tif", *pictures[:2])
    write_zarr(tmp_path / "slides/b.ome.zarr", pictures[2], mpp=1)
    out = tmp_path / "out"
    histobridge.segment(tmp_path / "slides", model=color_model, out=out, exports=["qupath"])
    entries = read_project(out / "qupath")
    assert [e.slide_path.name for e in entries] == ["a.ome.tif#1", "a.ome.tif#2", "b.ome.zarr"]
    found = [each.read(each.slide_path).geometries[0] for each in entries]
    assert [round(outline.centroid.x) for outline in found] == [40, 120, 220]
    assert (entries[2].view.provider, entries[2].mpp) == (BIO_FORMATS, 1)
    for entry in entries[1:]:
        write_qpdata(replace(entry.read(), classes=np.array(["Blue"], object)), {}, entry.data_file)
    histobridge.review(out)
    slides = histobridge.open_results(out).finished
    assert [each.review_status for each in slides] == ["predicted", *["partly reviewed"] * 2]


def test_the_scans_of_one_slide_are_imported_together(tmp_path):
    slide = write_scn(tmp_path / "a.scn", (scan(), 300, 400), (scan(704, 576), 1000, 1200))
    project = opened_by_qupath(tmp_path, slide, (1, 640, 512), (2, 704, 576))
    histobridge.import_qupath(project, out=tmp_path / "study")
    assert describe(tmp_path / "study")["slides"][0]["counts"]["A"] == 2


def test_a_renamed_entry_gives_its_image_that_name_and_a_whole_class_list(tmp_path):
    """D2"""
    histobridge.convert(pyramid(tmp_path / "a.tif"), tmp_path / "first/project.qpproj")
    project = tmp_path / "first/project.qpproj"
    document = json.loads(project.read_text())
    document["images"][0]["imageName"] = "Case 7"
    project.write_text(json.dumps(document))
    write_qpdata(SQUARE, {}, data_file(project, 1))
    histobridge.convert(project, copy := tmp_path / "second/project.qpproj")
    builder = json.loads(copy.read_text())["images"][0]["serverBuilder"]
    assert builder["metadata"]["name"] == "Case 7"
    assert {"A", "Ignore*"} < {each["name"] for each in class_list(copy.parent)}


@pytest.mark.parametrize(
    ("name", "mode"), [("a.tif", "P"), ("a.png", "P"), ("a.jpg", "CMYK"), ("a.jpg", "RGB")]
)
def test_false_colours_in_qupath_are_announced(tmp_path, caplog, name, mode):
    Image.fromarray(scan()).convert(mode).save(tmp_path / name)
    written(tmp_path / name, tmp_path)
    assert ("false colours" in caplog.text) == (mode != "RGB")
