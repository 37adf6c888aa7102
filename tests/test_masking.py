import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

import histobridge
from histobridge.masks.files import MaskFile
from tests.helpers import ODD_STEMS, annotate, disc, inside, one_line_error, painted, write_slide

masks = arrays(
    np.uint8,
    array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=14),
    elements=st.sampled_from([0, 0, 1, 1, 3]),
    fill=st.nothing(),
)


def round_trip(folder, mask, suffix):
    Image.fromarray(mask).save(folder / "mask.png")
    slide = write_slide(folder / "slide.tif", np.zeros((*mask.shape, 3), np.uint8))
    histobridge.vectorize(folder / "mask.png", folder / f"objects{suffix}")
    histobridge.rasterize(folder / f"objects{suffix}", slide, folder / "again.ome.tif")
    return tifffile.imread(folder / "again.ome.tif")


@pytest.mark.parametrize("suffix", [".geojson", ".xml"])
@settings(max_examples=60)
@given(mask=masks.filter(np.any))
def test_any_mask_survives_a_file(tmp_path_factory, suffix, mask):
    np.testing.assert_array_equal(round_trip(tmp_path_factory.mktemp("trip"), mask, suffix), mask)


@pytest.mark.parametrize("suffix", [".geojson", ".xml"])
def test_nested_islands_lines_and_corner_contacts_survive(tmp_path, suffix):
    mask = np.zeros((40, 60), np.uint8)
    for depth, value in enumerate([1, 0, 1, 2, 1, 0, 1]):
        mask[2 * depth : 30 - 2 * depth, 2 * depth : 30 - 2 * depth] = value
    mask[35, 2:58] = 2
    mask[np.arange(20), np.arange(35, 55)] = 1
    np.testing.assert_array_equal(round_trip(tmp_path, mask, suffix), mask)


@pytest.fixture
def slide(tmp_path):
    return write_slide(tmp_path / "slide.tif", painted(203, 101), mpp=0.5)


@pytest.mark.parametrize("corner", [10, 10.5, 10.25])
def test_a_square_of_20_is_400_pixels_and_comes_back_as_400(tmp_path, slide, corner):
    square = annotate(
        tmp_path / "a.xml", ("A", shapely.box(corner, corner, corner + 20, corner + 20))
    )
    histobridge.rasterize(square, slide, tmp_path / "m.ome.tif")
    assert tifffile.imread(tmp_path / "m.ome.tif").sum() == 400
    assert shapely.area(histobridge.vectorize(tmp_path / "m.ome.tif").geometries).tolist() == [400]


def test_vectorizing_in_parts_writes_the_same_file(tmp_path, monkeypatch):
    monkeypatch.setattr("histobridge.masks.conversion._OBJECTS_PER_PART", 7)
    labels = np.random.default_rng(0).integers(0, 4, (30, 30), np.uint8)
    tifffile.imwrite(tmp_path / "mask.tif", labels)
    for keep in (True, False):
        out = tmp_path / f"{keep}.geojson"
        assert (
            len(histobridge.vectorize(tmp_path / "mask.tif", out, renames={"2": "B"}, keep=keep))
            > 99
        )
    assert (tmp_path / "True.geojson").read_bytes() == (tmp_path / "False.geojson").read_bytes()


def test_a_coarse_mask_carries_its_scale_and_classes(tmp_path, slide):
    name = 'Nécrose <&"> 壊死'
    shape = disc(190, 90, 30)
    histobridge.rasterize(
        annotate(tmp_path / "a.geojson", (name, shape)), slide, tmp_path / "m.ome.tif", mpp=1.5
    )
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "m.ome.tif"), inside(shape, 68, 34, 3))
    traced = histobridge.vectorize(tmp_path / "m.ome.tif")
    assert traced.class_names == [name]
    assert traced.mpp == 0.5
    assert traced.geometries[0].bounds[2:] == (203, 101)


def test_named_values_and_ignored_areas_survive(tmp_path, slide):
    objects = [("B", disc(150, 50, 20)), ("A", disc(30, 30, 9)), ("Ignore*", disc(90, 60, 15))]
    source = annotate(tmp_path / "a.geojson", *objects, colors={"Empty": (1, 2, 3), "A": (4, 5, 6)})
    legend = histobridge.rasterize(source, slide, tmp_path / "0.ome.tif")
    first = tifffile.imread(tmp_path / "0.ome.tif")
    assert (first[30, 30], first[50, 150], first[60, 90]) == (2, 3, 255)
    for suffix in ("xml", "geojson"):
        histobridge.vectorize(tmp_path / "0.ome.tif", tmp_path / f"b.{suffix}")
        assert (
            histobridge.rasterize(tmp_path / f"b.{suffix}", slide, tmp_path / f"{suffix}.ome.tif")
            == legend
        )
        np.testing.assert_array_equal(tifffile.imread(tmp_path / f"{suffix}.ome.tif"), first)


