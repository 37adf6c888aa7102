"""Synthetic biopsies with marker ink, tinted glass and a scanner's fill."""

import base64
import io
import json
import re

import cv2
import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image

import histobridge
from histobridge import open_slide
from histobridge.raster.pictures import TISSUE_COLOR, draw_outlines
from histobridge.results import figures
from histobridge.results.folder import open_results
from histobridge.results.record import as_outlines
from histobridge.slides.tissue import find_sections, survey_tissue
from tests.helpers import (
    BLUE,
    GLASS,
    TISSUE,
    annotate,
    disc,
    painted,
    write_color_model,
    write_slide,
)

MPP, WIDTH, HEIGHT = 8, 900, 600
CORES = [shapely.LineString([(x - 10, 160), (x + 10, 440)]).buffer(55) for x in (230, 450, 670)]
# Each stain's optical density in red, green and blue.
STAINS = {
    "eosin": (0.2, 0.6, 0.25),
    "haematoxylin": (0.25, 0.22, 0.08),
    "aniline blue": (1.2, 0.8, 0.2),
    "light green": (1.1, 0.4, 0.6),
    "DAB": (0.4, 0.8, 1.2),
    "silver": (1.5, 1.5, 1.5),
}
PENS = {"black": (25, 25, 30), "blue": (30, 50, 180), "green": (20, 130, 70), "red": (200, 30, 30)}
LINE = shapely.LineString([(40, 280), (860, 330)])
MARKS = {
    "line": LINE.buffer(18),
    "hairline": LINE.buffer(2.5),
    "links": shapely.union_all([shapely.box(x, 285, x + 160, 315) for x in (260, 480)]),
    "ring": shapely.box(190, 130, 710, 470).buffer(75).exterior.buffer(15),
    "ring across": disc(450, 300, 235).exterior.buffer(10),
    "dots and writing": shapely.union_all(
        [disc(340, 60, 35), shapely.LineString([(770, 60), (860, 60), (770, 170)]).buffer(12)]
    ),
}


def cover(shape):
    y, x = np.mgrid[:HEIGHT, :WIDTH] + 0.5
    shapely.prepare(shape)
    return shapely.contains_xy(shape, x, y)[..., None]


ON_CORES = cover(shapely.union_all(CORES))


