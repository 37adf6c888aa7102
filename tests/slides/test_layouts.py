"""One picture in every layout that TIFF and PNG allow reads back as that picture."""

import struct
from typing import NamedTuple

import cv2
import imagecodecs
import numpy as np
import pytest
import simplejpeg
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms

from histobridge import InputError, open_slide
from histobridge.slides.discovery import find_slides
from tests.slides.pictures import error, read_whole, squares, stained

PICTURE = stained()
UNITS = {"µm": 1, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "Å": 1e-4}


class Layout(NamedTuple):
    color: str
    depth: str
    alpha: str | None
    planes: str
    tile: int | None
    codec: str | None
    pyramid: str | None
    company: str | None
    metadata: str
    unit: str
    sides: tuple[float, float] | None
    byteorder: str


LAYOUTS = st.builds(
    Layout,
    st.sampled_from(["rgb", "rgb", "minisblack", "miniswhite", "palette", "separated", "ycbcr"]),
    st.sampled_from(["8", "8", "10", "12", "12 stated", "14", "16", "32", "int16", "0-1", "0-255"]),
    st.sampled_from([None, None, "unassalpha", "assocalpha", "unspecified"]),
    st.sampled_from(["contig", "separate", "pages"]),
    st.sampled_from([None, 32, 64]),
    st.sampled_from([None, "zlib", "lzw", "zstd", "packbits", "jpeg", "jpeg2000", "webp", "png"]),
    st.sampled_from([None, "subifds", "flagged pages", "pages"]),
    st.sampled_from([None, "macro first", "label last", "scene"]),
    st.sampled_from(["ome", "shaped", "none"]),
    st.sampled_from(list(UNITS)),
    st.sampled_from([None, (0.5, 0.5), (0.25, 0.5), (0.4527, 0.4541)]),
    st.sampled_from("<>"),
)


def possible(layout):
    """The nearest layout that can be written."""
    if layout.color in ("palette", "ycbcr"):
        layout = layout._replace(depth="8", alpha=None)
    if layout.color in ("miniswhite", "separated") and layout.depth not in ("8", "10", "12"):
        layout = layout._replace(depth="16")  # with ink, little shows how many bits are used
    if layout.planes == "pages" and (layout.color, layout.metadata) != ("rgb", "ome"):
        layout = layout._replace(planes="separate")
    if layout.planes == "pages" or (layout.color, layout.alpha) == ("minisblack", "unspecified"):
        layout = layout._replace(alpha=None)  # that would be a second channel
    is_plain = (layout.color, layout.depth, layout.alpha) == ("rgb", "8", None)
    fits = {
        "jpeg": is_plain or (layout.color, layout.depth, layout.alpha) == ("minisblack", "8", None),
        "webp": is_plain and layout.planes == "contig",
        "png": layout.depth in ("8", "16") and layout.color == "rgb",
        "jpeg2000": layout.depth in ("8", "12", "16") and layout.color in ("rgb", "minisblack"),
    }
    if layout.codec in fits:
        return layout._replace(codec=layout.codec if fits[layout.codec] else "zlib", byteorder="<")
    return layout


