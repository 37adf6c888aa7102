import cv2
import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from histobridge import InputError, open_slide
from histobridge.raster.grid import Window, mosaic
from histobridge.raster.tiles import TileCache
from histobridge.slides.discovery import find_slides
from histobridge.slides.readers.vendor import openslide_image
from histobridge.slides.slide import WHITE, Slide
from tests.helpers import write_slide

REAL = [
    "cmu1_small.svs",
    "j2k_ycbcr.svs",
    "j2k_rgb_no_mpp.svs",
    "pyramid_96dpi.tiff",
    "pyramid_no_mpp.tif",
]


def texture(height, width):
    noise = np.random.default_rng(0).integers(0, 256, (height // 8, width // 8, 3), np.uint8)
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize("name", REAL)
def test_full_resolution_equals_openslide(data, name):
    path, window = data / "formats/slides" / name, Window(900, 700, 500, 300)
    with open_slide(path) as slide, openslide.OpenSlide(path) as reference:
        expected = np.asarray(reference.read_region(window[:2], 0, window[2:]))[..., :3]
        np.testing.assert_allclose(slide.view(slide.grid()).read(window), expected, atol=1)


def test_both_backends_agree_on_a_level(data):
    path = data / "formats/slides/pyramid_96dpi.tiff"
    with (
        open_slide(path) as ours,
        Slide(ours.info, openslide_image(path, openslide.OpenSlide(path)), TileCache()) as theirs,
    ):
        first, second = (
            s.view(s.grid().coarser(2.5)).read(Window(500, 300, 280, 280)) for s in (ours, theirs)
        )
    one_pixel_off = np.abs(np.diff(first.astype(int), axis=1)).mean()
    assert np.abs(first.astype(int) - second).mean() < one_pixel_off / 3


@pytest.mark.parametrize("downsample", [0.6, 1, 2, 3.3, 4, 16.003])
def test_a_tiled_read_equals_a_whole_read(data, downsample):
    with open_slide(data / "formats/slides/pyramid_96dpi.tiff") as slide:
        view = slide.view(slide.grid().coarser(downsample))
        window = Window(view.grid.width - 110, view.grid.height - 90, 120, 100)
        tiled = mosaic(window, [(tile, view.read(tile)) for tile in window.tiles(37)], WHITE)
        np.testing.assert_allclose(tiled, view.read(window), atol=1)
        assert (tiled[90:] == 255).all()


@pytest.mark.parametrize("downsample", [2, 3, 4, 7.3, 16])
@pytest.mark.parametrize("shrink", ["resized", "padded"])
def test_the_far_corner_stays_in_place(tmp_path, downsample, shrink):
    pixels = np.full((1503, 2015, 3), 255, np.uint8)
    pixels[1330:1430, 1850:1950] = 0
    with tifffile.TiffWriter(tmp_path / "s.tif") as tiff:
        for factor in (1, 4, 16):
            source = (
                np.pad(pixels, ((0, -1503 % factor), (0, -2015 % factor), (0, 0)), "edge")
                if shrink == "padded"
                else pixels
            )
            level = cv2.resize(
                source,
                (source.shape[1] // factor, source.shape[0] // factor),
                interpolation=cv2.INTER_AREA,
            )
            tiff.write(
                level,
                tile=(256, 256),
                compression="jpeg",
                subfiletype=int(factor > 1),
                metadata=None,
            )
    with open_slide(tmp_path / "s.tif") as slide:
        grid = slide.grid().coarser(downsample)
        ink = np.maximum(245.0 - slide.view(grid).read(grid.window)[..., 1], 0)
    centre = [((axis + 0.5) * ink).sum() / ink.sum() * downsample for axis in np.indices(ink.shape)]
    assert centre == pytest.approx([1380, 1900], abs=0.1 * downsample)


@pytest.mark.parametrize(
    ("name", "mpp"),
    [
        ("cmu1_small.svs", 0.499),
        ("cells_planar.ome.tif", 0.25),
        ("j2k_rgb_no_mpp.svs", None),
        ("pyramid_96dpi.tiff", None),
        ("pyramid_72dpi.tiff", None),
    ],
)
def test_scale_is_never_guessed(data, name, mpp):
    with open_slide(data / "formats/slides" / name) as slide:
        assert slide.info.mpp == mpp
        if mpp is None:
            with pytest.raises(InputError, match="`slide_mpp`"):
                slide.grid(2)
        assert slide.calibrate(file=0.3) == ("the image" if mpp else "the annotation file")
        assert slide.calibrate(0.5, file=0.4) == "--slide-mpp" and slide.info.mpp == 0.5


@pytest.mark.parametrize("layout", ["strips", "planar", "pages", "16-bit", "alpha", "png"])
def test_every_layout_gives_the_same_pixels(tmp_path, layout):
    pixels, path = texture(150, 200), tmp_path / ("s.png" if layout == "png" else "s.ome.tif")
    planes = np.moveaxis(pixels, 2, 0)
    {
        "strips": lambda: write_slide(path, pixels, tile=None, rowsperstrip=7),
        "planar": lambda: write_slide(path, planes, planarconfig="separate"),
        "pages": lambda: write_slide(
            path, planes, photometric="minisblack", metadata={"axes": "CYX"}
        ),
        "16-bit": lambda: write_slide(path, pixels * np.uint16(257)),
        "alpha": lambda: write_slide(path, np.dstack([pixels, np.full((150, 200), 255, np.uint8)])),
        "png": lambda: Image.fromarray(pixels).save(path),
    }[layout]()
    with open_slide(path) as slide:
        np.testing.assert_array_equal(slide.overview(200)[0], pixels)


@pytest.mark.parametrize("kept", [0, 0.0001, 0.01, 0.5, 0.97])
@pytest.mark.parametrize("name", ["cmu1_small.svs", "pyramid_no_mpp.tif", "j2k_rgb_no_mpp.svs"])
def test_a_truncated_slide_is_refused(data, tmp_path, name, kept):
    content = (data / "formats/slides" / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(kept * len(content))])
    with pytest.raises(InputError, match=name), open_slide(tmp_path / name) as slide:
        slide.overview(500)


def test_a_size_that_the_tiles_do_not_fill_is_refused(tmp_path):
    path = write_slide(tmp_path / "s.tif", texture(256, 256), metadata=None)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[0].tags["ImageLength"].overwrite(10**9)
    with pytest.raises(InputError, match="number of tiles"):
        open_slide(path)


def test_a_damaged_tile_is_an_error_and_not_glass(tmp_path):
    path = write_slide(tmp_path / "s.tif", texture(256, 256), compression="jpeg")
    with tifffile.TiffFile(path) as tiff:
        middle = tiff.pages[0].dataoffsets[3] + tiff.pages[0].databytecounts[3] // 2
    with path.open("r+b") as file:
        file.seek(middle)
        file.write(b"\xff\xd9")
    with open_slide(path) as slide, pytest.raises(InputError, match=r"\(128, 128\)"):
        slide.overview(256)


def test_the_working_grid_reads_stored_pixels_and_still_spans_the_slide(data):
    path = data / "kidney/test/VAN0008.tif"
    with open_slide(path) as slide:
        grid = slide.working_grid(4)
        corner = slide.view(grid).read(Window(3800, 2700, 227, 229))
    np.testing.assert_array_equal(corner, tifffile.imread(path, level=1)[2700:, 3800:])
    assert grid.box(grid.window).bounds == pytest.approx((0, 0, 16110, 11716))


def test_a_folder_gives_each_slide_once(data, tmp_path):
    scan = write_slide(tmp_path / "a.tif", texture(64, 64))
    for name in ("a.jpg", "b.JPG", "a.mask.ome.tif", "._a.tif"):
        Image.fromarray(texture(8, 8)).save(tmp_path / name)
    assert find_slides([tmp_path, scan]) == [scan, tmp_path / "b.JPG"]
    assert len(find_slides(data / "formats/slides/dicom_tiny")) == 1
