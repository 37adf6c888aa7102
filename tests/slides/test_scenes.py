"""Files with several images."""

import json

import numpy as np
import pytest
import tifffile

from histobridge import InputError, open_slide, read_annotations
from histobridge.slides.discovery import find_slides
from histobridge.slides.identity import fingerprint
from histobridge.slides.pairing import pair_files
from histobridge.slides.readers import list_images
from histobridge.slides.slide import slide_info
from tests.helpers import annotate, disc, one_line_error, snapshot
from tests.slides.pictures import read_whole, squares, stained


def write_images(path, *images):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for name, pixels, mpp in images:
            sizes = {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp} if mpp else {}
            tiff.write(
                pixels, tile=(64, 64), metadata={**sizes, **({"Name": name} if name else {})}
            )
    return path


@pytest.fixture
def scan(tmp_path):
    """A black label, which the model would find, and two scenes at different sizes."""
    label = ("label", np.zeros((400, 400, 3), np.uint8), 2)
    scenes = ("left", squares(), 2), ("right", squares(400, 300, seed=2), 1)
    return write_images(tmp_path / "scan.ome.tif", label, *scenes)


def test_each_scene_is_a_slide_with_its_own_size(segmented, scan, tmp_path):
    """B1"""
    outcome, areas = segmented(scan)
    expected = {"scan.series-1": [6400] * 2, "scan.series-2": [1600] * 2}
    assert areas == {name: pytest.approx(each, rel=0.03) for name, each in expected.items()}
    assert "scan.ome.tif#0: passed over as its file's label" in outcome.err

    before = snapshot(tmp_path / "out")
    assert "2 skipped" in segmented(scan)[0].out and snapshot(tmp_path / "out") == before
    moved = scan.rename(tmp_path / "moved.ome.tif")
    outcome, after = segmented(moved)
    assert "2 skipped" in outcome.out and after == areas


def test_the_overview_of_a_real_file_is_no_scene(faults):
    """B1"""
    scenes = [slide_info(each) for each in find_slides(faults / "slides/overview_first.ome.tif")]
    assert [(each.width, each.mpp) for each in scenes] == [(1024, 0.5), (900, 0.5)]


def test_pages_of_one_size_are_scenes_unless_they_are_called_planes(segmented, tmp_path):
    """B1"""
    pages = [squares(), squares(side=20, seed=3)]
    with tifffile.TiffWriter(tmp_path / "s.tif") as tiff:
        for pixels in (*pages, *(each[::2, ::2] for each in pages)):
            tiff.write(pixels, tile=(64, 64), metadata=None)
    areas = segmented(tmp_path / "s.tif", "--slide-mpp", 2)[1]
    assert areas == {
        "s.series-0": pytest.approx([6400] * 2, rel=0.03),
        "s.series-1": pytest.approx([1600] * 2, rel=0.03),
    }
    tifffile.imwrite(tmp_path / "z.tif", np.stack(pages), imagej=True, metadata={"axes": "ZYXS"})
    one_line_error(segmented(tmp_path / "z.tif", "--slide-mpp", 2)[0], "2 plane")


def test_a_scene_that_qupath_cannot_open_keeps_its_results(segmented, tmp_path):
    for pixels in (squares(), squares(seed=3)):
        tifffile.imwrite(tmp_path / "s.tif", pixels, append=True)
    outcome, areas = segmented(tmp_path / "s.tif", "--slide-mpp", 2, "--export", "qupath")
    assert "s.series-1: not in the project, since QuPath cannot open" in outcome.err
    assert list(areas) == ["s.series-0", "s.series-1"]


def test_an_svs_in_strips_has_its_pixel_size(tmp_path):
    description = "Aperio Image Library v12\r\n320x240|AppMag = 20|MPP = 0.499"
    tifffile.imwrite(tmp_path / "s.svs", squares(), description=description, metadata=None)
    assert slide_info(tmp_path / "s.svs").mpp == 0.499


def test_a_slide_whose_axes_differ_a_little_stays_finished(segmented, tmp_path):
    """Results may hold the size of one axis."""
    path, record = tmp_path / "s.ome.tif", tmp_path / "out/run.json"
    tifffile.imwrite(path, squares(), metadata={"PhysicalSizeX": 2, "PhysicalSizeY": 2.006})
    segmented(path)
    stored = json.loads(record.read_text("utf-8"))
    stored["slides"][0]["mpp"] = 2
    record.write_text(json.dumps(stored), "utf-8")
    assert "1 skipped, 0 failed" in segmented(path)[0].out
    stored["slides"][0]["mpp"] = 16
    record.write_text(json.dumps(stored), "utf-8")
    one_line_error(segmented(path)[0], "at 16 µm per pixel", "the image gives 2.003", "--force")