def biopsy(stain="eosin", glass=GLASS):
    texture = np.random.default_rng(0).uniform(0, 2, (HEIGHT // 3, WIDTH // 3))
    density = cv2.resize(texture, (WIDTH, HEIGHT))[..., None] * STAINS[stain]
    return np.exp(-density * ON_CORES) * glass


def inked(pixels, mark, color, strength=None):
    """Opaque, or with a strength, translucent."""
    ink = cv2.GaussianBlur(cover(mark).astype(np.float32), (0, 0), 0.8)[..., None]
    if strength:
        return pixels * (1 - strength * ink * (1 - np.divide(color, 255)))
    return pixels * (1 - ink) + ink * color


def scanned(pixels):
    return (
        (pixels + np.random.default_rng(1).normal(0.5, 2, pixels.shape)).clip(0, 255).astype("u1")
    )


def survey(folder, pixels):
    with open_slide(write_slide(folder / "s.tif", pixels, MPP, compression=None)) as slide:
        return survey_tissue(slide)


def assert_three_cores(tissue, tolerance=0.03):
    sections = find_sections(tissue.pieces, MPP)
    assert len(sections) == 3
    for section, core in zip(sections, CORES, strict=True):
        assert (core - section).area < 0.01 * core.area
        assert tissue.area_in(section) == pytest.approx(core.area, rel=tolerance)


@pytest.mark.parametrize("strength", [None, 0.6], ids=["opaque", "translucent"])
@pytest.mark.parametrize("pen", PENS)
@pytest.mark.parametrize("mark", MARKS)
def test_ink_neither_joins_nor_cuts_sections(tmp_path, mark, pen, strength):
    """B8"""
    pixels = scanned(inked(biopsy(), MARKS[mark], PENS[pen], strength))
    assert_three_cores(survey(tmp_path, pixels), 0.04)


@pytest.mark.parametrize("pen", [None, "black", "blue"])
@pytest.mark.parametrize("stain", STAINS)
def test_stains_in_the_colours_of_ink_are_tissue(tmp_path, stain, pen):
    pixels = inked(biopsy(stain), MARKS["line"], PENS[pen]) if pen else biopsy(stain)
    assert_three_cores(survey(tmp_path, scanned(pixels)), 0.04)


def test_a_blue_core_with_only_fine_texture_is_no_pen_stroke(tmp_path):
    pixels = np.full((1200, 1200, 3), GLASS, np.uint8)
    pixels[100:1100, 100:400] = (200, 140, 190)
    pixels[100:1100, 700:900] = np.random.default_rng(0).normal((50, 90, 190), 10, (1000, 200, 3))
    with open_slide(write_slide(tmp_path / "s.tif", pixels, 2)) as slide:
        assert len(survey_tissue(slide).pieces) == 2


def test_tissue_under_translucent_ink_is_searched_and_under_opaque_ink_is_not(tmp_path):
    crossing = LINE.buffer(12) & CORES[1].buffer(-12)
    for strength, hidden in ((0.5, 0), (None, 1)):
        tissue = survey(tmp_path, scanned(inked(biopsy(), MARKS["line"], PENS["green"], strength)))
        assert (tissue.ink & crossing).area / crossing.area == pytest.approx(hidden, abs=0.02)


@pytest.mark.parametrize("lighting", ["even", "vignette", "ramp"])
@pytest.mark.parametrize("glass", [(240, 236, 222), (200, 200, 200), (216, 228, 240)])
def test_tinted_and_unevenly_lit_glass_is_glass(tmp_path, glass, lighting):
    """B8"""
    y, x = np.mgrid[-1 : 1 : HEIGHT * 1j, -1 : 1 : WIDTH * 1j]
    shadow = {"even": 0 * x, "vignette": 0.1 * (x * x + y * y), "ramp": 0.08 * (x + 1)}[lighting]
    assert_three_cores(survey(tmp_path, scanned(biopsy(glass=glass) * (1 - shadow[..., None]))))


@pytest.mark.parametrize("fill", [255, 0, 128, 220, 248, (60, 90, 140)])
def test_a_scanners_fill_is_not_tissue_and_does_not_make_the_glass_so(tmp_path, fill):
    pixels = scanned(biopsy(glass=(236, 233, 226)))
    pixels[:64] = pixels[:, :128] = pixels[512:, 384:] = fill
    assert_three_cores(survey(tmp_path, pixels))


def test_the_edge_of_a_coverslip_is_not_tissue(tmp_path):
    pixels = biopsy()
    pixels[:, 840:] *= 0.92
    pixels[:40, :840] *= 0.92
    edge = shapely.box(-50, 40, 840, 700).exterior.buffer(2)
    assert_three_cores(survey(tmp_path, scanned(inked(pixels, edge, (90, 90, 90)))))


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("glass", [GLASS, (255, 255, 255), (240, 236, 222)])
@pytest.mark.parametrize("faint", [disc(450, 300, 200), shapely.box(60, 60, 840, 540)])
def test_smooth_tissue_seven_levels_below_the_glass_is_kept(tmp_path, faint, glass, noisy):
    """B9"""
    pixels = np.where(cover(disc(450, 300, 15)), BLUE, glass - 7 * cover(faint))
    tissue = survey(tmp_path, scanned(pixels) if noisy else pixels.astype(np.uint8))
    (found,) = tissue.pieces
    assert found.contains(faint)
    assert tissue.area_in(found) == pytest.approx(faint.area, rel=0.03)


@pytest.mark.parametrize("name", ["train/VAN0013", "test/VAN0008"])
def test_the_area_of_real_tissue_is_that_of_its_cortex_and_medulla(data, name):
    """B9"""
    drawn = histobridge.read_annotations(data / f"kidney/regions/{name[-7:]}.geojson").geometries
    with open_slide(data / f"kidney/{name}.tif") as slide:
        tissue = survey_tissue(slide)
    found = sum(map(tissue.area_in, tissue.pieces))
    assert found == pytest.approx(shapely.union_all(drawn).area, rel=0.03)


@pytest.fixture
def marked(tmp_path):
    """Two blue objects in each core, and a line in the same blue across all three."""
    pixels = biopsy()
    for core in CORES:
        for y in (200, 400):
            pixels[cover(disc(core.centroid.x, y, 10))[..., 0]] = BLUE
    return write_slide(tmp_path / "s.tif", scanned(inked(pixels, MARKS["line"], BLUE)), MPP)


def has_outline(jpeg):
    pixels = np.asarray(Image.open(io.BytesIO(jpeg)), int)[:HEIGHT]
    return np.count_nonzero(np.abs(pixels - TISSUE_COLOR).max(axis=2) < 45) > 1500


def test_ink_is_not_counted_and_the_report_draws_the_tissue_that_was_used(tmp_path, marked):
    """B8"""

    def page():
        html = (tmp_path / "out/report/slide-s.html").read_text(encoding="utf-8")
        return html, base64.b64decode(re.search(r"jpeg;base64,([^\"]+)", html)[1])

    histobridge.segment(marked, write_color_model(tmp_path / "m", mpp=MPP), tmp_path / "out")
    (slide,) = open_results(tmp_path / "out").finished
    assert slide.counts == {"Red": 0, "Blue": 6}
    for section, core in zip(slide.sections, CORES, strict=True):
        assert section.area == pytest.approx(core.area * MPP**2, rel=0.03)
        assert (section.shape ^ core).area < 0.2 * core.area
    html, overview = page()
    assert has_outline(overview) and "Ink hides" in html

    # Results without outlines get none, rather than tissue that is found afresh.
    record = json.loads((tmp_path / "out/run.json").read_text(encoding="utf-8"))
    for section in record["slides"][0]["sections"]:
        del section["outline"]
    (tmp_path / "out/run.json").write_text(json.dumps(record), encoding="utf-8")
    histobridge.write_report(tmp_path / "out")
    html, overview = page()
    assert not has_outline(overview) and "Tissue that was" not in html


def test_keep_glass_searches_the_ink_too_and_a_region_limits_the_area(tmp_path, marked):
    model = write_color_model(tmp_path / "m", mpp=MPP)
    histobridge.segment(marked, model, tmp_path / "all", keep_glass=True)
    assert open_results(tmp_path / "all").finished[0].counts["Blue"] == 7
    region = shapely.box(0, 0, 560, 250)
    roi = annotate(tmp_path / "roi.geojson", ("Region*", region))
    histobridge.segment(marked, model, tmp_path / "part", roi=roi)
    areas = [each.area for each in open_results(tmp_path / "part").finished[0].sections]
    assert areas == pytest.approx([(core & region).area * MPP**2 for core in CORES], rel=0.04)


def test_a_preview_draws_the_tissue(tmp_path, marked):
    annotate(marked.with_suffix(".xml"), ("A", disc(230, 200, 10)))
    study = histobridge.import_xml(marked, tmp_path / "study").study
    assert len(study.tissue(study.slides[0])) == 3
    assert has_outline(study.preview_path(study.slides[0]).read_bytes())


def test_the_outline_of_ragged_tissue_stays_short():
    specks = shapely.buffer(
        shapely.points(np.random.default_rng(0).uniform(0, 1e5, (3000, 2))), 300
    )
    body = disc(5e4, 5e4, 3e4)
    (text,) = as_outlines(np.array([shapely.union_all([body, *specks])]))
    assert len(text) < 4000
    assert (shapely.from_wkt(text).buffer(0) ^ body).area < 0.1 * body.area


def test_oblong_pixels_give_true_areas_and_pictures_in_true_proportions(tmp_path):
    """B4"""
    square, path = shapely.box(60, 60, 100, 100), tmp_path / "s.ome.tif"
    pixels = painted(320, 240, (shapely.box(40, 40, 220, 200), TISSUE), (square, BLUE))
    tifffile.imwrite(path, pixels, metadata={"PhysicalSizeX": 2, "PhysicalSizeY": 4})
    histobridge.segment(path, write_color_model(tmp_path / "m", mpp=2), tmp_path / "out")
    results = open_results(tmp_path / "out")
    (result,), objects = results.finished, results.objects(results.finished[0])
    assert figures.areas_um2(objects, result) == pytest.approx([80 * 160], rel=0.03)
    assert result.sections[0].area == pytest.approx(360 * 640, rel=0.02)
    with open_slide(path) as slide:
        assert figures.overview(slide, result, objects).aspect == pytest.approx(0.62, abs=0.05)
        image, grid = slide.overview(480)
    drawn = np.zeros_like(image)
    draw_outlines(drawn, grid, grid.window, objects.geometries, BLUE)
    outline, blue = (np.argwhere(each) for each in (drawn[..., 2] > 100, image[..., 0] < 100))
    for edge in (np.min, np.max):
        assert edge(outline, axis=0) == pytest.approx(edge(blue, axis=0), abs=2)


def test_a_smooth_blue_object_at_the_edge_of_a_section_is_no_dot_of_ink(tmp_path):
    scar = disc(CORES[1].centroid.x + 36, 300, 22)
    tissue = survey(tmp_path, scanned(np.where(cover(scar), BLUE, biopsy())))
    assert tissue.ink.is_empty and shapely.union_all(tissue.pieces).contains(scar)


@pytest.mark.parametrize("shape", [(1, 1), (2, 700), (700, 5), (9, 9), (33, 301)])
def test_images_of_any_shape_have_their_tissue_found(tmp_path, shape):
    pixels = np.full((*shape, 3), GLASS, np.uint8)
    pixels[0, 0] = TISSUE
    assert shapely.union_all(survey(tmp_path, pixels).pieces).contains(shapely.Point(0.5, 0.5))


@pytest.mark.parametrize("stain", ["silver", "aniline blue"])
def test_a_sliver_of_a_core_is_no_line(tmp_path, stain):
    sliver = shapely.box(60, 60, 86, 540)
    pixels = biopsy(stain)
    pixels[60:540, 60:86] = np.tile(pixels[180:420, 440:466], (2, 1, 1))
    assert shapely.union_all(survey(tmp_path, scanned(pixels)).pieces).contains(sliver)


@pytest.mark.parametrize("stain", ["eosin", "DAB"])
@pytest.mark.parametrize("pen", [(90, 30, 140), (128, 0, 128), (240, 130, 20)])
def test_ink_in_the_colours_of_stains_does_not_join_sections(tmp_path, pen, stain):
    """B8"""
    assert_three_cores(survey(tmp_path, scanned(inked(biopsy(stain), MARKS["line"], pen))), 0.04)


def test_no_ink_is_seen_on_a_purple_section(data):
    with open_slide(data / "kidney/test/VAN0008.tif") as slide:
        assert survey_tissue(slide).ink.is_empty


def test_thin_rings_that_touch_are_ink(tmp_path):
    rings = shapely.union_all([core.buffer(55).exterior.buffer(4) for core in CORES])
    assert_three_cores(survey(tmp_path, scanned(inked(biopsy(), rings, PENS["green"]))))


def test_a_sliver_beyond_a_stroke_is_kept(tmp_path):
    stroke = shapely.box(100, 120, 800, 150)
    tissue = survey(tmp_path, scanned(inked(biopsy(), stroke, PENS["green"])))
    assert (shapely.union_all(CORES) - stroke - shapely.union_all(tissue.pieces)).area < 20


@pytest.mark.parametrize(("gap", "width"), [(40, 60), (25, 8)])
def test_a_short_link_does_not_join_sections(tmp_path, gap, width):
    """B8"""
    boxes = [shapely.box(x, 150, x + 250 - gap, 450) for x in (80, 330, 580)]
    link = cover(shapely.box(200, 300, 700, 300 + width))
    pixels = np.where(cover(shapely.union_all(boxes)), TISSUE, np.where(link, PENS["blue"], GLASS))
    assert len(find_sections(survey(tmp_path, pixels.astype(np.uint8)).pieces, MPP)) == 3


@pytest.mark.parametrize("side", [10, 40])
def test_faint_flat_tissue_is_kept_around_dark_objects(tmp_path, side):
    """B9"""
    dark = shapely.buffer([core.centroid for core in CORES], side / 2, cap_style="square")
    pixels = np.where(cover(shapely.union_all(dark)), 30, GLASS - 7 * ON_CORES)
    assert_three_cores(survey(tmp_path, pixels.astype(np.uint8)), 0.04)


def test_faint_tissue_is_found_under_a_vignette_within_a_fill(tmp_path):
    """B9"""
    y, x = np.mgrid[-1 : 1 : HEIGHT * 1j, -1 : 1 : WIDTH * 1j]
    pixels = scanned((GLASS - 7 * ON_CORES) * (1 - 0.02 * (x * x + y * y))[..., None])
    pixels[:32] = pixels[-32:] = pixels[:, :64] = pixels[:, -64:] = 255
    assert_three_cores(survey(tmp_path, pixels), 0.05)


@pytest.mark.parametrize("pen", [(20, 20, 90), (0, 130, 140), (90, 30, 140), (100, 60, 30)])
def test_a_streaky_ring_leaves_no_pieces(tmp_path, pen):
    """B8"""
    streaks = np.random.default_rng(0).uniform(0.5, 1, (HEIGHT // 8, WIDTH // 80))
    strength = cv2.resize(streaks, (WIDTH, HEIGHT))[..., None] * cover(MARKS["ring"])
    pixels = biopsy() * (1 - strength) + strength * pen
    assert_three_cores(survey(tmp_path, scanned(pixels)))


def test_a_section_in_the_colour_of_the_line_across_it_is_kept(tmp_path):
    pixels, sliver = biopsy(), shapely.box(60, 200, 120, 400)
    pixels[200:400, 60:120] = biopsy("silver")[200:400, 420:480]
    tissue = survey(tmp_path, scanned(inked(pixels, MARKS["line"], PENS["black"])))
    assert (sliver - shapely.union_all(tissue.pieces) - MARKS["line"]).area < 0.02 * sliver.area