def stored(pixels, layout):
    """The samples, tifffile's options for them, and how they should look."""
    values, options = pixels.astype(float), {"photometric": layout.color}
    if layout.color in ("minisblack", "miniswhite"):
        values, pixels = values[..., 1:2], pixels[..., [1, 1, 1]]
    if layout.color == "miniswhite":
        values = 255 - values
    if layout.color == "separated":
        black = 255 - values.max(axis=2, keepdims=True)
        values = np.dstack([255 - values * 255 / (255 - black), black])
    if layout.color == "ycbcr":
        values = np.asarray(Image.fromarray(pixels).convert("YCbCr"), float)
        options["subsampling"] = (1, 1)
    if layout.color == "palette":
        colors = np.unique(PICTURE.reshape(-1, 3), axis=0).astype(int)
        values = np.abs(pixels[..., 1, None] - colors[:, 1]).argmin(axis=2)[..., None]
        options["colormap"] = np.pad(colors * 257, ((0, 256 - len(colors)), (0, 0))).T.astype("u2")
    if layout.alpha:
        opacity = np.ones((*pixels.shape[:2], 1))
        opacity[:, -pixels.shape[1] // 4 :], opacity[:, -pixels.shape[1] // 8 :] = 0.4, 0
        values = np.dstack([values * opacity if layout.alpha == "assocalpha" else values])
        values, options["extrasamples"] = np.dstack([values, 255 * opacity]), [layout.alpha]
        if layout.alpha != "unspecified":
            pixels = pixels * opacity + 255 * (1 - opacity)
    bits = {"0-1": 1, "0-255": 8, "int16": 15}.get(layout.depth) or int(layout.depth[:2])
    dtype = {"8": "u1", "32": "u4", "int16": "i2", "0-1": "f4", "0-255": "f4"}.get(layout.depth)
    values = values * ((2**bits - 1) / 255)
    values = (values if dtype == "f4" else values.round()).astype(dtype or "u2")
    if values.shape[2] == 1:
        return values[..., 0], options, pixels
    if layout.planes == "pages":
        return np.moveaxis(values, 2, 0), {"photometric": "minisblack"}, pixels
    options["planarconfig"] = layout.planes
    return values if layout.planes == "contig" else np.moveaxis(values, 2, 0), options, pixels


def halved(pixels, times=1):
    return cv2.resize(pixels, None, fx=0.5**times, fy=0.5**times, interpolation=cv2.INTER_AREA)


def write_image(tiff, layout, pixels, name, sides, levels=0):
    for level in range(levels + 1):
        values, options, looks = stored(halved(pixels, level), layout)
        metadata = None if layout.metadata == "none" else {}
        if layout.metadata == "ome":
            metadata = {"Name": f"{name} #{level + 1}" if level else name}
            metadata |= {"axes": "CYX"} if layout.planes == "pages" else {}
            metadata |= {"SignificantBits": 12} if layout.depth == "12 stated" else {}
            for axis, side in zip("XY", sides or (), strict=False):
                metadata[f"PhysicalSize{axis}"] = side / UNITS[layout.unit]
                metadata[f"PhysicalSize{axis}Unit"] = layout.unit
        elif sides:
            unit, microns = ("centimeter", 1e4) if layout.unit == "cm" else ("inch", 25400)
            options |= {"resolution": np.divide(microns / 2**level, sides), "resolutionunit": unit}
        tiff.write(
            values,
            tile=layout.tile and (layout.tile,) * 2,
            rowsperstrip=16,
            compression=layout.codec,
            subifds=levels if layout.pyramid == "subifds" and not level else None,
            subfiletype=int(level > 0 and layout.pyramid != "pages"),
            metadata=metadata,
            **options,
        )
        expected = expected if level else looks  # noqa: F821
    return expected


@settings(max_examples=250)
@given(LAYOUTS.map(possible))
def test_every_tiff_layout_gives_the_same_colours_and_pixel_size(tmp_path_factory, layout):
    path = tmp_path_factory.mktemp("layout") / "s.tif"
    is_ome, levels = layout.metadata == "ome", 2 * bool(layout.pyramid)
    plain = layout._replace(color="rgb", depth="8", alpha=None, planes="contig", tile=None)
    company = layout.company if is_ome or layout.sides or layout.company == "scene" else None
    expected = []
    with tifffile.TiffWriter(path, ome=is_ome, byteorder=layout.byteorder) as tiff:
        if company == "macro first":
            write_image(tiff, plain, stained(160, 400, 1), "macro image", (16, 16))
        expected.append(
            (write_image(tiff, layout, PICTURE, "s", layout.sides, levels), layout.sides)
        )
        if company == "label last":
            write_image(tiff, plain, stained(64, 64, 1), "label", None)
        if company == "scene":
            sides = layout.sides and (1, 1)
            other = stained(72, 104, 2) if not levels else stained(96, 112, 2)
            expected.append((write_image(tiff, layout, other, "other", sides), sides))
    scenes = find_slides(path)
    assert len(scenes) == len(expected)
    allowed = 2.5 if layout.codec in ("jpeg", "webp") else 1
    for scene, (pixels, sides) in zip(scenes, expected, strict=True):
        with open_slide(scene) as slide:
            assert slide.info.pixel_sides == (sides and pytest.approx(sides, rel=1e-4))
            assert error(slide.read_region((0, 0), pixels.shape[1::-1]), pixels) < allowed
            view = slide.view(grid := slide.grid().coarser(4))
            assert error(view.read(grid.window), halved(pixels, 2)) < allowed + 1.5
            if scene == scenes[0] and levels:
                assert view.level.scale == (4, 4)


def write_jpeg_tiles(path, encode, photometric, subsampling=(1, 1)):
    pixels = stained(128, 128)
    tiles = (
        encode(np.ascontiguousarray(pixels[y : y + 64, x : x + 64]))
        for y in (0, 64)
        for x in (0, 64)
    )
    options = {"shape": pixels.shape, "dtype": "u1", "tile": (64, 64), "compression": "jpeg"}
    tifffile.imwrite(path, tiles, photometric="ycbcr", subsampling=subsampling, **options)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[0].tags["PhotometricInterpretation"].overwrite(photometric)
    return pixels


def without(marker, stream):
    at = stream.index(marker)
    return stream[:at] + stream[at + 2 + int.from_bytes(stream[at + 2 : at + 4]) :]


def ycc(tile, sampling="444"):
    return simplejpeg.encode_jpeg(tile, 95, colorsubsampling=sampling)


def rgb(tile):
    return bytes(imagecodecs.jpeg8_encode(tile, 95, colorspace="rgb", outcolorspace="rgb"))


def rgb_like_ycc(tile):
    options = {"colorspace": "ycbcr", "outcolorspace": "ycbcr", "subsampling": "444"}
    return bytes(imagecodecs.jpeg8_encode(tile, 95, **options))


JPEGS = {
    "YCbCr": (ycc, 6),
    "YCbCr tagged RGB": (ycc, 2),
    "subsampled tagged RGB": (lambda tile: ycc(tile, "420"), 2),
    "subsampled tagged RGB, no JFIF": (lambda tile: without(b"\xff\xe0", ycc(tile, "420")), 2),
    "RGB": (rgb, 2),
    "RGB tagged YCbCr": (rgb, 6),
    "RGB with JFIF and Adobe": (lambda tile: ycc(tile)[:20] + rgb(tile)[2:], 2),
    "RGB with JFIF alone": (rgb_like_ycc, 2),
    "RGB with no marker": (lambda tile: without(b"\xff\xe0", rgb_like_ycc(tile)), 2),
}


@pytest.mark.parametrize("kind", JPEGS)
def test_jpeg_tiles_have_their_true_colours_whatever_the_markers_say(tmp_path, kind):
    """B3"""
    pixels = write_jpeg_tiles(tmp_path / "s.tif", *JPEGS[kind])
    assert error(read_whole(tmp_path / "s.tif"), pixels) < 1.5


@pytest.mark.parametrize("block", [(2, 2), (2, 1), (4, 2)])
def test_subsampled_ycbcr_reads_as_libtiff_reads_it(tmp_path, block):
    """B3"""
    (across, down), path = block, tmp_path / "s.tif"
    planes = np.asarray(Image.fromarray(PICTURE).convert("YCbCr"))
    blocks = planes.reshape(144 // down, down, 208 // across, across, 3).swapaxes(1, 2)
    luma = blocks[..., 0].reshape(*blocks.shape[:2], -1)
    data = imagecodecs.zlib_encode(np.dstack([luma, blocks[:, :, 0, 0, 1:]]).tobytes())
    options = {"shape": planes.shape, "dtype": "u1", "rowsperstrip": 144, "compression": "zlib"}
    tifffile.imwrite(path, iter([data]), photometric="ycbcr", subsampling=(1, 1), **options)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[0].tags["YCbCrSubSampling"].overwrite(block)
    assert error(read_whole(path), np.asarray(Image.open(path).convert("RGB"))) < 0.6
    assert error(read_whole(path), PICTURE) < 2


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA", "CMYK", "YCbCr", "LAB"])
@pytest.mark.parametrize("suffix", [".tif", ".png"])
def test_what_pillow_saves_looks_as_it_does_over_white(tmp_path, mode, suffix):
    """B3"""
    image = Image.fromarray(PICTURE).convert(mode)
    if suffix == ".png":
        suffix = {"CMYK": ".jpg", "YCbCr": ".jpg", "LAB": ".tif"}.get(mode, suffix)
    options = {"quality": 98} if suffix == ".jpg" else {}
    if (mode, suffix) == ("P", ".png"):
        options["transparency"] = 3
    if mode in ("LA", "RGBA"):
        image.putalpha(Image.linear_gradient("L").resize(image.size))
    image.save(path := tmp_path / f"s{suffix}", **options)
    saved = Image.fromarray(PICTURE) if mode == "LAB" else Image.open(path)
    white = Image.new("RGBA", image.size, "white")
    expected = np.asarray(Image.alpha_composite(white, saved.convert("RGBA")))[..., :3]
    assert error(read_whole(path), expected) < 1


@pytest.mark.parametrize("bits", [1, 2, 4, 12])
def test_packed_samples_fill_the_range(tmp_path, bits):
    """B2"""
    values = np.arange(64 * 64).reshape(64, 64) % 2**bits
    packed = np.packbits((values[..., None] >> np.arange(bits)[::-1] & 1).reshape(64, -1), axis=1)
    tifffile.imwrite(path := tmp_path / "s.tif", packed, metadata=None)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[0].tags["ImageWidth"].overwrite(64)
        tiff.pages[0].tags["BitsPerSample"].overwrite(bits)
    assert error(read_whole(path)[..., 0], values * 255 / (2**bits - 1)) < 0.6


@pytest.mark.parametrize("stated", [None, 12, 16])
@pytest.mark.parametrize("used", [8, 11, 12, 16])
@pytest.mark.parametrize("fill", [None, 0, 65535])
def test_the_bits_that_are_used_count_and_not_those_stated(tmp_path, stated, used, fill):
    """B2"""
    values, expected = PICTURE.astype(np.uint16) << used - 8, PICTURE.copy()
    if fill is not None:
        values[:, :100], expected[:, :100] = fill, min(fill, 255)
    metadata = {"SignificantBits": stated} if stated else {}
    tifffile.imwrite(tmp_path / "s.ome.tif", values, tile=(16, 16), metadata=metadata)
    np.testing.assert_array_equal(read_whole(tmp_path / "s.ome.tif"), expected)


@pytest.mark.parametrize("shift", [4, 8])
def test_a_drawing_with_a_white_fill_keeps_its_colours(tmp_path, shift):
    """B2"""
    values, expected = squares().astype(np.uint16) << shift, squares()
    values[:, 250:], expected[:, 250:] = 65535, 255
    tifffile.imwrite(tmp_path / "s.tif", values)
    np.testing.assert_array_equal(read_whole(tmp_path / "s.tif"), expected)


def test_lossless_jpeg_can_be_read_smaller(tmp_path):
    options = {"compressionargs": {"lossless": True, "outcolorspace": "rgb"}, "tile": (64, 64)}
    tifffile.imwrite(tmp_path / "s.tif", PICTURE, compression="jpeg", subsampling=(1, 1), **options)
    with open_slide(tmp_path / "s.tif") as slide:
        assert error(slide.overview(52)[0], halved(PICTURE, 2)) < 0.5


def test_a_deep_png_is_scaled_too(tmp_path):
    """B2"""
    (tmp_path / "s.png").write_bytes(imagecodecs.png_encode(PICTURE.astype(np.uint16) << 4))
    np.testing.assert_array_equal(read_whole(tmp_path / "s.png"), PICTURE)


def channel_pages(path, planes, **channels):
    metadata = {"axes": "CYX", "Channel": channels}
    tifffile.imwrite(path, np.moveaxis(planes, 2, 0), photometric="minisblack", metadata=metadata)
    return path


@pytest.mark.parametrize(
    "channels",
    [
        {"Name": ["Blue", "Green", "Red"]},
        {"Name": ["TL Brightfield B", "TL Brightfield G", "TL Brightfield R"]},
        {
            "Color": [
                struct.unpack(">i", bytes.fromhex(c))[0]
                for c in ("0000ffff", "00ff00ff", "ff0000ff")
            ]
        },
    ],
)
def test_channels_go_by_their_names_or_colours(tmp_path, channels):
    path = channel_pages(tmp_path / "s.ome.tif", PICTURE[..., ::-1], **channels)
    np.testing.assert_array_equal(read_whole(path), PICTURE)


@pytest.mark.parametrize(
    "names", [["DAPI", "FITC", "Cy5"], ["CD3", "CD8", "PanCK"], ["Hematoxylin", "Eosin", "Rest"]]
)
def test_three_other_channels_are_not_taken_for_colours(tmp_path, names):
    with pytest.raises(InputError, match=f"not brightfield.*{names[0]}"):
        read_whole(channel_pages(tmp_path / "s.ome.tif", PICTURE, Name=names))


@pytest.mark.parametrize(
    ("pixels", "options", "cause"),
    [
        (np.stack([PICTURE] * 2), {"ome": True, "metadata": {"axes": "ZYXS"}}, "2 plane"),
        (PICTURE[..., 0], {"photometric": "cfa"}, "CFA"),
        (PICTURE, {"photometric": "cielab", "compression": "jpeg"}, "Lab in JPEG"),
        (PICTURE.astype(np.float32) - 200, {"photometric": "rgb"}, "below zero"),
    ],
)
def test_what_has_no_true_colours_is_refused_with_the_cause(tmp_path, pixels, options, cause):
    tifffile.imwrite(tmp_path / "s.tif", pixels, **options)
    with pytest.raises(InputError, match=cause) as refused:
        read_whole(tmp_path / "s.tif")
    assert "damaged" not in str(refused.value)


@pytest.mark.parametrize("photometric", ["rgb", "miniswhite", "separated"])
def test_a_tile_that_is_left_out_is_glass_in_any_colour_model(tmp_path, photometric):
    """B5"""
    shape = {"rgb": (3,), "miniswhite": (), "separated": (4,)}[photometric]
    tiles = iter([np.full((16, 16, *shape), 128, np.uint8), None])
    options = {"shape": (16, 32, *shape), "dtype": "u1", "tile": (16, 16), "compression": "zlib"}
    tifffile.imwrite(tmp_path / "s.tif", tiles, photometric=photometric, **options)
    pixels = read_whole(tmp_path / "s.tif")
    assert pixels[:, :16].max() <= 128 and pixels[:, 16:].min() == 255


@pytest.mark.parametrize(("unit", "microns"), [("micron", 1), ("nm", 1e-3), ("mm", 1e3)])
def test_imagej_states_its_own_unit(tmp_path, unit, microns):
    options = {"resolution": (microns / 0.5, microns / 2), "metadata": {"unit": unit}}
    tifffile.imwrite(tmp_path / "s.tif", PICTURE, imagej=True, **options)
    with open_slide(tmp_path / "s.tif") as slide:
        assert slide.info.pixel_sides == pytest.approx((0.5, 2)) and slide.mpp == pytest.approx(1)


@pytest.mark.parametrize("name", ["s.tif", "s.png"])
def test_a_colour_profile_is_not_applied_as_in_qupath(tmp_path, name):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    Image.fromarray(PICTURE).save(tmp_path / name, icc_profile=swapped)
    assert swapped != srgb
    np.testing.assert_array_equal(read_whole(tmp_path / name), PICTURE)
