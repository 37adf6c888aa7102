"""Masks as other programs write them. All are synthetic."""

from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from shapely import box

import histobridge
from histobridge import import_masks, vectorize
from histobridge.slides.mask_names import is_mask_name, mask_stem
from tests.helpers import annotate, annotated_slide, disc, inside, one_line_error

LABELS = np.zeros((200, 300), np.uint8)
LABELS[20:60, 20:60], LABELS[100:120, 200:230] = 1, 2
BLACK, WHITE, RED, GREEN = (0, 0, 0), (255, 255, 255), (255, 0, 0), (0, 200, 0)
ONE_HOT = np.stack([value == LABELS for value in (0, 1, 2)]).astype(np.uint8)


def areas(objects):
    sizes = shapely.area(objects.geometries)
    return {name: sizes[objects.classes == name].sum() for name in set(objects.classes)}


def save(path, pixels, palette=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(pixels)
    if palette:
        image.putpalette(np.uint8(palette).tobytes())
    image.save(path)
    return path


def colored(*colors, labels=LABELS):
    return np.uint8(colors)[labels]


def save_channels(path, channels, *names):
    metadata = {"axes": "CYX", "Channel": {"Name": list(names)}}
    tifffile.imwrite(path, channels, photometric="minisblack", metadata=metadata, ome=True)
    return path


@pytest.mark.parametrize(
    ("pixels", "palette", "first", "second"),
    [
        (colored(BLACK, RED, GREEN), None, "#FF0000", "#00C800"),
        (colored(WHITE, RED, GREEN), None, "#FF0000", "#00C800"),
        (colored(BLACK, WHITE, GREEN), None, "#FFFFFF", "#00C800"),
        (colored(BLACK, (1, 0, 0), (2, 0, 0)), None, "1", "2"),
        (colored(BLACK, (1, 1, 1), (2, 2, 2)), None, "1", "2"),
        (colored(BLACK, WHITE, BLACK), None, "Object", None),
        (colored((*WHITE, 0), (*RED, 255), (*GREEN, 128)), None, "#FF0000", "#00C800"),
        (colored((*BLACK, 255), (*RED, 255), (*GREEN, 255)), None, "#FF0000", "#00C800"),
        (colored((*BLACK, 0), (*BLACK, 255), (*BLACK, 0)), None, "Object", None),
        (colored((*RED, 0), (*RED, 255), (*RED, 0)), None, "#FF0000", None),
        (colored((9, 0), (1, 255), (2, 255)), None, "1", "2"),
        (LABELS, [WHITE, RED, BLACK], "1", "2"),
        (np.uint8([1, 0, 2])[LABELS], [RED, BLACK, GREEN], "#FF0000", "#00C800"),
        (np.uint16([0, 300, 65535])[LABELS], None, "300", "65535"),
        (LABELS == 1, None, "1", None),
    ],
)
def test_colours_palettes_and_transparency(tmp_path, pixels, palette, first, second):
    """C6"""
    found = vectorize(save(tmp_path / "m.png", pixels, palette))
    assert areas(found) == {first: 1600} | ({second: 600} if second else {})
    assert set(found.class_names) == set(found.classes)


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.uint32, np.int64, np.float32])
def test_wide_values(tmp_path, dtype):
    """C6"""
    top = 2**32 - 1 if dtype == np.uint32 else 30_000
    tifffile.imwrite(tmp_path / "m.tif", np.array([0, 1, top], dtype)[LABELS])
    assert areas(vectorize(tmp_path / "m.tif")) == {"1": 1600, str(top): 600}


def test_colours_of_16_bits(tmp_path):
    deep = colored(BLACK, RED, GREEN).astype(np.uint16) * 257
    (tmp_path / "m.png").write_bytes(imagecodecs.png_encode(deep))
    assert areas(vectorize(tmp_path / "m.png")) == {"#FF0000": 1600, "#00C800": 600}