@pytest.mark.parametrize("order", [1, -1])
def test_the_smaller_object_wins_unless_classes_are_ranked(tmp_path, slide, order):
    source = annotate(
        tmp_path / "a.xml", *[("Large", disc(50, 50, 40)), ("Small", disc(50, 50, 9))][::order]
    )
    for rank, winner in (((), "Small"), (["large"], "Large")):
        legend = histobridge.rasterize(source, slide, tmp_path / "m.ome.tif", rank=rank, force=True)
        assert legend.classes[tifffile.imread(tmp_path / "m.ome.tif")[50, 50]] == winner


def test_a_large_mask_is_a_tiled_pyramid(tmp_path):
    slide = write_slide(tmp_path / "s.tif", np.zeros((1300, 4500, 3), np.uint8), mpp=0.25)
    shape = disc(4200, 1100, 700)
    histobridge.rasterize(annotate(tmp_path / "a.xml", ("A", shape)), slide, tmp_path / "m.ome.tif")
    with tifffile.TiffFile(tmp_path / "m.ome.tif") as tiff:
        levels = [level.asarray() for level in tiff.series[0].levels]
        assert tiff.pages[0].is_tiled and 'PhysicalSizeX="0.25"' in tiff.ome_metadata
    assert [level.shape for level in levels] == [(1300, 4500), (325, 1125), (82, 282)]
    np.testing.assert_array_equal(levels[1], levels[0][2::4, 2::4])
    with MaskFile(tmp_path / "m.ome.tif") as mask:
        np.testing.assert_array_equal(mask.read(mask.grid.window), levels[0])


def test_our_rule_differs_from_qupaths_only_along_outlines(data, tmp_path):
    golden = data / "qupath-golden" / "0.7.0"
    legend = histobridge.rasterize(
        golden / "expected/1.geojson",
        golden / "images/shapes.tif",
        tmp_path / "m.ome.tif",
        slide_mpp=0.5,
    )
    ours, theirs = (
        tifffile.imread(tmp_path / "m.ome.tif"),
        np.asarray(Image.open(golden / "expected/1-labels-ds1.png")),
    )
    drawn = histobridge.read_annotations(golden / "expected/1.geojson")
    not_drawn = shapely.union_all(drawn.geometries[(drawn.kinds != "annotation") | ~drawn.has_area])
    outlines = shapely.union_all(shapely.boundary(drawn.geometries[drawn.has_area]))
    compared = ~inside(outlines.buffer(1), 512, 384) & ~inside(not_drawn.buffer(8), 512, 384)
    assert "Tumor" in legend.classes.values() and (ours[compared] > 0).sum() > 10_000
    np.testing.assert_array_equal(ours[compared] > 0, theirs[compared] > 0)


def test_the_drawn_layer_covers_the_area_that_aperio_analysed(data):
    from histobridge.raster.grid import Grid
    from histobridge.raster.rasterize import PolygonRaster

    drawn = histobridge.read_annotations(data / "formats/aperio/negative_algo.xml")
    layer = drawn.geometries[drawn.layers == "39256"]
    grid = Grid(*np.ceil(shapely.total_bounds(layer)[2:]).astype(int)).coarser(16)
    pixels = PolygonRaster(layer, 1, grid).read(grid.window).sum()
    assert pixels * (16 * drawn.mpp) ** 2 / 1e6 == pytest.approx(35.5955, rel=3e-4)


