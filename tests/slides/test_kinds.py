"""Slides as scanners and converters write them."""

import shutil
import struct

import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from histobridge import InputError, open_slide, rasterize, segment
from histobridge.slides.discovery import find_slides
from tests.formats.scans import write_czi
from tests.helpers import GLASS, TISSUE, annotated_slide, disc, one_line_error, write_slide
from tests.slides.pictures import error, read_whole, squares, stained


def two_squares(area=6400):
    return pytest.approx([area] * 2, rel=0.02)


@pytest.mark.parametrize("name", ["macro-first", "bits12", "pages16"])
def test_the_scan_is_measured_with_its_own_size_and_depth(segmented, faults, name):
    """B1, B2"""
    assert segmented(faults / f"slides/{name}.ome.tif")[1] == {name: two_squares()}


@pytest.mark.parametrize("name", ["cmyk.tif", "ycbcr.tif", "bits12.ome.tif", "pages16.ome.tif"])
def test_other_colour_models_show_the_same_picture(faults, name):
    """B2, B3"""
    expected = tifffile.imread(faults / "annotations/squares.tif")
    assert error(read_whole(faults / "slides" / name), expected) < 1


@pytest.mark.parametrize("name", ["miniswhite.tif", "rgb_with_jfif.tif", "ycc_tagged_rgb.tif"])
def test_mislabelled_colours_are_true(faults, name):
    """B3"""
    # OpenSlide is right about this one, and all three are the same crop.
    with openslide.OpenSlide(faults / "slides/rgb_with_jfif.tif") as slide:
        expected = np.asarray(slide.read_region((0, 0), 0, slide.dimensions))[..., :3]
    channels = [1, 1, 1] if name == "miniswhite.tif" else [0, 1, 2]
    assert error(read_whole(faults / "slides" / name), expected[..., channels]) < 5


def test_oblong_pixels_have_their_area(segmented, faults):
    """B4"""
    path = faults / "slides/oblong-pixels.ome.tif"
    assert segmented(path)[1] == {"oblong-pixels": two_squares(12_800)}
    with open_slide(path) as slide:
        assert slide.info.pixel_sides == pytest.approx((2, 4))
        assert slide.grid(4).window.shape == (240, 160)
        dark = slide.read_region((0, 0), (160, 240), mpp=4)[..., 1] < 90
        assert dark.sum() * 4**2 == pytest.approx(2 * 12_800, rel=0.02)


def test_a_given_size_that_contradicts_the_file_is_square(segmented, faults):
    areas = segmented(faults / "slides/oblong-pixels.ome.tif", "--slide-mpp", 2)[1]
    assert areas == {"oblong-pixels": two_squares()}


@pytest.mark.parametrize("name", ["missing_tile.svs", "reduced_levels.svs"])
def test_every_level_of_an_svs_is_openslides(faults, name):
    """B5"""
    with open_slide(faults / "slides" / name) as slide, openslide.OpenSlide(slide.path) as theirs:
        for level, size in enumerate(theirs.level_dimensions):
            view = slide.view(grid := slide.grid().coarser(2**level))
            expected = np.asarray(theirs.read_region((0, 0), level, size))[..., :3]
            assert view.level.reduction == 1 and view.level.width == size[0]
            np.testing.assert_allclose(view.read(grid.window), expected, atol=1)


def test_slides_that_we_cannot_read_are_named_and_fail(segmented, faults):
    """B6"""
    outcome, areas = segmented(faults / "mixed-folder")
    errors = [line for line in outcome.err.splitlines() if line.startswith("error: ")]
    assert areas == {"a": two_squares()} and outcome.status == 1 and "3 failed" in outcome.out
    for name in ("b.vsi", "c.isyntax", "d.ome.zarr"):
        assert sum(name in line and "bioformats2raw" in line for line in errors) == 1
    assert "damaged" not in outcome.err


def test_a_slide_that_has_been_converted_no_longer_fails(faults, tmp_path):
    shutil.copy(faults / "mixed-folder/b.vsi", tmp_path)
    converted = write_slide(tmp_path / "b.ome.tif", squares())
    assert find_slides(tmp_path) == [converted]


def test_fluorescence_is_named(segmented, faults):
    """B6"""
    one_line_error(segmented(faults / "slides/fluorescence.ndpi")[0], "not brightfield", "TRITC")


def test_what_openslide_declines_is_not_called_damaged(tmp_path):
    """B6"""
    header = b"ZISRAWFILE".ljust(16, b"\0") + struct.pack("<qqii", 512, 512, 1, 0)
    (tmp_path / "a.czi").write_bytes(header.ljust(1024, b"\0"))
    collection = '<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01"><collection/></scn>'
    write_slide(tmp_path / "b.scn", stained(), description=collection, metadata=None)
    Image.fromarray(stained()).save(tmp_path / "c.mrxs", "JPEG")  # a preview, without its folder
    for path in find_slides(tmp_path):
        with pytest.raises(InputError, match="bioformats2raw") as refused:
            open_slide(path)
        assert "damaged" not in str(refused.value)


def test_no_scene_of_a_czi_is_lost(segmented, tmp_path):
    """B1"""
    path = write_czi(tmp_path / "s.czi", (squares(), 0, 0), (squares(seed=2), 1000, 0), mpp=2)
    assert segmented(path)[1] == {"s": pytest.approx([6400] * 4, rel=0.02)}


def test_a_czi_that_openslide_would_read_nearly_black_is_refused(tmp_path):
    """B2"""
    deep = squares().astype(np.uint16)
    assert error(read_whole(write_czi(tmp_path / "16.czi", (deep << 8, 0, 0))), squares()) == 0
    with pytest.raises(InputError, match="bioformats2raw"):
        read_whole(write_czi(tmp_path / "12.czi", (deep << 4, 0, 0)))


def test_our_masks_are_not_slides(tmp_path):
    """C11"""
    slide = annotated_slide(tmp_path / "a.tif", ("A", disc(50, 50, 20)))
    rasterize(tmp_path / "a.xml", slide=slide, out=tmp_path / "renamed.tif")
    with pytest.raises(InputError, match=r"a mask.*vectorize"):
        open_slide(tmp_path / "renamed.tif")


@pytest.mark.parametrize(("sizes", "mpp"), [("320x240", 0.5), ("3200x2400 -> 320x240", None)])
def test_a_shrunk_aperio_picture_does_not_have_the_scans_pixel_size(tmp_path, sizes, mpp):
    description = f"Aperio Image Library v12\n{sizes} - |AppMag = 20|MPP = 0.5"
    tifffile.imwrite(tmp_path / "s.tif", squares(), description=description, metadata=None)
    with open_slide(tmp_path / "s.tif") as slide:
        assert slide.mpp == mpp


def test_an_object_on_a_speck_makes_no_section(faults, tmp_path):
    pixels = np.full((1600, 3000, 3), GLASS, np.uint8)
    pixels[50:1550, 50:2000], pixels[500:540, 500:540] = TISSUE, 40
    pixels[800:820, 2800:2820] = 40
    slide = write_slide(tmp_path / "s.tif", pixels, 2)
    (found,) = segment(slide, faults / "dark-model", tmp_path / "out", report=False).segmented
    assert (found.counts, len(found.sections)) == ({"Dark": 2}, 1)