@given(arrays(np.uint8, (7, 9), elements=st.integers(0, 3), fill=st.nothing()))
def test_any_colour_mask_comes_back(tmp_path_factory, labels):
    labels[0, :2] = 0, 1
    pixels = colored(BLACK, RED, GREEN, (0, 0, 1), labels=labels)
    found = vectorize(save(tmp_path_factory.mktemp("trip") / "m.png", pixels))
    again = np.zeros_like(pixels)
    for outline, name in zip(found.geometries, found.classes, strict=True):
        again[inside(outline, 9, 7)] = found.colors[name]
    np.testing.assert_array_equal(again, pixels)


@pytest.mark.parametrize("palette", [False, True])
@pytest.mark.parametrize("red", ["#ff0000", "FF0000", "255, 0, 0"])
def test_colours_are_named_as_people_type_them(cli, tmp_path, red, palette):
    colors = [BLACK, RED, GREEN]
    mask = save(tmp_path / "m.png", *((LABELS, colors) if palette else [colored(*colors)]))
    flags = "--class", f"{red}=Tumor", "--background", "00C800"
    assert cli("vectorize", mask, "--out", tmp_path / "a.geojson", *flags).status == 0
    found = histobridge.read_annotations(tmp_path / "a.geojson")
    assert (areas(found), found.colors) == ({"Tumor": 1600}, {"Tumor": RED})


@pytest.mark.parametrize(
    ("channels", "names"),
    [
        (ONE_HOT[1:] * 255, ["Tumor", "Stroma"]),
        (ONE_HOT[1:], ["*Background*: Tumor", "Stroma"]),
        (ONE_HOT * np.uint8([[[0]], [[255]], [[255]]]), ["*Background*", "Tumor", "Stroma"]),
        (ONE_HOT.astype(np.float32), ["Background", "Tumor", "Stroma"]),
    ],
)
def test_a_channel_for_each_class(tmp_path, channels, names):
    """C6"""
    mask = save_channels(tmp_path / "m.ome.tif", channels, *names)
    assert areas(vectorize(mask)) == {"Tumor": 1600, "Stroma": 600}
    shapes = ("Tumor", box(20, 20, 60, 60)), ("Stroma", box(200, 100, 230, 120))
    assert histobridge.evaluate(mask, annotate(tmp_path / "a.xml", *shapes)).pooled.mean_dice == 1


def test_channels_as_qupath_names_them_for_imagej(tmp_path):
    """C6"""
    metadata = {"axes": "CYX", "Labels": ["*Background*", "Tumor", "Stroma"]}
    tifffile.imwrite(tmp_path / "m.tif", ONE_HOT * 255, imagej=True, metadata=metadata)
    assert areas(vectorize(tmp_path / "m.tif")) == {"Tumor": 1600, "Stroma": 600}


def test_channels_overlap_and_one_can_cut_holes(tmp_path):
    channels = np.uint8([inside(box(0, 0, side, side), 50, 50) for side in (40, 10)])
    mask = save_channels(tmp_path / "m.ome.tif", channels, "Gland", "Lumen")
    assert areas(vectorize(mask)) == {"Gland": 1600, "Lumen": 100}
    assert areas(vectorize(mask, background="lumen")) == {"Gland": 1500}


@pytest.mark.parametrize("count", [2, 4, 6])
def test_channels_without_names_count_from_0(tmp_path, count):
    channels = np.zeros((count, *LABELS.shape), np.uint8)
    channels[[0, -1]] = ONE_HOT[1:]
    tifffile.imwrite(tmp_path / "m.tif", channels, photometric="minisblack")
    assert areas(vectorize(tmp_path / "m.tif")) == {"0": 1600, str(count - 1): 600}


def blurred(path, pixels, how):
    image = Image.fromarray(pixels)
    if isinstance(how, int):
        image.save(path.with_suffix(".jpg"), quality=how)
        return path.with_suffix(".jpg")
    if how == "was JPEG":
        return save(path, np.asarray(Image.open(blurred(path, pixels, 90))))
    image = image.resize((1200, 800), Image.Resampling.NEAREST).rotate(0, translate=(1, 1))
    image = image.resize((300, 200), Image.Resampling.LANCZOS)
    (image.quantize(64) if how == "quantised" else image).save(path)
    return path