def test_planes_are_never_flattened(cli, tmp_path, slide):
    objects = [("A", disc(30, 30, 9)), ("A", disc(90, 30, 9))]
    source = annotate(tmp_path / "a.geojson", *objects, planes=[(-1, 0, 0), (-1, 2, 0)])
    command = ("rasterize", source, "--slide", slide, "--out", tmp_path / "m.ome.tif")
    one_line_error(cli(*command), "--plane")
    assert cli(*command, "--plane", "2,0").status == 0
    assert tifffile.imread(tmp_path / "m.ome.tif")[30, [30, 90]].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("shape", "flags", "words"),
    [
        (disc(900, 900, 9), (), "outside slide.tif"),
        (shapely.box(1, 1, 2, 2), ("--mpp", 8), "no object covers a pixel"),
        (shapely.LineString([(0, 0), (9, 9)]), (), "no object with an area"),
        (disc(30, 30, 9), ("--roi", "Typo"), "no class 'Typo'"),
    ],
)
def test_an_empty_mask_is_an_error(cli, tmp_path, slide, shape, flags, words):
    source = annotate(tmp_path / "a.geojson", ("A", shape))
    one_line_error(
        cli("rasterize", source, "--slide", slide, "--out", tmp_path / "m.ome.tif", *flags), words
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.geojson", "slide.tif"]


def test_vectorize_keeps_a_file_that_it_replaces(cli, tmp_path):
    Image.fromarray(np.eye(4, dtype=np.uint8) * 255).save(tmp_path / "m.png")
    own = annotate(tmp_path / "m.xml", ("Mine", disc(9, 9, 5)))
    before = own.read_bytes()
    one_line_error(cli("vectorize", tmp_path / "m.png", "--out", own), "--force")
    assert cli("vectorize", tmp_path / "m.png", "--out", own, "--force").status == 0
    assert (tmp_path / "m.xml.backup-1").read_bytes() == before
    assert histobridge.read_annotations(own).classes.tolist() == ["Object"] * 4


def test_a_picture_is_not_a_mask(cli, tmp_path):
    picture = np.random.default_rng(0).integers(90, 160, (40, 40, 3), np.uint8)
    Image.fromarray(picture).save(tmp_path / "m.png")
    one_line_error(
        cli("vectorize", tmp_path / "m.png", "--out", tmp_path / "a.xml"), "it is a picture"
    )


def test_tissue_under_a_prediction_is_ignored_beside_drawn_objects(cli, tmp_path, slide):
    """A10, A11"""
    objects = ("A", shapely.box(0, 0, 10, 10)), ("A", shapely.box(5, 0, 30, 10))
    mixed = annotate(tmp_path / "a.geojson", *objects, predicted=[False, True])
    done = cli("rasterize", mixed, "--slide", slide, "--out", tmp_path / "a.ome.tif")
    assert "1 prediction" in done.err
    row = tifffile.imread(tmp_path / "a.ome.tif")[5, :40]
    assert row.tolist() == [1] * 10 + [255] * 20 + [0] * 10
    assert not histobridge.vectorize(tmp_path / "a.ome.tif").predicted.any()


def test_predictions_alone_stay_predictions_through_a_mask(tmp_path, slide):
    found = annotate(tmp_path / "a.xml", ("A", shapely.box(0, 0, 10, 10)), predicted=True)
    histobridge.rasterize(found, slide, tmp_path / "a.ome.tif")
    assert histobridge.vectorize(tmp_path / "a.ome.tif").predicted.tolist() == [True]


@pytest.mark.parametrize("stem", ODD_STEMS.values(), ids=ODD_STEMS)
def test_odd_file_names_work(cli, tmp_path, slide, stem):
    """A26"""
    slide = slide.rename(tmp_path / f"{stem}.tif")
    drawn = annotate(tmp_path / f"{stem}.xml", ("A", shapely.box(0, 0, 10, 10)))
    mask, traced = tmp_path / f"{stem}.mask.ome.tif", tmp_path / f"{stem}.geojson"
    assert cli("rasterize", drawn, "--slide", slide, "--out", mask).status == 0
    assert cli("vectorize", mask, "--slide", slide, "--out", traced).status == 0
    assert '"mean_dice": 1.0' in cli("evaluate", traced, drawn, "--json").out
    for path in (slide, drawn, mask):
        assert cli("info", path, "--json").status == 0


COMMANDS = {
    "rasterize": ["a.xml", "--slide", "slide.tif", "--out", "out.tif"],
    "vectorize": ["m.png", "--slide", "slide.tif", "--out", "out.xml"],
    "evaluate": ["m.png", "a.xml", "--slide", "slide.tif"],
    "info": ["a.xml", "--slide", "slide.tif"],
}


@pytest.fixture
def inputs(tmp_path, slide, monkeypatch):
    monkeypatch.chdir(tmp_path)
    annotate(tmp_path / "a.xml", ("A", shapely.box(0, 0, 10, 10)))
    Image.new("L", (203, 101), 1).save("m.png")


@pytest.mark.parametrize(
    ("command", "name"),
    [(c, w) for c, words in COMMANDS.items() for w in words if "." in w and "out" not in w],
)
@pytest.mark.parametrize("fault", ["loop", "overlong"])
def test_an_unusable_path_gets_one_line(cli, tmp_path, inputs, command, name, fault):
    """A26"""
    assert cli(command, *COMMANDS[command]).status == 0
    for path in tmp_path.glob("out.*"):
        path.unlink()
    bad = "n" * (300 if fault == "overlong" else 3) + name
    if fault == "loop":
        (tmp_path / bad).symlink_to(bad)
    one_line_error(cli(command, *(bad if w == name else w for w in COMMANDS[command])), bad)
    assert not list(tmp_path.glob("out.*"))


@pytest.mark.parametrize("command", ["rasterize", "vectorize", "evaluate"])
@pytest.mark.parametrize("mpp", ["-3", "nan", "0", "inf"])
def test_an_impossible_pixel_size_is_refused(cli, tmp_path, inputs, command, mpp):
    """A26"""
    one_line_error(cli(command, *COMMANDS[command], "--slide-mpp", mpp), "--slide-mpp", status=2)
    assert not list(tmp_path.glob("out.*"))


def test_a_mask_from_elsewhere_is_scaled_to_its_slide_and_cleaned(cli, tmp_path, slide):
    labels = np.zeros((26, 51), np.uint8)
    labels[5:15, 5:15] = labels[20, 40] = 1
    Image.fromarray(labels).save(mask := tmp_path / "m.png")
    command = ("vectorize", mask, "--out", out := tmp_path / "a.xml", "--min-area", 10)
    one_line_error(cli(*command), "--slide-mpp")
    assert cli(*command, "--slide", slide).status == 0
    (kept,) = histobridge.read_annotations(out).geometries
    assert kept.bounds == pytest.approx((20, 20, 60, 60), abs=1)
    Image.fromarray(labels[:20]).save(mask)
    one_line_error(cli(*command, "--slide", slide, "--force"), "not the shape")
