import numpy as np
import pytest
import shapely

from histobridge import open_slide, read_annotations
from histobridge.slides.tissue import find_sections, find_tissue
from tests.helpers import TISSUE, disc, painted, write_slide


def tissue_of(path, pixels, mpp=8):
    with open_slide(write_slide(path, pixels, mpp)) as slide:
        return find_tissue(slide)


@pytest.mark.parametrize("glass", [(255, 255, 255), (240, 240, 240), (222, 226, 228)])
def test_pale_tissue_and_lumens_are_kept_and_glass_is_not(tmp_path, glass):
    dark, pale, lumen = disc(100, 150, 70), disc(300, 150, 70), disc(100, 150, 30)
    faint = np.subtract(glass, (5, 14, 6))
    pixels = painted(600, 300, (dark, TISSUE), (pale, faint), (lumen, glass), ground=glass)
    found = shapely.union_all(tissue_of(tmp_path / "s.tif", pixels))
    assert found.contains(dark) and found.contains(pale)
    assert found.area < 1.4 * (dark.area + pale.area)


@pytest.mark.parametrize("color", [TISSUE, (235, 215, 230), (60, 30, 70)])
def test_an_image_without_glass_is_all_tissue(tmp_path, color):
    (found,) = tissue_of(tmp_path / "s.tif", painted(300, 200, ground=color))
    assert found.equals(shapely.box(0, 0, 300, 200))


def test_an_empty_slide_has_none(tmp_path):
    assert len(tissue_of(tmp_path / "s.tif", painted(300, 200))) == 0


def test_real_tissue_holds_every_glomerulus(data):
    with open_slide(data / "kidney/train/VAN0013.tif") as slide:
        tissue = find_tissue(slide)
    drawn = read_annotations(data / "kidney/train/VAN0013.xml")
    assert shapely.covers(
        shapely.union_all(tissue), drawn.geometries[drawn.classes == "Glomerulus"]
    ).all()
    assert shapely.area(tissue).sum() < 0.4 * 21180 * 14310


def test_fragments_join_their_section_and_sections_are_in_order():
    cores = [shapely.box(x, 0, x + 1000, 8000) for x in (5000, 0, 2500)]
    fragment, bridge = disc(500, 8500, 200), disc(1600, 4000, 50)
    sections = find_sections(np.array([*cores, fragment, bridge]), mpp=1)
    assert [len(section.geoms) for section in sections] == [3, 1, 1]
    assert [section.bounds[0] for section in sections] == [0, 2500, 5000]


def test_a_stated_count_joins_the_halves_of_broken_cores():
    halves = [shapely.box(x, y, x + 1000, y + 3000) for x in (0, 4000) for y in (0, 3400)]
    assert [s.bounds for s in find_sections(np.array(halves), 1, 2)] == [
        (0, 0, 1000, 6400),
        (4000, 0, 5000, 6400),
    ]