DISCS = np.uint8(inside(disc(60, 60, 30), 300, 200) + 2 * inside(disc(200, 90, 20), 300, 200))
BLURS = [75, 95, 100, "was JPEG", "smoothed", "quantised"]


@pytest.mark.parametrize("how", BLURS)
@pytest.mark.parametrize("color", [255, WHITE, RED])
def test_a_blurred_mask_of_two_labels_is_read_and_said_to_be(tmp_path, caplog, how, color):
    pixels = np.uint8([np.zeros_like(color), color])[np.minimum(DISCS, 1)]
    found = vectorize(blurred(tmp_path / "m.png", pixels, how))
    assert (len(found), len(found.class_names), "blurred" in caplog.text) == (2, 1, True)
    assert shapely.area(found.geometries).sum() == pytest.approx((DISCS > 0).sum(), rel=0.02)


@pytest.mark.parametrize("how", BLURS)
@pytest.mark.parametrize("colors", [(0, 128, 255), (0, 20, 255), (BLACK, RED, GREEN)])
def test_a_blurred_mask_of_more_labels_is_refused(cli, tmp_path, how, colors):
    mask = blurred(tmp_path / "m.png", colored(*colors, labels=DISCS), how)
    one_line_error(cli("vectorize", mask, "--out", tmp_path / "a.xml"), mask.name, "smoothing")


def test_object_numbers_are_no_blur_but_are_pointed_out(tmp_path, caplog):
    numbers = np.arange(400, dtype=np.uint16).reshape(20, 20).repeat(4, 0).repeat(4, 1)
    assert len(vectorize(mask := save(tmp_path / "m.png", numbers)).class_names) == 399
    assert "`instances`" in caplog.text
    colors = np.random.default_rng(0).integers(0, 255, (400, 3), np.uint8)
    colors[0] = WHITE
    assert areas(vectorize(save(mask, colors[numbers]), instances=True)) == {"Object": 399 * 16}


@pytest.fixture
def image(tmp_path):
    return annotated_slide(tmp_path / "images/a.tif")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((255, 1, 2), {"1": 1600, "2": 600}),
        ((255, 0, 0), {"Object": 2200}),
        ((0, 1, 255), {"1": 1600}),
    ],
)
def test_a_value_is_background(cli, tmp_path, image, values, expected):
    """C5"""
    mask, study = save(tmp_path / "labels/a.png", colored(*values)), tmp_path / "study"
    assert areas(vectorize(mask, background=["255"])) == expected
    flags = "--labels", mask.parent, "--background", 255, "--out", study
    assert cli("import-masks", image, *flags).status == 0
    assert histobridge.open_study(study).slides[0].areas == expected
    assert tifffile.imread(study / "masks/a.mask.ome.tif")[0, 0] == 0


def test_255_without_0_is_pointed_out(tmp_path, caplog):
    vectorize(save(tmp_path / "m.png", colored(255, 1, 2)))
    assert "`background`" in caplog.text


@pytest.mark.parametrize(
    ("masks", "expected"),
    [
        ([[colored(WHITE, RED, RED)], [colored(WHITE, WHITE, WHITE)]], [{"#FF0000": 2200}, {}]),
        (
            [[colored(BLACK, RED, WHITE)], [colored(BLACK, WHITE, BLACK)]],
            [{"#FF0000": 1600, "#FFFFFF": 600}, {"#FFFFFF": 1600}],
        ),
        (
            [[LABELS, [BLACK, RED, GREEN]], [LABELS, [BLACK, GREEN, RED]]],
            [{"#FF0000": 1600, "#00C800": 600}, {"#00C800": 1600, "#FF0000": 600}],
        ),
    ],
)
def test_a_colour_means_the_same_in_every_mask(tmp_path, masks, expected):
    for seed, mask in enumerate(masks):
        annotated_slide(tmp_path / f"images/{seed}.tif", seed=seed)
        save(tmp_path / f"labels/{seed}.png", *mask)
    study = import_masks(tmp_path / "images", tmp_path / "labels", tmp_path / "study").study
    assert [slide.areas for slide in study.slides] == expected