def test_series_picks_one(segmented, scan):
    assert list(segmented(scan, "--series", 1)[1]) == ["scan.series-1"]
    assert "1 skipped" in segmented(scan)[0].out
    one_line_error(segmented(scan, "--series", 7)[0], "no series 7", "1, 2")
    np.testing.assert_array_equal(read_whole(scan, series=1), squares())


def test_the_largest_scene_is_the_file_itself(scan, caplog):
    with open_slide(scan) as slide:
        assert slide.info.series == 2 and slide.fingerprint() == fingerprint(scan)
    assert "2 scenes" in caplog.text
    assert len({fingerprint(each) for each in find_slides(scan)}) == 2


def test_annotations_are_never_put_on_a_guessed_scene(scan, tmp_path):
    drawn, scenes = annotate(tmp_path / "scan.xml", ("A", disc(50, 50, 20))), find_slides(scan)
    assert all("`series`" in str(each) for each in pair_files(scenes, None, [".xml"]).values())
    assert pair_files(scenes[:1], None, [".xml"]) == {scenes[0]: drawn}
    with pytest.raises(InputError, match="2 scenes"):
        read_annotations(drawn, slide=scan)
    own = drawn.rename(tmp_path / "scan.series-2.xml")
    assert pair_files(scenes, None, [".xml"]) == {scenes[1]: own}


BIG, OTHER = stained(256, 384), stained(128, 192, seed=5)
FILES = {
    "unnamed macro": ([(None, OTHER, 20), (None, BIG, 0.5)], [1]),
    "macro with no size": ([(None, BIG, 0.5), (None, stained(300, 700), None)], [0]),
    "levels with the full size": ([("a #1", BIG, 0.5), ("a #2", BIG[::2, ::2], 0.5)], [0]),
    "half as large, but other tissue": ([(None, BIG, 0.5), (None, OTHER, 0.5)], [0, 1]),
    "the same size": ([(None, BIG, 0.5), (None, BIG[::-1], 0.5)], [0, 1]),
    "a name that only looks like one": ([("macrophages", BIG, 0.5), ("b", OTHER, 0.25)], [0, 1]),
    "a scan with no size": ([(None, OTHER, 16), (None, BIG, None)], [1]),
    "a coarse scene": ([("Scene 1", OTHER, 4), ("Scene 2", BIG, 1)], [0, 1]),
    "a barcode": ([("Barcode", OTHER, 2), ("20x", BIG, 2)], [1]),
    "levels of a thyroid": ([("thyroid #1", BIG, 1), ("thyroid #2", BIG[::2, ::2], 1)], [0]),
    "levels of a region": ([("region1 #1", BIG, 1), ("region1 #2", BIG[::2, ::2], 1)], [0]),
    "alone, whatever its name": ([("overview", BIG, 8)], [0]),
}


@pytest.mark.parametrize("kind", FILES)
def test_scenes_are_told_from_the_rest(tmp_path, kind):
    images, scenes = FILES[kind]
    found = list_images(write_images(tmp_path / "s.ome.tif", *images))
    assert [each.series for each in found if each.is_scene] == scenes


def test_the_files_of_a_set_do_not_repeat_each_others_scenes(tmp_path):
    image = (
        '<Image ID="Image:{0}"><Pixels DimensionOrder="XYCZT" Type="uint8" SizeX="320" SizeY="240" '
        'SizeC="3" SizeZ="1" SizeT="1" PhysicalSizeX="{0}"><Channel SamplesPerPixel="3"/>'
        '<TiffData IFD="0"><UUID FileName="{0}.ome.tif">urn:uuid:{0}</UUID></TiffData>'
        "</Pixels></Image>"
    )
    for number in (1, 2):
        xml = f'<OME UUID="urn:uuid:{number}">{image.format(1)}{image.format(2)}</OME>'
        tifffile.imwrite(tmp_path / f"{number}.ome.tif", squares(), description=xml, metadata=None)
    assert [slide_info(each).mpp for each in find_slides(tmp_path)] == [1, 2]
    (tmp_path / "1.ome.tif").unlink()
    assert [slide_info(each).mpp for each in find_slides(tmp_path)] == [2]
