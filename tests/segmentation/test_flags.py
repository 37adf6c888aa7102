import json

import pytest
import shapely

import histobridge
from histobridge.demo.biopsies import make_biopsy
from histobridge.slides.color import appearance_of, differences
from histobridge.slides.tissue import find_tissue
from tests.helpers import BLUE, RED, TISSUE, disc, painted, write_color_model, write_slide


def appearance(path, mpp, slide_mpp=None):
    with histobridge.open_slide(path) as slide:
        slide.calibrate(slide_mpp)
        return appearance_of(slide.view(slide.working_grid(mpp)), find_tissue(slide))


def test_another_donor_is_alike_and_another_organ_is_not(data):
    known = [appearance(data / "kidney/train/VAN0013.tif", 4)]
    assert not differences(appearance(data / "kidney/test/VAN0008.tif", 4), known)
    for lung in sorted((data / "lung/test/images").iterdir()):
        assert differences(appearance(lung, 4, 1), known), lung.name


def test_synthetic_biopsies_are_alike_unless_the_scale_is_wrong(tmp_path):
    for seed in (1, 2):
        make_biopsy(tmp_path / f"{seed}.tif", seed=seed, sections=1)
    known = [appearance(tmp_path / "1.tif", 4)]
    assert not differences(appearance(tmp_path / "2.tif", 4), known)
    assert differences(appearance(tmp_path / "2.tif", 32), known)


@pytest.mark.parametrize("darker", [False, True])
def test_an_unlike_slide_gets_no_unqualified_score(cli, tmp_path, darker):
    discs = [(disc(x, 50, 15), BLUE if x % 100 else RED) for x in range(50, 400, 50)]
    pixels = painted(400, 100, *discs, (shapely.box(0, 90, 400, 91), (90, 90, 90)), ground=TISSUE)
    known = appearance(write_slide(tmp_path / "known.tif", pixels), 1)
    known[0] -= 1.5 * darker
    model = write_color_model(tmp_path / "m", ("Sclerotic", "Non-sclerotic"), appearances=[known])
    out = tmp_path / "out"
    for _ in range(2):  # also when it is skipped as finished
        outcome = cli("segment", tmp_path / "known.tif", "--model", model, "--out", out)
        assert ("  unlike\n" in outcome.out) == ("it is darker" in outcome.err) == darker
    assert json.loads((out / "run.json").read_bytes())["slides"][0]["flags"] == ["unlike"] * darker

    def doubts():
        pages = [
            (out / "report" / n).read_text("utf-8") for n in ("index.html", "slide-known.html")
        ]
        return ["unreliable" in pages[0], "unreliable" in pages[1].split('id="score"')[1][:80]]

    assert doubts() == [darker, darker]
    histobridge.review(out, accept="known")
    assert doubts() == [False, False]