def test_a_white_class_and_ignored_pixels_stay_apart_in_our_own_mask(tmp_path, image):
    shapes = ("#FFFFFF", box(0, 0, 10, 10)), ("Ignore*", box(20, 0, 25, 10))
    histobridge.rasterize(annotate(tmp_path / "a.xml", *shapes), image, tmp_path / "m.ome.tif")
    assert areas(vectorize(tmp_path / "m.ome.tif")) == {"#FFFFFF": 100, "Ignore*": 50}


TILE = "s - Image0 [d=2,x=0,y=128,w=128,h=128]"


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("a.tif", "a_mask.png"),
        ("a.tif", "a-labels.ome.tif"),
        ("a.bmp", "a_anno.bmp"),
        ("a.png", "mask_a.png"),
        ("a.png", "a_bin_mask.png"),
        ("class_1.png", "class_1_label.tiff"),
        ("gland_segmentation/a.bmp", "gland_segmentation/a_anno.bmp"),
        (f"{TILE}.jpg", f"{TILE}.png"),
        (f"{TILE}.png", f"{TILE}-labelled.png"),
        ("images/train/a.png", "masks/train/a.png"),
        ("train_images/a.tiff", "train_label_masks/a_mask.tiff"),
        ("Slide_01/01_1.png", "GT_01/01_1.png"),
        ("imagesTr/a.png", "labelsTr/a.png"),
    ],
)
def test_masks_are_found_among_their_images(tmp_path, image, mask):
    """C6"""
    folder = tmp_path / "set"
    save(folder / image, np.random.default_rng(0).integers(90, 160, (200, 300, 3), np.uint8))
    save(folder / mask, LABELS)
    result = import_masks(folder, folder, tmp_path / "study", slide_mpp=1)
    assert (result.skipped, result.failed) == ([], [])
    (slide,) = result.imported
    assert (slide.path, slide.areas) == (f"../set/{image}", {"1": 1600, "2": 600})


@pytest.mark.parametrize("name", ["tumor_class/HE.tif", "case 1 labelled/HE.tif", "seg_01.tif"])
def test_images_with_such_words_are_no_masks(tmp_path, name):
    assert not is_mask_name(tmp_path / name) and mask_stem(Path(name)) == Path(name).stem


def test_the_tiles_of_a_slide_stay_on_one_side(tmp_path):
    for seed in range(15):
        name = f"tiles/s{seed % 3} [x={seed},y=0,w=300,h=200]"
        annotated_slide(tmp_path / f"{name}.tif", seed=seed)
        save(tmp_path / f"{name}-labelled.png", LABELS)
    slides = import_masks(tmp_path / "tiles", tmp_path / "tiles", tmp_path / "study").imported
    held_out = [slide.name[:2] for slide in slides if slide.split == "validation"]
    assert len(held_out) == 5 and len(set(held_out)) == 1


@pytest.mark.parametrize("files", [("c/a.png", "n/a.png"), ("m/a_class.png", "m/a_inst.png")])
def test_each_numbered_object_takes_its_majority_class(cli, tmp_path, image, files):
    numbers, classes = np.zeros((200, 300), np.uint16), np.zeros((200, 300), np.uint8)
    numbers[:10, :10], numbers[:10, 10:20], numbers[:10, 20:30] = 300, 7, 8
    classes[:10, :23], classes[:10, 23:32] = 1, 2
    numbers[50:60, :10] = 9  # it has no class
    classes[100:150, 100:150] = 3  # and this has no number
    labels, maps = save(tmp_path / files[0], classes), save(tmp_path / files[1], numbers)
    command = "import-masks", image, "--labels", labels.parent, "--instance-maps", maps.parent
    done = cli(*command, "--class", "2=B", "--out", study := tmp_path / "study")
    assert "1 unclassified" in done.err and "1 object that the instance map lacks" in done.err
    (slide,) = histobridge.open_study(study).slides
    assert (slide.counts, slide.areas) == (
        {"1": 2, "B": 1, "3": 1},
        {"1": 200, "B": 100, "3": 2500},
    )
    mask = tifffile.imread(study / "masks/a.mask.ome.tif")
    assert mask[[5, 5, 55, 90], [21, 31, 5, 5]].tolist() == [2, 255, 255, 0]
    maps.unlink()
    one_line_error(cli(*command, "--out", tmp_path / "other"), "instance map")


def test_real_nuclei_keep_their_numbers_and_classes(data, tmp_path):
    folder = data / "colon/test"
    image, maps = folder / "images/test_1.jpg", folder / "instances"
    result = import_masks(image, folder / "classes", tmp_path, instance_maps=maps, slide_mpp=0.25)
    numbers, classes = (
        np.asarray(Image.open(folder / kind / "test_1.png")) for kind in ("instances", "classes")
    )
    majority = [np.bincount(classes[numbers == n]).argmax() for n in np.unique(numbers)[1:]]
    assert result.imported[0].counts == {str(c): majority.count(c) for c in set(majority)}


@pytest.mark.parametrize(("mpp", "sides"), [(None, (2, 4)), (4, (4, 4)), (1, (1, 1))])
def test_a_mask_of_oblong_pixels_states_each_side(tmp_path, mpp, sides):
    """B4"""
    slide, mask = tmp_path / "a.ome.tif", tmp_path / "m.ome.tif"
    metadata = {"PhysicalSizeX": 2, "PhysicalSizeY": 4}
    tifffile.imwrite(slide, np.full((101, 203, 3), 200, np.uint8), metadata=metadata)
    outlines = [box(20, 10, 60, 30), box(180, 90, 203, 101)]
    histobridge.rasterize(histobridge.Annotations.of(outlines, classes="A"), slide, mask, mpp=mpp)
    with tifffile.TiffFile(mask) as tiff:
        pixels = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
        assert (pixels["PhysicalSizeX"], pixels["PhysicalSizeY"]) == sides
        assert tiff.pages[0].resolution == pytest.approx(np.divide(1e4, sides))
        assert tiff.asarray()[: 200 // sides[1]].sum() * np.prod(sides) == 6400
    found = vectorize(mask, tmp_path / "a.geojson")
    assert found.mpp**2 == pytest.approx(8)
    for objects in (found, histobridge.read_annotations(tmp_path / "a.geojson")):
        assert shapely.bounds(objects.geometries[0]) == pytest.approx((20, 10, 60, 30), abs=1e-4)
        assert shapely.bounds(objects.geometries[1])[1::2] == pytest.approx((90, 101), abs=1e-4)


def test_a_palette_that_ends_in_its_white_background_loses_no_class(tmp_path):
    """C6"""
    mask = save(tmp_path / "a.png", (LABELS + 2) % 3, [RED, GREEN, WHITE])
    assert areas(vectorize(mask)) == {"#FF0000": 1600, "#00C800": 600}


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_tiles_take_the_tiff_masks_beside_them(tmp_path, suffix):
    """C6"""
    rng, tiles = np.random.default_rng(0), tmp_path / "tiles"
    for name in "abc":
        save(tiles / f"{name}{suffix}", rng.integers(90, 200, (*LABELS.shape, 3), np.uint8))
    save_channels(tiles / "a.ome.tif", ONE_HOT[1:] * 255, "1", "2")
    save(tiles / "b.tif", LABELS)
    save(tiles / "c.tif", rng.integers(90, 200, (*LABELS.shape, 3), np.uint8))  # no mask
    save(tiles / "c_mask.png", LABELS)
    result = import_masks(tiles, tiles, tmp_path / "study", slide_mpp=1)
    found = {Path(slide.path).name for slide in result.study.slides}
    assert found == {f"a{suffix}", f"b{suffix}", "c.tif"}
    for file in (tmp_path / "study/annotations").glob("*.geojson"):
        assert areas(histobridge.read_annotations(file)).items() >= {("1", 1600), ("2", 600)}
